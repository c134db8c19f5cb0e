/* The POSIX calls by which a process reaches a file's bytes or size through its name.
 * They may come from a signal handler or a forked child, so they take no lock and allocate nothing.
 */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "base/base.h"
#include "next.h"
#include "route.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static inline bool watching(void)
{
    const struct bbv_backend *backend = bbv_backend;
    return backend && atomic_load_explicit(backend->watching, memory_order_relaxed);
}

/* The back end's own calls are none of the program's. */
static inline bool is_own(const char *caller)
{
    const struct bbv_backend *backend = bbv_backend;
    return backend && caller >= backend->code && caller < backend->code_end;
}

#define OWN_CALL is_own(__builtin_return_address(0))

static inline bool settled(int directory, const char *path, enum bbv_intent intent)
{
    return !watching() || bbv_backend->settle_path(directory, path, intent);
}

static bool openable(int directory, const char *path, int flags)
{
    return !(flags & O_TRUNC) || settled(directory, path, BBV_DESTROYS);
}

/* A stream that appends takes the file's size as it opens. */
static bool stream_openable(const char *path, const char *mode)
{
    return mode[0] == 'r' || settled(AT_FDCWD, path, mode[0] == 'w' ? BBV_DESTROYS : BBV_USES);
}

static bool movable(int from_directory, const char *from, int to_directory, const char *to)
{
    return settled(from_directory, from, BBV_MOVES) && settled(to_directory, to, BBV_UNLINKS);
}

