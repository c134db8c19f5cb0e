#include "base/descriptor.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static int look(int fd, int sync, struct bbv_glance *glance)
{
    struct statx status;
    /* The system call itself, because the library stands in front of libc's. */
    if (syscall(SYS_statx, fd, "", AT_EMPTY_PATH | sync,
                STATX_TYPE | STATX_MODE | STATX_UID | STATX_INO | STATX_CTIME | STATX_MTIME |
                    STATX_SIZE,
                &status))
        return bbv_errno();
    *glance = bbv_glance_of_statx(&status);
    return 0;
}

int bbv_glance_at(int fd, struct bbv_glance *glance)
{
    return look(fd, AT_STATX_DONT_SYNC, glance);
}

int bbv_glance_afresh(int fd, struct bbv_glance *glance)
{
    return look(fd, AT_STATX_FORCE_SYNC, glance);
}

int bbv_identify(int fd, struct bbv_identity *identity)
{
    struct bbv_glance glance = {0};
    int error = fd < 0 ? -EBADF : bbv_glance_at(fd, &glance);
    *identity = glance.identity;
    return error;
}

bool bbv_name_leads_to(const char *name, struct bbv_identity identity)
{
    struct stat status;
    return !stat(name, &status) &&
           bbv_same_file((struct bbv_identity){status.st_dev, status.st_ino}, identity);
}

struct bbv_alias bbv_alias_of(int fd)
{
    struct bbv_alias alias;
    snprintf(alias.text, sizeof alias.text, "/proc/self/fd/%d", fd);
    return alias;
}

int bbv_path_of(int fd, char path[PATH_MAX])
{
    ssize_t length = readlink(bbv_alias_of(fd).text, path, PATH_MAX - 1);
    if (length < 0)
        return bbv_errno();
    path[length] = '\0';
    return 0;
}

int bbv_reopen(int fd, int flags)
{
    int copy = fd < 0 ? -1 : open(bbv_alias_of(fd).text, flags | O_CLOEXEC);
    return fd < 0 ? fd : copy < 0 ? bbv_errno() : copy;
}

int bbv_set_mtime(int fd, int64_t time)
{
    const struct timespec times[] = {{0, UTIME_OMIT}, {time / BBV_SECOND, time % BBV_SECOND}};
    return utimensat(AT_FDCWD, bbv_alias_of(fd).text, times, 0) ? bbv_errno() : 0;
}

int bbv_as_owner(int fd, int (*attempt)(int fd, void *context), void *context)
{
    int result = attempt(fd, context);
    struct stat status;
    if (result != -EACCES || fstat(fd, &status) || status.st_uid != geteuid())
        return result;
    mode_t lent = ~status.st_mode & (S_IRUSR | S_IWUSR);
    if (lent && chmod(bbv_alias_of(fd).text, status.st_mode | lent))
        return result;
    result = attempt(fd, context);
    /* A mode that its owner has set in the meantime stands. */
    struct stat now;
    if (lent && (fstat(fd, &now) || now.st_mode == (status.st_mode | lent)))
        chmod(bbv_alias_of(fd).text, status.st_mode);
    return result;
}

static int reopen_to_write(int fd, void *context)
{
    (void)context;
    return bbv_reopen(fd, O_WRONLY);
}

int bbv_reopen_to_write(int fd)
{
    return bbv_as_owner(fd, reopen_to_write, NULL);
}

static int park(int fd)
{
    static _Atomic rlim_t allowance;
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit))
        return fd;
    rlim_t first = 0;
    if (atomic_compare_exchange_strong(&allowance, &first, limit.rlim_cur))
        first = limit.rlim_cur;
    if ((rlim_t)fd < first / 8)
        return fd;

    int parked = fcntl(fd, F_DUPFD_CLOEXEC, (int)first);
    limit.rlim_cur =
        limit.rlim_cur + first < limit.rlim_max ? limit.rlim_cur + first : limit.rlim_max;
    if (parked < 0 && !setrlimit(RLIMIT_NOFILE, &limit))
        parked = fcntl(fd, F_DUPFD_CLOEXEC, (int)first);
    if (parked < 0 && (rlim_t)fd < first / 4)
        return fd;
    close(fd);
    return parked < 0 ? -EMFILE : parked;
}

int bbv_keep_in_place(struct bbv_kept *kept, int fd)
{
    int error = fd < 0 ? fd : bbv_identify(fd, &kept->identity);
    if (error && fd >= 0)
        close(fd);
    kept->fd = error ? -1 : fd;
    return error;
}

int bbv_keep(struct bbv_kept *kept, int fd)
{
    return bbv_keep_in_place(kept, fd < 0 ? fd : park(fd));
}

static bool is_kept_file(const struct bbv_kept *kept, int fd)
{
    struct bbv_identity identity;
    return !bbv_identify(fd, &identity) && bbv_same_file(identity, kept->identity);
}

int bbv_kept_fd(const struct bbv_kept *kept)
{
    int fd = kept->fd;
    return is_kept_file(kept, fd) ? fd : -EBADF;
}

int bbv_kept_reopen(struct bbv_kept *kept, int directory, const char *path, int flags)
{
    int old = kept->fd;
    if (old < 0 || is_kept_file(kept, old))
        return old < 0 ? -EBADF : old;
    int fd = openat(directory, path, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return bbv_errno();
    bool same = is_kept_file(kept, fd);
    if (same && atomic_compare_exchange_strong(&kept->fd, &old, fd))
        return fd;
    close(fd);
    return same ? old : -ESTALE;
}

void bbv_kept_close(struct bbv_kept *kept)
{
    int fd = bbv_kept_fd(kept);
    if (fd >= 0)
        close(fd);
    kept->fd = -1;
}

int bbv_each_name(int directory, const char *path, int (*visit)(void *context, const char *name),
                  void *context)
{
    int fd = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return bbv_errno();
    _Alignas(struct dirent64) char names[2048];
    int error = 0;
    long length;
    while ((length = syscall(SYS_getdents64, fd, names, sizeof names)) > 0)
        for (long at = 0; at < length; at += ((const struct dirent64 *)(names + at))->d_reclen) {
            const char *name = names + at + offsetof(struct dirent64, d_name);
            if (name[0] != '.')
                error = bbv_first_error(error, visit(context, name));
        }
    /* A directory that has been removed is an empty one. */
    error = bbv_first_error(error, length < 0 && errno != ENOENT ? bbv_errno() : 0);
    close(fd);
    return error;
}
