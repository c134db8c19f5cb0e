/* Finds what stands behind the library. */
#include "wrap.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stddef.h>

static const void *object_of(const void *symbol)
{
    Dl_info info;
    return symbol && dladdr(symbol, &info) ? info.dli_fbase : NULL;
}

/* dladdr() is slow, so the usual case is told by address alone. */
static void *choose_next(void *mpi_name, void *pmpi_name, const void *mpi_object)
{
    /* MPI's own MPI_ name would skip a tool that only stands in front of the PMPI_ name. */
    return mpi_name && mpi_name != pmpi_name && object_of(mpi_name) != mpi_object ? mpi_name
                                                                                  : pmpi_name;
}

static void find_all(void)
{
    const void *mpi_object = object_of(dlsym(RTLD_NEXT, "PMPI_Type_get_envelope"));
#define FIND(name, ...)                                                                            \
    *(void **)&bbv_pmpi.name = dlsym(RTLD_NEXT, "PMPI_" #name);                                    \
    *(void **)&bbv_next.name =                                                                     \
        choose_next(dlsym(RTLD_NEXT, "MPI_" #name), *(void **)&bbv_pmpi.name, mpi_object);
#define FIND_BOTH(name, ...) FIND(name, ) BBV_IF_MPI4(FIND(name##_c, ))
    BBV_DATA_CALLS(FIND_BOTH)
    BBV_END_CALLS(FIND)
    BBV_OTHER_CALLS(FIND)
}

void bbv_find_mpi(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_all);
}

const struct bbv_calls *bbv_descend(void)
{
    const struct bbv_calls *mpi = bbv_inside ? &bbv_pmpi : &bbv_next;
    bbv_inside = true;
    return mpi;
}

int bbv_ascend(const struct bbv_calls *mpi, int code)
{
    bbv_inside = mpi == &bbv_pmpi;
    return code;
}
