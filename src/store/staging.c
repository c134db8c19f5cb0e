#include "store/staging.h"

#include "base/filesystem.h"
#include "base/memory.h"
#include "base/system.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define USAGE_NAME "usage"
#define GATE ((struct bbv_span){0, 1})
#define USERS ((struct bbv_span){1, 2})
#define AGENTS ((struct bbv_span){2, 3})

/* A ledger is a sparse file of less than this, and a lower file size limit would raise SIGXFSZ. */
#define LEAST_FILE_LIMIT (4 * BBV_MIB)

const char *bbv_staging_problem(int error)
{
    switch (-error) {
    case EPERM:
        return "it is not private to this user";
    case EREMOTE:
        return "it is on a network file system, or on one that is not known to be local";
    case EFBIG:
        return "the file size limit is too low";
    default:
        return strerror(-error);
    }
}

int bbv_staging_fd(struct bbv_staging *staging)
{
    return bbv_kept_reopen(&staging->directory, AT_FDCWD, staging->path, O_PATH);
}

bool bbv_staging_removed(struct bbv_staging *staging)
{
    struct stat status;
    int fd = bbv_staging_fd(staging);
    return fd == -ENOENT || fd == -ESTALE || (fd >= 0 && !fstat(fd, &status) && !status.st_nlink);
}

