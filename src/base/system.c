#include "base/system.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#define HUGE_PAGE (2 * BBV_MIB)

int bbv_write_fully(int fd, const void *data, int64_t bytes, int64_t offset)
{
    for (int64_t done = 0; done < bytes;) {
        ssize_t written = TEMP_FAILURE_RETRY(
            pwrite(fd, (const char *)data + done, (size_t)(bytes - done), offset + done));
        if (written <= 0)
            return written < 0 ? bbv_errno() : -EIO;
        done += written;
    }
    return 0;
}

int bbv_fallocate(int fd, struct bbv_span span)
{
    int error;
    while ((error = posix_fallocate(fd, span.lo, span.hi - span.lo)) == EINTR)
        continue;
    return -error;
}

static struct flock describe_lock(short type, struct bbv_span span)
{
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = span.lo, .l_len = span.hi - span.lo};
}

int bbv_lock(int fd, short type, struct bbv_span span, bool wait)
{
    struct flock lock = describe_lock(type, span);
    return TEMP_FAILURE_RETRY(fcntl(fd, wait ? F_OFD_SETLKW : F_OFD_SETLK, &lock)) ? bbv_errno()
                                                                                   : 0;
}

int bbv_locked_by_other(int fd, struct bbv_span span)
{
    struct flock lock = describe_lock(F_WRLCK, span);
    return fcntl(fd, F_OFD_GETLK, &lock) ? bbv_errno() : lock.l_type != F_UNLCK;
}

int bbv_flush_client(int fd, bool durably)
{
    if (durably)
        return fdatasync(fd) ? bbv_errno() : 0;
    /* NFS and FUSE send their dirty pages, and return late errors, at every close. */
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    return copy < 0 || close(copy) ? bbv_errno() : 0;
}

void bbv_link_of(int fd, char link[BBV_LINK_BYTES])
{
    snprintf(link, BBV_LINK_BYTES, "/proc/self/fd/%d", fd);
}

int bbv_path_of(int fd, char path[PATH_MAX])
{
    char link[BBV_LINK_BYTES];
    bbv_link_of(fd, link);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length < 0)
        return bbv_errno();
    path[length] = '\0';
    return 0;
}

int bbv_reopen(int fd, int flags)
{
    char link[BBV_LINK_BYTES];
    bbv_link_of(fd, link);
    int copy = open(link, flags | O_CLOEXEC);
    return copy < 0 ? bbv_errno() : copy;
}

int bbv_park_descriptor(int fd)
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

void *bbv_allocate(int64_t bytes)
{
    int64_t unit = bytes >= HUGE_PAGE / 2 ? HUGE_PAGE : BBV_PAGE;
    size_t size = (size_t)bbv_round_up(bbv_max(bytes, 1), unit);
    void *memory = aligned_alloc((size_t)unit, size);
    if (memory && unit == HUGE_PAGE)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

void *bbv_grow(void *array, size_t count, size_t *capacity, size_t element)
{
    if (count < *capacity)
        return array;
    size_t larger = *capacity ? 2 * *capacity : 16;
    array = reallocarray(array, larger, element);
    if (array)
        *capacity = larger;
    return array;
}

int64_t bbv_random(void)
{
    /* Eight bytes from the initialised pool are neither refused nor cut short. */
    uint64_t value = 0;
    (void)!TEMP_FAILURE_RETRY(getrandom(&value, sizeof value, 0));
    return (int64_t)(value >> 2) + 1;
}
