/* Linked into a second copy of the library and the command, in front of their system calls and
 * allocations. BBVIEW_TEST_FAULT is "WHO N HOW WITNESS": in the process WHO (a rank's number,
 * "agent", or a command's name) call number N fails "once", "always" from there on, or "kills" the
 * process, and the file WITNESS is created to show that it came to that. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static long target;
static char how;
static const char *witness;
static atomic_long calls;

__attribute__((constructor)) static void read_plan(int argc, char **argv)
{
    const char *plan = getenv("BBVIEW_TEST_FAULT");
    const char *self = getenv("OMPI_COMM_WORLD_RANK");
    self = self ? self : getenv("PMI_RANK");
    self = self ? self : argc > 1 ? argv[1] : "";
    size_t length = strlen(self);
    if (!plan || strncmp(plan, self, length) != 0 || plan[length] != ' ')
        return;
    char *rest;
    target = strtol(plan + length, &rest, 10);
    how = rest[1];
    witness = strchr(rest + 1, ' ') + 1;
}

static bool fails(int error)
{
    long call = ++calls;
    if (!target || call < target || (call > target && how != 'a'))
        return false;
    if (call == target)
        syscall(SYS_close, syscall(SYS_openat, AT_FDCWD, witness, O_CREAT | O_WRONLY, 0600));
    if (how == 'k')
        raise(SIGKILL);
    errno = error;
    return true;
}

/* Every one of these takes at most six arguments that fit a register. */
#define ARGUMENTS intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f
#define FAULT_IF(condition, Result, name, failure, error)                                          \
    Result __real_##name(ARGUMENTS);                                                               \
    Result __wrap_##name(ARGUMENTS)                                                                \
    {                                                                                              \
        return (condition) && fails(error) ? (failure) : __real_##name(a, b, c, d, e, f);          \
    }
#define FAULT(...) FAULT_IF(true, __VA_ARGS__)

/* Unlocking, and getting or setting a descriptor's flags, cannot fail. */
static bool fcntl_may_fail(int command, const struct flock *lock)
{
    return command != F_GETFD && command != F_GETFL && command != F_SETFL &&
           (command == F_DUPFD_CLOEXEC || lock->l_type != F_UNLCK);
}

FAULT(void *, malloc, NULL, ENOMEM)
FAULT(void *, calloc, NULL, ENOMEM)
FAULT(void *, aligned_alloc, NULL, ENOMEM)
FAULT(void *, reallocarray, NULL, ENOMEM)
FAULT(void *, strdup, NULL, ENOMEM)
FAULT(intptr_t, mmap, -1, ENOMEM)
FAULT(int, madvise, -1, ENOMEM)
FAULT(int, open, -1, EMFILE)
FAULT(int, openat, -1, EMFILE)
FAULT(int, mkdir, -1, ENOSPC)
FAULT(int, scandirat, -1, ENOMEM)
FAULT(int, unlinkat, -1, EIO)
FAULT(int, fstat, -1, EIO)
FAULT(int, fstatat, -1, EIO)
FAULT(int, statx, -1, EIO)
FAULT(int, statfs, -1, EIO)
FAULT(ssize_t, readlink, -1, ENOMEM)
FAULT(ssize_t, pread, -1, EIO)
FAULT(ssize_t, pwrite, -1, ENOSPC)
FAULT(int, ftruncate, -1, EIO)
FAULT(int, fallocate, -1, EIO)
FAULT(int, posix_fallocate, ENOSPC, ENOSPC)
FAULT(int, fsync, -1, EIO)
FAULT(int, fdatasync, -1, EIO)
FAULT_IF(fcntl_may_fail((int)b, (const struct flock *)c), int, fcntl, -1, ENOLCK)
FAULT(int, fsetxattr, -1, ENOSPC)
FAULT(int, fremovexattr, -1, EIO)
FAULT(ssize_t, fgetxattr, -1, EIO)
FAULT(ssize_t, flistxattr, -1, EIO)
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
FAULT(int, pthread_create, EAGAIN, EAGAIN)
