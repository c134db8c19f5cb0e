#include "tools.h"

#include "base/base.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#define MOST_FRAMES 16

/* The code of the tools' MPI_Finalize, in front of this library and behind it. */
static struct {
    uintptr_t start, bytes;
} finalizers[2];

static bool darshan_behind;

void bbv_find_tools(const struct bbv_behind *behind)
{
    void *functions[] = {dlsym(RTLD_DEFAULT, "MPI_Finalize"), behind->next[BBV_CALL_Finalize]};
    for (size_t i = 0; i < BBV_COUNT(functions); i++) {
        Dl_info self;
        Dl_info found;
        const ElfW(Sym) * symbol;
        if (functions[i] != dlsym(behind->library, "PMPI_Finalize") && dladdr(finalizers, &self) &&
            dladdr1(functions[i], &found, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
            found.dli_fbase != self.dli_fbase) {
            finalizers[i].start = (uintptr_t)functions[i];
            finalizers[i].bytes = symbol->st_size;
        }
    }
    darshan_behind = dlsym(RTLD_NEXT, "darshan_core_shutdown");
}

bool bbv_tool_is_finalizing(void)
{
    /* A tool in front calls this library's MPI_Finalize only when its log is written, so nothing
     * but the stack tells. */
    void *frames[MOST_FRAMES];
    int count = finalizers[0].bytes || finalizers[1].bytes ? backtrace(frames, MOST_FRAMES) : 0;
    for (int i = 0; i < count; i++)
        for (size_t j = 0; j < BBV_COUNT(finalizers); j++)
            if ((uintptr_t)frames[i] - finalizers[j].start < finalizers[j].bytes)
                return true;
    return false;
}

bool bbv_darshan_is_behind(void)
{
    return darshan_behind;
}
