/* The calls of bbview.h. Without a back end nothing is staged, and so nothing is left to do. */
#include "bbview.h"
#include "route.h"

/* Every ABI passes a file's handle as a pointer, and has 0 for success. */
#define BACKEND bbv_backend_for(__builtin_return_address(0))

BBV_EXPORT const char *bbview_version(void)
{
    return BBV_VERSION;
}

BBV_EXPORT int bbview_flush(MPI_File fh)
{
    const struct bbv_backend *backend = BACKEND;
    return backend ? backend->flush(fh) : MPI_SUCCESS;
}

BBV_EXPORT int bbview_wait(const char *path)
{
    const struct bbv_backend *backend = BACKEND;
    return backend ? backend->wait(path) : MPI_SUCCESS;
}

BBV_EXPORT int bbview_get_counters(MPI_File fh, struct bbview_counters *counters)
{
    const struct bbv_backend *backend = BACKEND;
    if (backend)
        return backend->get_counters(fh, counters);
    if (counters)
        *counters = (struct bbview_counters){0};
    return MPI_SUCCESS;
}