static int opened(int fd)
{
    if (fd < 0 || !watching() || bbv_backend->settle_descriptor(fd))
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

static FILE *stream_opened(FILE *stream)
{
    if (!stream || !watching() || bbv_backend->settle_descriptor(fileno(stream)))
        return stream;
    int error = errno;
    fclose(stream);
    errno = error;
    return NULL;
}

/* Defines a call that goes on to libc's if `condition` lets it, and otherwise gives `failure`.
 * libc's result goes through the function `after`, if one is named. */
#define WRAP_AFTER(after, Result, failure, name, parameters, arguments, condition)                 \
    DECLARE(Result, name, parameters)                                                              \
    Result name parameters                                                                         \
    {                                                                                              \
        if (OWN_CALL)                                                                              \
            return NEXT(name) arguments;                                                           \
        return (condition) ? after(NEXT(name) arguments) : (failure);                              \
    }
#define WRAP(...) WRAP_AFTER(, __VA_ARGS__)

/* The same for the two calls whose last argument is there only when they create a file. */
#define WRAP_OPEN(name, parameters, arguments, directory)                                          \
    DECLARE(int, name, parameters)                                                                 \
    int name parameters                                                                            \
    {                                                                                              \
        va_list rest;                                                                              \
        va_start(rest, flags);                                                                     \
        mode_t mode =                                                                              \
            flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;        \
        va_end(rest);                                                                              \
        if (OWN_CALL)                                                                              \
            return NEXT(name) arguments;                                                           \
        if (flags & O_CREAT && watching())                                                         \
            mode |= bbv_backend->mode_to_add(path);                                                \
        return openable(directory, path, flags) ? opened(NEXT(name) arguments) : -1;               \
    }

/* A stat call is made first, since its answer says whether the file is one of ours. */
#define WRAP_LOOK(glance_of, name, parameters, arguments, directory)                               \
    DECLARE(int, name, parameters)                                                                 \
    int name parameters                                                                            \
    {                                                                                              \
        int result = NEXT(name) arguments;                                                         \
        if (result || !watching() || OWN_CALL)                                                     \
            return result;                                                                         \
        struct bbv_glance seen = glance_of(status);                                                \
        result = bbv_backend->settle_sighting(directory, path, &seen);                             \
        return result > 0 ? NEXT(name) arguments : result;                                         \
    }
#define WRAP_STAT_LOOK(...) WRAP_LOOK(BBV_GLANCE_OF_STAT, __VA_ARGS__)

#define WRAP_BOTH_SIZES(bits)                                                                      \
    WRAP_OPEN(open##bits, (const char *path, int flags, ...), (path, flags, mode), AT_FDCWD)       \
    WRAP_OPEN(openat##bits, (int at, const char *path, int flags, ...), (at, path, flags, mode),   \
              at)                                                                                  \
    WRAP_AFTER(opened, int, -1, __open##bits##_2, (const char *path, int flags), (path, flags),    \
               openable(AT_FDCWD, path, flags))                                                    \
    WRAP_AFTER(opened, int, -1, __openat##bits##_2, (int at, const char *path, int flags),         \
               (at, path, flags), openable(at, path, flags))                                       \
    WRAP_AFTER(opened, int, -1, creat##bits, (const char *path, mode_t mode), (path, mode),        \
               openable(AT_FDCWD, path, O_TRUNC))                                                  \
    WRAP_AFTER(stream_opened, FILE *, NULL, fopen##bits, (const char *path, const char *mode),     \
               (path, mode), stream_openable(path, mode))                                          \
    WRAP_AFTER(stream_opened, FILE *, NULL, freopen##bits,                                         \
               (const char *path, const char *mode, FILE *stream), (path, mode, stream),           \
               stream_openable(path, mode))                                                        \
    WRAP(int, -1, truncate##bits, (const char *path, off##bits##_t size), (path, size),            \
         settled(AT_FDCWD, path, size ? BBV_USES : BBV_DESTROYS))                                  \
    WRAP_STAT(stat##bits, __xstat##bits, struct stat##bits)                                        \
    WRAP_STAT(lstat##bits, __lxstat##bits, struct stat##bits)                                      \
    WRAP_STAT_AT(fstatat##bits, __fxstatat##bits, struct stat##bits)

/* Programs that were built before glibc 2.33 call stat under another name, with a version. */
#if __GLIBC_PREREQ(2, 33)
#define IF_EXPORTED(...) __VA_ARGS__
#else
#define IF_EXPORTED(...)
#endif

#define WRAP_STAT(name, old_name, Status)                                                          \
    IF_EXPORTED(                                                                                   \
        WRAP_STAT_LOOK(name, (const char *path, Status *status), (path, status), AT_FDCWD))        \
    WRAP_STAT_LOOK(old_name, (int version, const char *path, Status *status),                      \
                   (version, path, status), AT_FDCWD)

#define WRAP_STAT_AT(name, old_name, Status)                                                       \
    IF_EXPORTED(WRAP_STAT_LOOK(name, (int at, const char *path, Status *status, int flags),        \
                               (at, path, status, flags), at))                                     \
    WRAP_STAT_LOOK(old_name, (int version, int at, const char *path, Status *status, int flags),   \
                   (version, at, path, status, flags), at)

WRAP_BOTH_SIZES()
WRAP_BOTH_SIZES(64)

WRAP_LOOK(bbv_glance_of_statx, statx,
          (int at, const char *path, int flags, unsigned mask, struct statx *status),
          (at, path, flags, mask, status), at)
WRAP(int, -1, unlink, (const char *path), (path), settled(AT_FDCWD, path, BBV_UNLINKS))
WRAP(int, -1, remove, (const char *path), (path), settled(AT_FDCWD, path, BBV_UNLINKS))
WRAP(int, -1, unlinkat, (int at, const char *path, int flags), (at, path, flags),
     settled(at, path, BBV_UNLINKS))
WRAP(int, -1, rename, (const char *from, const char *to), (from, to),
     movable(AT_FDCWD, from, AT_FDCWD, to))
WRAP(int, -1, renameat, (int from_at, const char *from, int to_at, const char *to),
     (from_at, from, to_at, to), movable(from_at, from, to_at, to))
WRAP(int, -1, renameat2, (int from_at, const char *from, int to_at, const char *to, unsigned flags),
     (from_at, from, to_at, to, flags),
     flags ? settled(from_at, from, BBV_MOVES) && settled(to_at, to, BBV_MOVES)
           : movable(from_at, from, to_at, to))
