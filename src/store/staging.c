#include "store/staging.h"

#include "base/system.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define USAGE_NAME "usage"
#define GATE ((struct bbv_span){0, 1})
#define USERS ((struct bbv_span){1, 2})
#define AGENTS ((struct bbv_span){2, 3})

/* A ledger is a sparse file of less than this, and a lower file size limit would raise SIGXFSZ. */
#define LEAST_FILE_LIMIT (4 * BBV_MIB)

enum {
    FUSE_MAGIC = 0x65735546,
    LUSTRE_MAGIC = 0x0bd00bd0,
    GPFS_MAGIC = 0x47504653,
    BEEGFS_MAGIC = 0x19830326,
    CEPH_MAGIC = 0x00c36400,
    PANFS_MAGIC = (int)0xaad7aaea,
    CIFS_MAGIC = (int)0xff534d42,
    SMB2_MAGIC = (int)0xfe534d42,
    ZFS_MAGIC = 0x2fc12fc1,
};

static bool is_network(const struct statfs *system)
{
    static const int TYPES[] = {NFS_SUPER_MAGIC, FUSE_MAGIC,   LUSTRE_MAGIC,
                                GPFS_MAGIC,      BEEGFS_MAGIC, CEPH_MAGIC,
                                PANFS_MAGIC,     CIFS_MAGIC,   SMB2_MAGIC};
    for (size_t i = 0; i < BBV_COUNT(TYPES); i++)
        if ((int)system->f_type == TYPES[i])
            return true;
    return false;
}

bool bbv_on_local_disk(int fd)
{
    struct statfs system;
    if (fstatfs(fd, &system))
        return false;
    return system.f_type == EXT4_SUPER_MAGIC || system.f_type == XFS_SUPER_MAGIC ||
           system.f_type == BTRFS_SUPER_MAGIC || system.f_type == ZFS_MAGIC ||
           system.f_type == TMPFS_MAGIC || system.f_type == OVERLAYFS_SUPER_MAGIC;
}

bool bbv_on_fuse(int fd)
{
    struct statfs system;
    return !fstatfs(fd, &system) && system.f_type == FUSE_MAGIC;
}

const char *bbv_staging_problem(int error)
{
    switch (-error) {
    case EPERM:
        return "it is not private to this user";
    case EREMOTE:
        return "it is on a network file system";
    case EFBIG:
        return "the file size limit is too low";
    default:
        return strerror(-error);
    }
}

