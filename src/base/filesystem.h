/* What kind of file system a file is on. A kind that is not listed is taken to be shared, and to
 * promise nothing short of fdatasync. */
#ifndef BBV_FILESYSTEM_H
#define BBV_FILESYSTEM_H

#include "base/base.h"

#include <sys/vfs.h>

enum bbv_filesystem {
    BBV_FS_MEMORY = 1,
    BBV_FS_DISK,
    BBV_FS_FUSE,
    BBV_FS_NFS,
    BBV_FS_OTHER,
};

enum bbv_filesystem bbv_filesystem_kind(const struct statfs *system);
/* The kind behind a descriptor, or an error. */
int bbv_filesystem_of(int fd);

static inline bool bbv_filesystem_local(int kind)
{
    return kind == BBV_FS_MEMORY || kind == BBV_FS_DISK;
}

/* Reports what went wrong with the writes so far, and returns when they are as safe as MPI's own
 * would be after a close; `durably`, as after a sync. */
int bbv_flush_client(int fd, bool durably);

/* Has this client forget the file's size, and the bytes of a span, which another has written. */
void bbv_forget_cached(int fd, struct bbv_span span);

#endif
