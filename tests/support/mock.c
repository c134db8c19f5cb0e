/* Preloaded to stand in for systems that the tests cannot have. The library's calls are those
 * that come from a file under $MOCK_BUILD.
 *
 *   MOCK_TYPE    to the library, the file system at and under $MOCK_UNDER has this type
 *   MOCK_FAIL    these calls of the library fail: "flush" (under $MOCK_UNDER), "xattr", "reduce"
 *   MOCK_OBJECT  all but the library reach the file of this name in NAME.object, as MPI reaches
 *                an object store */
#undef _FORTIFY_SOURCE

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

static bool begins_with(const char *text, const char *variable)
{
    const char *start = getenv(variable);
    return start && !strncmp(text, start, strlen(start));
}

static bool in_library(void *address)
{
    Dl_info object;
    return dladdr(address, &object) && begins_with(object.dli_fname, "MOCK_BUILD");
}

#define FROM_LIBRARY in_library(__builtin_return_address(0))
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static bool is_under(int fd)
{
    char link[32];
    char path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && begins_with(path, "MOCK_UNDER");
}

static int retype(int result, struct statfs *system, bool chosen)
{
    const char *type = getenv("MOCK_TYPE");
    if (!result && type && chosen)
        system->f_type = strtol(type, NULL, 0);
    return result;
}

int statfs(const char *path, struct statfs *system)
{
    bool chosen = FROM_LIBRARY && begins_with(path, "MOCK_UNDER");
    return retype(NEXT(statfs)(path, system), system, chosen);
}

int fstatfs(int fd, struct statfs *system)
{
    bool chosen = FROM_LIBRARY && is_under(fd);
    return retype(NEXT(fstatfs)(fd, system), system, chosen);
}

static bool fails(const char *kind)
{
    const char *kinds = getenv("MOCK_FAIL");
    bool chosen = kinds && strstr(kinds, kind);
    if (chosen)
        errno = EIO;
    return chosen;
}

int fdatasync(int fd)
{
    return FROM_LIBRARY && is_under(fd) && fails("flush") ? -1 : NEXT(fdatasync)(fd);
}

int fsync(int fd)
{
    return FROM_LIBRARY && is_under(fd) && fails("flush") ? -1 : NEXT(fsync)(fd);
}

/* Every one of these takes at most seven arguments that fit a register. */
#define FAILING(kind, failure, name)                                                               \
    intptr_t name(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e, intptr_t f,          \
                  intptr_t g)                                                                      \
    {                                                                                              \
        return FROM_LIBRARY && fails(kind) ? (failure) : NEXT(name)(a, b, c, d, e, f, g);          \
    }

FAILING("xattr", -1, listxattr)
FAILING("xattr", -1, flistxattr)
FAILING("xattr", -1, getxattr)
FAILING("xattr", -1, fgetxattr)
/* An error class in every MPI. */
FAILING("reduce", 16, PMPI_Iallreduce)

#define OPENING(name)                                                                              \
    int name(const char *path, int flags, unsigned mode)                                           \
    {                                                                                              \
        const char *object = getenv("MOCK_OBJECT");                                                \
        char other[PATH_MAX];                                                                      \
        if (object && !strcmp(path, object) && !FROM_LIBRARY) {                                    \
            snprintf(other, sizeof other, "%s.object", path);                                      \
            path = other;                                                                          \
        }                                                                                          \
        return NEXT(name)(path, flags, mode);                                                      \
    }

OPENING(open)
OPENING(open64)
