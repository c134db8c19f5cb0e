#include "route.h"

#include "base/settings.h"
#include "choice.h"
#include "scope.h"
#include "signals.h"
#include "tools.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

_Atomic(const struct bbv_backend *) bbv_backend;

/* The first MPI that is called is the program's. These are written once, before `bound`. */
static struct bbv_behind behind = {.handlers = &bbv_installed_handlers};
static struct bbv_choice choice;
static atomic_bool bound;

/* Modules that were opened with RTLD_LOCAL can each have an MPI, or a serial stand-in, of their
 * own. Once a second one has shown itself, every call is routed by its caller. */
static atomic_bool several;

static void find_backends(char dir[PATH_MAX])
{
    /* The loader noted the origin before the program could change its directory. */
    char path[PATH_MAX + NAME_MAX + 1] = "";
    struct link_map *self;
    void *handle = bbv_object_at(&bound);
    if (handle && !dlinfo(handle, RTLD_DI_LINKMAP, &self) && !dlinfo(handle, RTLD_DI_ORIGIN, path))
        snprintf(path + strlen(path), NAME_MAX + 2, "/%s", basename(self->l_name));
    char *name = realpath(path, dir) ? basename(dir) : dir;
    snprintf(name, (size_t)(dir + PATH_MAX - name), "bbview");
}

static void bind_to(void *scope, void *library)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&mutex);
    if (!bound) {
        char dir[PATH_MAX];
        find_backends(dir);
        bbv_look_behind(&behind, scope, library);
        bbv_find_tools(&behind);
        bbv_choose(&choice, dir, &behind);
        bbv_backend = choice.backend;
        bound = true;
    }
    pthread_mutex_unlock(&mutex);
}

struct search {
    size_t skip;
    char name[PATH_MAX];
};

static int copy_name(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    return !search->skip-- && snprintf(search->name, PATH_MAX, "%s", info->dlpi_name) >= 0;
}

/* Takes a handle or NULL, and gives it back only if a search from there finds `name` elsewhere than
 * in this library. */
static void *if_it_has(void *scope, const char *name)
{
    void *function = scope ? dlsym(scope, name) : NULL;
    Dl_info found;
    Dl_info self;
    if (function && dladdr(function, &found) && dladdr(&bound, &self) &&
        found.dli_fbase != self.dli_fbase)
        return scope;
    if (scope)
        dlclose(scope);
    return NULL;
}

/* Where the loader would have found `name` for the caller without this library, or NULL. */
static void *scope_of(const void *caller, const char *name)
{
    if (dlsym(RTLD_NEXT, name))
        return RTLD_NEXT;
    void *scope = if_it_has(bbv_object_at(caller), name);
    /* A tail call hides its caller. It is taken for a call to the program's MPI, and before that is
     * known, to the first that was loaded. The list of objects is locked while it is walked, so
     * each is opened after a walk of its own. */
    for (size_t i = 0; !scope && !bound; i++) {
        struct search search = {.skip = i};
        if (!dl_iterate_phdr(copy_name, &search))
            break;
        scope = if_it_has(dlopen(search.name, RTLD_LAZY | RTLD_NOLOAD), name);
    }
    return scope;
}

/* Whether the caller uses the program's MPI. If not, `*function` is what it would have called. */
static bool uses_program_mpi(const void *caller, const char *name, void **function)
{
    int saved = errno;
    void *scope = scope_of(caller, name);
    void *library = scope ? bbv_mpi_library(scope) : NULL;
    if (library)
        bind_to(scope == RTLD_NEXT ? scope : library, library);
    bool uses = bound && (!scope || library == behind.library);
    *function = scope ? dlsym(scope, name) : NULL;
    if (bound && !uses)
        several = true;
    dlerror();
    errno = saved;
    return uses;
}

static bool speaks(void)
{
    static const char *const RANKS[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                                        "PALS_RANKID", "SLURM_PROCID"};
    const char *rank = NULL;
    for (size_t i = 0; !rank && i < BBV_COUNT(RANKS); i++)
        rank = getenv(RANKS[i]);
    return (!rank || !strcmp(rank, "0")) &&
           bbv_settings_from_environment(false).mode != BBV_MODE_OFF;
}

static void warn_once(void)
{
    static atomic_bool warned;
    if (atomic_exchange(&warned, true) || !speaks())
        return;
    if (!choice.backend)
        bbv_say(BBV_WARN,
                "nothing is staged, because the program uses %s, and %s. Build libbbview with that "
                "MPI (-DMPI_C_COMPILER=its mpicc), and install it in the same prefix",
                choice.soname, choice.text);
    else if (bbv_darshan_is_behind())
        bbv_say(BBV_WARN, "Darshan is loaded after libbbview, so it will not see staged writes. "
                          "Put it first in LD_PRELOAD");
}

/* The calls by which a second MPI shows itself. */
static bool starts_or_ends(enum bbv_call_number call)
{
    return call == BBV_CALL_Init || call == BBV_CALL_Init_thread || call == BBV_CALL_Finalize ||
           call == BBV_CALL_Session_init || call == BBV_CALL_Abort || call == BBV_CALL_File_open;
}

void *bbv_route(enum bbv_call_number call, const char *name, const void *caller)
{
    void *function;
    if ((!bound || several || (behind.local && starts_or_ends(call))) &&
        !uses_program_mpi(caller, name, &function))
        return function;
    if (call == BBV_CALL_File_open)
        warn_once();
    if (!choice.backend || !behind.pmpi[call])
        return name[0] == 'P' ? behind.pmpi[call] : behind.next[call];
    return call == BBV_CALL_File_open && bbv_tool_is_finalizing() ? choice.backend->open_unseen
                                                                  : choice.backend->calls[call];
}

const struct bbv_backend *bbv_backend_for(const void *caller)
{
    void *function;
    return (bound && !several) || uses_program_mpi(caller, "MPI_Init", &function) ? choice.backend
                                                                                  : NULL;
}
