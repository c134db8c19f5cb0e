#include "tools.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>

#define MOST_FRAMES 16

/* The code of the first MPI_Finalize of the process, unless that is this library's. */
static uintptr_t finalize;
static size_t finalize_bytes;

static void find_finalize(void)
{
    Dl_info self;
    Dl_info found;
    const ElfW(Sym) * symbol;
    void *first = dlsym(RTLD_DEFAULT, "MPI_Finalize");
    if (first && dladdr(&finalize, &self) &&
        dladdr1(first, &found, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
        found.dli_fbase != self.dli_fbase) {
        finalize = (uintptr_t)first;
        finalize_bytes = symbol->st_size;
    }
}

bool bbv_tool_is_finalizing(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_finalize);
    /* Such a tool calls this library's MPI_Finalize only when its log is written. */
    void *frames[MOST_FRAMES];
    for (int i = finalize ? backtrace(frames, MOST_FRAMES) : 0; i-- > 0;)
        if ((uintptr_t)frames[i] - finalize < finalize_bytes)
            return true;
    return false;
}

bool bbv_darshan_is_behind(void)
{
    bool behind = dlsym(RTLD_NEXT, "darshan_core_shutdown");
    dlerror();
    return behind;
}