int bbv_staging_file(struct bbv_staging *staging, const char *name, int flags)
{
    int directory = bbv_staging_fd(staging);
    if (directory < 0)
        return directory == -ESTALE ? -ENOENT : directory;
    int fd = openat(directory, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == ELOOP ? -EPERM : bbv_errno();
    struct stat status;
    int error = fstat(fd, &status) ? bbv_errno() : 0;
    if (!error && (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink > 1))
        error = -EPERM;
    /* The program's umask is meant for its own files. */
    if (!error && flags & O_CREAT && (status.st_mode & 0600) != 0600 && fchmod(fd, 0600))
        error = bbv_errno();
    if (error)
        close(fd);
    return error ? error : fd;
}

struct listing {
    const char *suffix;
    int (*visit)(void *context, const char *name);
    void *context;
};

static int visit_if_suffixed(void *context, const char *name)
{
    const struct listing *listing = context;
    const char *dot = strrchr(name, '.');
    return dot && !strcmp(dot, listing->suffix) && strlen(name) < sizeof(struct bbv_name)
               ? listing->visit(listing->context, name)
               : 0;
}

int bbv_staging_each(struct bbv_staging *staging, const char *suffix,
                     int (*visit)(void *context, const char *name), void *context)
{
    int directory = bbv_staging_fd(staging);
    return directory < 0 ? directory
                         : bbv_each_name(directory, ".", visit_if_suffixed,
                                         &(struct listing){suffix, visit, context});
}

/* Opens the usage file and takes one of its locks. */
static int lock_usage(struct bbv_staging *staging, struct bbv_span lock, int flags)
{
    for (;;) {
        int fd = bbv_staging_file(staging, USAGE_NAME, O_RDWR | flags);
        struct stat status;
        if (fd < 0)
            return fd;
        int error = bbv_lock(fd, F_WRLCK, lock, true);
        if (!error && fstat(fd, &status))
            error = bbv_errno();
        if (!error && status.st_nlink)
            return fd;
        bbv_staging_unlock(fd);
        if (error)
            return error;
    }
}

int bbv_staging_lock_agents(struct bbv_staging *staging)
{
    return lock_usage(staging, AGENTS, O_CREAT);
}

void bbv_staging_unlock(int lock)
{
    if (lock < 0)
        return;
    /* A forked child may share the description, so closing would not unlock. */
    bbv_lock(lock, F_UNLCK, BBV_EVERYTHING, false);
    close(lock);
}

static int count_log(void *context, const char *name)
{
    struct bbv_staging *staging = context;
    struct stat status;
    if (!fstatat(bbv_staging_fd(staging), name, &status, AT_SYMLINK_NOFOLLOW))
        staging->usage->bytes += status.st_blocks * 512;
    return 0;
}

/* The mapping keeps the description, and so the users' lock, without a descriptor. */
static int join_usage(struct bbv_staging *staging, int fd)
{
    int others = bbv_locked_by_other(fd, USERS);
    int error = others < 0 ? others
                : others   ? 0
                         : bbv_write_fully(fd, &(struct bbv_usage){0}, sizeof(struct bbv_usage), 0);
    if (error || (error = bbv_lock(fd, F_RDLCK, USERS, true)))
        return error;
    void *usage = mmap(NULL, sizeof(struct bbv_usage), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (usage == MAP_FAILED)
        return bbv_errno();
    madvise(usage, sizeof(struct bbv_usage), MADV_DONTFORK);
    staging->usage = usage;
    if (!others)
        bbv_staging_each(staging, ".log", count_log, staging);
    return 0;
}

static int make_directory(const char *path)
{
    return mkdir(path, 0700)   ? errno == EEXIST ? 0 : bbv_errno()
             : chmod(path, 0700) ? bbv_errno()
                               : 0;
}

static int open_private(struct bbv_staging *staging, const char *dir, bool create)
{
    struct statfs system;
    int error = statfs(dir, &system) ? bbv_errno() : 0;
    if (error == -ENOENT && create && !(error = make_directory(dir)) && statfs(dir, &system))
        error = bbv_errno();
    if (error)
        return error;
    enum bbv_filesystem kind = bbv_filesystem_kind(&system);
    if (!bbv_filesystem_local((int)kind))
        return -EREMOTE;
    if (create && (error = make_directory(staging->path)))
        return error;
    int fd = open(staging->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct bbv_glance directory;
    if ((error = bbv_keep(&staging->directory, fd < 0 ? bbv_errno() : fd)) ||
        (error = bbv_glance_at(staging->directory.fd, &directory)))
        return error;
    if (!S_ISDIR(directory.mode) || directory.owner != geteuid() || directory.mode & 077)
        return -EPERM;
    /* The program may change its working directory. */
    if (dir[0] != '/' && (error = bbv_path_of(staging->directory.fd, staging->path)))
        return error;

    if ((fd = lock_usage(staging, GATE, O_CREAT)) < 0)
        return fd;
    error = join_usage(staging, fd);
    bbv_lock(fd, F_UNLCK, error ? BBV_EVERYTHING : GATE, false);
    close(fd);
    if (error)
        return error;
    staging->in_memory = kind == BBV_FS_MEMORY;
    staging->default_capacity =
        ((int64_t)system.f_bavail * system.f_bsize + staging->usage->bytes) / 2;
    if (staging->in_memory)
        staging->default_capacity = bbv_min(staging->default_capacity, bbv_available_memory() / 10);
    return 0;
}

int bbv_staging_open(struct bbv_staging *staging, const char *dir, bool create)
{
    *staging = (struct bbv_staging){.directory.fd = -1};
    if (snprintf(staging->path, PATH_MAX, "%s/bbview-%u", dir, geteuid()) >= PATH_MAX)
        return -ENAMETOOLONG;
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < LEAST_FILE_LIMIT)
        return -EFBIG;
    int error = open_private(staging, dir, create);
    if (error)
        bbv_staging_close(staging);
    return error;
}

void bbv_staging_close(struct bbv_staging *staging)
{
    if (staging->usage) {
        munmap(staging->usage, sizeof *staging->usage);
        int fd = lock_usage(staging, GATE, 0);
        if (fd >= 0 && !bbv_locked_by_other(fd, USERS))
            unlinkat(bbv_staging_fd(staging), USAGE_NAME, 0);
        bbv_staging_unlock(fd);
    }
    staging->usage = NULL;
    bbv_kept_close(&staging->directory);
}

bool bbv_staging_charge(const struct bbv_staging *staging, int64_t bytes, int64_t capacity)
{
    int64_t used = staging->usage->bytes;
    do {
        if (bbv_max(used, 0) + bytes > capacity)
            return false;
    } while (!atomic_compare_exchange_weak(&staging->usage->bytes, &used, used + bytes));
    return true;
}

void bbv_staging_credit(const struct bbv_staging *staging, int64_t bytes)
{
    staging->usage->bytes -= bytes;
}
