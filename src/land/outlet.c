#include "land/outlet.h"

#include "base/descriptor.h"
#include "base/filesystem.h"
#include "base/system.h"

#include <fcntl.h>
#include <unistd.h>

#define WORTH_A_DESCRIPTOR (2 * BBV_MIB)

static bool set_direct(int fd, bool direct)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && !(flags & O_DIRECT) == direct && !fcntl(fd, F_SETFL, flags ^ O_DIRECT);
}

int bbv_outlet_open(struct bbv_outlet *outlet, int64_t bytes)
{
    int kind = bbv_filesystem_of(outlet->writing = outlet->fd);
    if (kind < 0)
        return kind;
    /* Without a byte-range lock, Linux's NFS client widens a write to whole pages of its cache. */
    outlet->locks |= kind == BBV_FS_NFS;
    /* FUSE sends a buffered write a piece at a time, through a page cache that nobody will read;
     * with O_DIRECT it is twice as fast. Set after the open, the flag leaves the server its cache.
     */
    if (kind == BBV_FS_FUSE && bytes >= WORTH_A_DESCRIPTOR &&
        (outlet->disposable || !outlet->mpi)) {
        int own = outlet->disposable ? outlet->fd : bbv_reopen(outlet->fd, O_WRONLY);
        if (own >= 0)
            set_direct(outlet->writing = own, true);
    }
    return 0;
}

int bbv_outlet_close(struct bbv_outlet *outlet)
{
    return outlet->writing != outlet->fd && close(outlet->writing) ? bbv_errno() : 0;
}

/* MPI takes its own locks, which ours would only block. */
static bool locks(const struct bbv_outlet *outlet, struct bbv_span span)
{
    return outlet->locks && !outlet->mpi && !bbv_span_empty(span);
}

int bbv_outlet_lock(const struct bbv_outlet *outlet, struct bbv_span span)
{
    int error = locks(outlet, span) ? bbv_lock(outlet->writing, F_WRLCK, span, true) : 0;
    /* Where there are no locks, MPI does not sieve. */
    return error && bbv_filesystem_of(outlet->fd) != BBV_FS_NFS ? 0 : error;
}

void bbv_outlet_unlock(const struct bbv_outlet *outlet, struct bbv_span span)
{
    if (locks(outlet, span))
        bbv_lock(outlet->writing, F_UNLCK, span, false);
}

int bbv_outlet_write(const struct bbv_outlet *outlet, struct bbv_span extent, const char *data,
                     bool together)
{
    BBV_REQUIRE(outlet->mpi || !together);
    int64_t bytes = extent.hi - extent.lo;
    int error = bytes && outlet->permit ? outlet->permit(outlet->permit_context, bytes) : 0;
    int64_t done = 0;
    if (outlet->mpi && (together || !error))
        done = outlet->mpi(outlet->mpi_context, error ? BBV_NOTHING : extent, data, together);
    if (error || done == bytes)
        return error;
    int fd = outlet->writing;
    struct bbv_span rest = {extent.lo + done, extent.hi};
    bool locked = outlet->locks && outlet->mpi && !bbv_lock(fd, F_WRLCK, rest, true);
    do
        error = bbv_write_fully(fd, data + done, bytes - done, rest.lo);
    while (error == -EINVAL && set_direct(fd, false));
    if (locked)
        bbv_lock(fd, F_UNLCK, rest, false);
    return error;
}