int bbv_staging_file(const struct bbv_staging *staging, const char *name, int flags)
{
    int fd = openat(staging->fd, name, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        return errno == ELOOP ? -EPERM : bbv_errno();
    struct stat status;
    int error = fstat(fd, &status) ? bbv_errno() : 0;
    if (!error && (!S_ISREG(status.st_mode) || status.st_uid != geteuid() || status.st_nlink > 1))
        error = -EPERM;
    if (error)
        close(fd);
    return error ? error : fd;
}

int bbv_staging_each(const struct bbv_staging *staging, const char *suffix,
                     int (*visit)(void *context, const char *name), void *context)
{
    struct dirent **entries;
    int count = scandirat(staging->fd, ".", &entries, NULL, NULL);
    if (count < 0)
        return bbv_errno();
    int error = 0;
    for (int i = 0; i < count; i++) {
        const char *dot = strrchr(entries[i]->d_name, '.');
        if (dot && !strcmp(dot, suffix) && strlen(entries[i]->d_name) < BBV_NAME_BYTES)
            error = bbv_first_error(error, visit(context, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return error;
}

static int count_log(void *context, const char *name)
{
    const struct bbv_staging *staging = context;
    struct stat status;
    if (!fstatat(staging->fd, name, &status, AT_SYMLINK_NOFOLLOW))
        staging->usage->bytes += status.st_blocks * 512;
    return 0;
}

static int join_usage(struct bbv_staging *staging)
{
    int fd = staging->usage_fd;
    struct stat status;
    int error = bbv_lock(fd, F_WRLCK, GATE, true);
    if (error || fstat(fd, &status))
        return error ? error : bbv_errno();
    if (!status.st_nlink)
        return -ESTALE;
    int others = bbv_locked_by_other(fd, USERS);
    if (others < 0)
        return others;
    bool first = !others;
    if (first && (error = bbv_write_fully(fd, &(struct bbv_usage){0}, sizeof(struct bbv_usage), 0)))
        return error;
    void *usage = mmap(NULL, sizeof(struct bbv_usage), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (usage == MAP_FAILED)
        return bbv_errno();
    staging->usage = usage;
    if (first)
        bbv_staging_each(staging, ".log", count_log, staging);
    return bbv_first_error(bbv_lock(fd, F_RDLCK, USERS, true), bbv_lock(fd, F_UNLCK, GATE, false));
}

static int open_usage(struct bbv_staging *staging)
{
    for (;;) {
        staging->usage_fd = bbv_staging_file(staging, USAGE_NAME, O_RDWR | O_CREAT);
        int error = staging->usage_fd < 0 ? staging->usage_fd : join_usage(staging);
        if (error != -ESTALE)
            return error;
        close(staging->usage_fd);
    }
}

static int64_t available_memory(void)
{
    char text[512] = "";
    int fd = open("/proc/meminfo", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        (void)!read(fd, text, sizeof text - 1);
        close(fd);
    }
    static const char LABEL[] = "MemAvailable:";
    const char *line = strstr(text, LABEL);
    return line ? strtoll(line + strlen(LABEL), NULL, 10) * BBV_KIB : 0;
}

static int open_private(struct bbv_staging *staging, const char *dir, bool create)
{
    struct statfs system;
    if (statfs(dir, &system) && (errno != ENOENT || !create ||
                                 (mkdir(dir, 0700) && errno != EEXIST) || statfs(dir, &system)))
        return bbv_errno();
    if (is_network(&system))
        return -EREMOTE;
    if (create && mkdir(staging->path, 0700) && errno != EEXIST)
        return bbv_errno();
    struct stat status;
    staging->fd = open(staging->path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (staging->fd < 0 || fstat(staging->fd, &status))
        return bbv_errno();
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || status.st_mode & 077)
        return -EPERM;

    int error = open_usage(staging);
    if (error)
        return error;
    staging->in_memory = system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC;
    staging->default_capacity =
        ((int64_t)system.f_bavail * system.f_bsize + staging->usage->bytes) / 2;
    if (staging->in_memory)
        staging->default_capacity = bbv_min(staging->default_capacity, available_memory() / 10);
    return 0;
}

int bbv_staging_open(struct bbv_staging *staging, const char *dir, bool create)
{
    *staging = (struct bbv_staging){.fd = -1, .usage_fd = -1};
    struct rlimit limit;
    if (!getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < LEAST_FILE_LIMIT)
        return -EFBIG;
    if (snprintf(staging->path, PATH_MAX, "%s/bbview-%u", dir, geteuid()) >= PATH_MAX)
        return -ENAMETOOLONG;
    int error = open_private(staging, dir, create);
    if (error)
        bbv_staging_close(staging);
    return error;
}

void bbv_staging_close(struct bbv_staging *staging)
{
    if (staging->usage) {
        int fd = staging->usage_fd;
        if (!bbv_lock(fd, F_WRLCK, GATE, true) && !bbv_locked_by_other(fd, USERS))
            unlinkat(staging->fd, USAGE_NAME, 0);
        /* A forked child may share the description, so closing would not unlock. */
        bbv_lock(fd, F_UNLCK, BBV_EVERYTHING, false);
        munmap(staging->usage, sizeof *staging->usage);
    }
    if (staging->usage_fd >= 0)
        close(staging->usage_fd);
    if (staging->fd >= 0)
        close(staging->fd);
    staging->usage = NULL;
    staging->fd = staging->usage_fd = -1;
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

int bbv_staging_lock_agents(const struct bbv_staging *staging, short type)
{
    return bbv_lock(staging->usage_fd, type, AGENTS, true);
}
