/* Linked into a second copy of the library and the command, in front of their system calls and
 * allocations, which fail as fault_plan.h says. The build wraps the call that each line at the end
 * names. */
#include "fault_stores.h"

#include <errno.h>

static bool fails(const char *name, intptr_t first_argument, int error)
{
    if (strcmp(plan.what, *plan.what ? name : "") != 0 || !plan_in_force() ||
        !plan_strikes(name, (int)first_argument))
        return false;
    errno = error;
    return true;
}

/* Every one of these takes at most six arguments that fit a register. */
#define ARGUMENTS intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f
#define WRAP(condition, afterwards, Result, name, failure, error)                                  \
    Result __real_##name(ARGUMENTS);                                                               \
    Result __wrap_##name(ARGUMENTS)                                                                \
    {                                                                                              \
        bool failed = (condition) && fails(#name, a, error);                                       \
        Result result = failed ? (failure) : __real_##name(a, b, c, d, e, f);                      \
        int saved = errno;                                                                         \
        afterwards;                                                                                \
        watch_stores();                                                                            \
        errno = saved;                                                                             \
        return result;                                                                             \
    }
#define FAULT(...) WRAP(true, , __VA_ARGS__)
#define FAULT_IF(condition, ...) WRAP(condition, , __VA_ARGS__)
#define FAULT_THEN(afterwards, ...) WRAP(true, afterwards, __VA_ARGS__)

/* Unlocking, and getting or setting a descriptor's flags, cannot fail. */
static bool fcntl_may_fail(int command, const struct flock *lock)
{
    return command != F_GETFD && command != F_GETFL && command != F_SETFL &&
           (command == F_DUPFD_CLOEXEC || lock->l_type != F_UNLCK);
}

FAULT(void *, malloc, NULL, ENOMEM)
FAULT(void *, calloc, NULL, ENOMEM)
FAULT(void *, aligned_alloc, NULL, ENOMEM)
FAULT(intptr_t, mremap, -1, ENOMEM)
FAULT(void *, strdup, NULL, ENOMEM)
FAULT_THEN(note_mapping(result, b, c, d), intptr_t, mmap, -1, ENOMEM)
FAULT_IF(forget_mapping(a), int, munmap, -1, EINVAL)
FAULT(int, madvise, -1, ENOMEM)
FAULT(int, open, -1, EMFILE)
FAULT(int, openat, -1, EMFILE)
/* A close that fails has still closed. */
FAULT_THEN(failed ? syscall(SYS_close, a) : 0, int, close, -1, EIO)
FAULT(int, mkdir, -1, ENOSPC)
FAULT(int, unlinkat, -1, EIO)
FAULT(int, fstat, -1, EIO)
FAULT(int, fstatat, -1, EIO)
FAULT(int, statx, -1, EIO)
FAULT(int, statfs, -1, EIO)
FAULT(ssize_t, readlink, -1, ENOMEM)
FAULT(ssize_t, pread, -1, EIO)
FAULT(ssize_t, pwrite, -1, ENOSPC)
FAULT(ssize_t, pwritev, -1, ENOSPC)
FAULT(int, ftruncate, -1, EIO)
FAULT(int, fallocate, -1, EIO)
FAULT(int, posix_fallocate, ENOSPC, ENOSPC)
FAULT(int, fsync, -1, EIO)
FAULT(int, fdatasync, -1, EIO)
FAULT_IF(fcntl_may_fail((int)b, (const struct flock *)c), int, fcntl, -1, ENOLCK)
FAULT(int, setxattr, -1, ENOSPC)
FAULT(int, removexattr, -1, EIO)
FAULT(ssize_t, getxattr, -1, EIO)
FAULT(ssize_t, listxattr, -1, EIO)
FAULT(int, socket, -1, EMFILE)
FAULT(int, bind, -1, ENOMEM)
FAULT(int, connect, -1, ENETUNREACH)
FAULT(int, accept4, -1, EMFILE)
FAULT(ssize_t, sendmsg, -1, ENOBUFS)
FAULT(ssize_t, send, -1, ENOBUFS)
FAULT(ssize_t, recvmsg, -1, ENOMEM)
FAULT(ssize_t, recv, -1, ECONNRESET)
FAULT(int, getifaddrs, -1, ENOMEM)
FAULT(int, posix_spawn, EAGAIN, EAGAIN)
