/* Descriptors in a process that is not ours, and that may close any of them or reuse its number.
 * Nothing here allocates, so a signal handler may call it. */
#ifndef BBV_DESCRIPTOR_H
#define BBV_DESCRIPTOR_H

#include "base/base.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

struct bbv_identity {
    uint64_t device, inode;
};

static inline bool bbv_same_file(struct bbv_identity a, struct bbv_identity b)
{
    return a.device == b.device && a.inode == b.inode;
}

/* What is known of a file without asking a server. */
struct bbv_glance {
    struct bbv_identity identity;
    uint32_t mode, owner, block_size;
    int64_t changed_at, modified_at, size;
};

/* From either size of `struct stat`. */
#define BBV_GLANCE_OF_STAT(status)                                                                 \
    ((struct bbv_glance){{(status)->st_dev, (status)->st_ino},                                     \
                         (status)->st_mode,                                                        \
                         (status)->st_uid,                                                         \
                         (uint32_t)(status)->st_blksize,                                           \
                         bbv_nanoseconds((status)->st_ctim),                                       \
                         bbv_nanoseconds((status)->st_mtim),                                       \
                         (status)->st_size})

static inline struct bbv_glance bbv_glance_of_statx(const struct statx *status)
{
    return (struct bbv_glance){
        {makedev(status->stx_dev_major, status->stx_dev_minor), status->stx_ino},
        status->stx_mode,
        status->stx_uid,
        status->stx_blksize,
        status->stx_ctime.tv_sec * BBV_SECOND + status->stx_ctime.tv_nsec,
        status->stx_mtime.tv_sec * BBV_SECOND + status->stx_mtime.tv_nsec,
        (int64_t)status->stx_size};
}

int bbv_glance_at(int fd, struct bbv_glance *glance);
/* The same as the server has it. */
int bbv_glance_afresh(int fd, struct bbv_glance *glance);
int bbv_identify(int fd, struct bbv_identity *identity);
bool bbv_name_leads_to(const char *name, struct bbv_identity identity);

/* A name for the file behind a descriptor that holds in this process, whatever becomes of its own.
 */
struct bbv_alias {
    char text[32];
};

struct bbv_alias bbv_alias_of(int fd);
/* The file behind a descriptor, under the name that it has now. */
int bbv_path_of(int fd, char path[PATH_MAX]);
int bbv_reopen(int fd, int flags);
int bbv_set_mtime(int fd, int64_t time);

/* Runs `attempt`. If the file's owner has taken a permission away that it needs, runs it again
 * with the permission lent for that moment. */
int bbv_as_owner(int fd, int (*attempt)(int fd, void *context), void *context);
/* A description of its own that can write to a file, whatever its mode has become. */
int bbv_reopen_to_write(int fd);

/* A descriptor that outlasts a call. It starts as -1. */
struct bbv_kept {
    _Atomic int fd;
    struct bbv_identity identity;
};

/* Takes a descriptor, or passes on an error given in its place. The descriptor is moved out of the
 * program's allowance if that is getting scarce. */
int bbv_keep(struct bbv_kept *kept, int fd);
/* The same for one of a few that cannot be done without. */
int bbv_keep_in_place(struct bbv_kept *kept, int fd);
/* The descriptor, or -EBADF if its number no longer means the same file. */
int bbv_kept_fd(const struct bbv_kept *kept);
/* The same, but a lost descriptor is opened again at a path that still leads to the file. */
int bbv_kept_reopen(struct bbv_kept *kept, int directory, const char *path, int flags);
void bbv_kept_close(struct bbv_kept *kept);

/* Visits the names in a directory. Returns the first error, but visits them all. */
int bbv_each_name(int directory, const char *path, int (*visit)(void *context, const char *name),
                  void *context);

#endif
