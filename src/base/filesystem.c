#include "base/filesystem.h"

#include "base/descriptor.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <unistd.h>

#define LARGEST_FOLIO (2 * BBV_MIB)

enum bbv_filesystem bbv_filesystem_kind(const struct statfs *system)
{
    switch ((uint32_t)system->f_type) {
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
        return BBV_FS_MEMORY;
    case EXT4_SUPER_MAGIC:
    case XFS_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case NILFS_SUPER_MAGIC:
    case REISERFS_SUPER_MAGIC:
    case OVERLAYFS_SUPER_MAGIC:
    case 0x2fc12fc1: /* ZFS */
    case 0x3153464a: /* JFS */
    case 0xca451a4e: /* bcachefs */
        return BBV_FS_DISK;
    case 0x65735546:
        return BBV_FS_FUSE;
    case NFS_SUPER_MAGIC:
        return BBV_FS_NFS;
    default:
        return BBV_FS_OTHER;
    }
}

int bbv_filesystem_of(int fd)
{
    /* Asking a network file system what it is takes a round trip, so the last answer is kept. */
    static _Atomic uint64_t last;
    struct bbv_identity identity;
    int error = bbv_identify(fd, &identity);
    uint64_t known = last;
    if (error || (known && known >> 3 == identity.device))
        return error ? error : (int)(known & 7);
    struct statfs system;
    if (fstatfs(fd, &system))
        return bbv_errno();
    enum bbv_filesystem kind = bbv_filesystem_kind(&system);
    last = identity.device << 3 | kind;
    return (int)kind;
}

int bbv_flush_client(int fd, bool durably)
{
    int kind = durably ? BBV_FS_OTHER : bbv_filesystem_of(fd);
    if (bbv_filesystem_local(kind))
        return 0;
    /* A close writes nothing on Lustre, nor on NFS under a write delegation, and either client may
     * drop its dirty pages when it loses its server. */
    if (kind != BBV_FS_FUSE)
        return fdatasync(fd) ? bbv_errno() : 0;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 || close(copy) ? bbv_errno() : 0;
}

void bbv_forget_cached(int fd, struct bbv_span span)
{
    if (bbv_filesystem_local(bbv_filesystem_of(fd)))
        return;
    bbv_glance_afresh(fd, &(struct bbv_glance){0});
    /* Only whole folios are dropped. */
    int64_t lo = bbv_round_down(span.lo, LARGEST_FOLIO);
    int64_t bytes = bbv_round_up(span.hi, LARGEST_FOLIO) - lo;
    if (bbv_span_empty(span) || posix_fadvise(fd, lo, bytes, POSIX_FADV_DONTNEED) != EBADF)
        return;
    int readable = bbv_reopen(fd, O_RDONLY);
    if (readable >= 0) {
        posix_fadvise(readable, lo, bytes, POSIX_FADV_DONTNEED);
        close(readable);
    }
}
