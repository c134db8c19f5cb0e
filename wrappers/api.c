/* The calls of bbview.h. */
#include "bbview.h"
#include "wrap.h"

BBV_EXPORT const char *bbview_version(void)
{
    return BBV_VERSION;
}

BBV_EXPORT int bbview_flush(MPI_File fh)
{
    return bbv_flush(fh);
}

BBV_EXPORT int bbview_wait(const char *path)
{
    return bbv_wait(path);
}

BBV_EXPORT int bbview_get_counters(MPI_File fh, struct bbview_counters *counters)
{
    return bbv_get_counters(fh, counters);
}
