#include "recovery/attributes.h"

#include "base/descriptor.h"
#include "base/memory.h"
#include "base/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PREFIX "user.bbview."

static _Atomic uint64_t capable_device;

bool bbv_attributes_on_file(uint64_t device)
{
    return device == capable_device;
}

enum verb {
    GET,
    SET,
    REPLACE,
    REMOVE,
    LIST,
};

struct errand {
    enum verb verb;
    char name[64];
    void *value;
    size_t bytes;
};

/* By its alias, since the calls that take a descriptor refuse one that was opened with O_PATH. */
static int run_on_file(int fd, void *context)
{
    const struct errand *errand = context;
    struct bbv_alias alias = bbv_alias_of(fd);
    ssize_t result =
        errand->verb == GET      ? getxattr(alias.text, errand->name, errand->value, errand->bytes)
        : errand->verb == LIST   ? listxattr(alias.text, errand->value, errand->bytes)
        : errand->verb == REMOVE ? removexattr(alias.text, errand->name)
                                 : setxattr(alias.text, errand->name, errand->value, errand->bytes,
                                            errand->verb == REPLACE ? XATTR_REPLACE : 0);
    return result < 0 ? bbv_errno() : (int)result;
}

static int run(int fd, enum verb verb, const char *name, const void *value, size_t bytes)
{
    struct errand errand = {verb, "", (void *)value, bytes};
    snprintf(errand.name, sizeof errand.name, PREFIX "%s", name);
    return fd < 0 ? fd : bbv_as_owner(fd, run_on_file, &errand);
}

/* The hidden directory, or a name in it. Opening its parent has NFS forget that it was missing. */
static int path_beside(int fd, const char *name, char path[PATH_MAX])
{
    struct bbv_identity identity;
    int error = bbv_first_error(bbv_identify(fd, &identity), bbv_path_of(fd, path));
    char *end = error ? NULL : strrchr(path, '/');
    if (!end)
        return bbv_first_error(error, -ENODATA);
    *++end = '\0';
    int parent = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (parent >= 0)
        close(parent);
    size_t room = (size_t)(path + PATH_MAX - end);
    return (size_t)snprintf(end, room, ".bbview-%" PRIx64 "/%s", identity.inode, name) < room
               ? 0
               : -ENAMETOOLONG;
}

static int missing(void)
{
    return errno == ENOENT ? -ENODATA : bbv_errno();
}

int bbv_attribute_get(int fd, const char *name, void *value, size_t room)
{
    char path[PATH_MAX];
    int result = run(fd, GET, name, value, room);
    if (result != -ENOTSUP || (result = path_beside(fd, name, path)))
        return result;
    int file = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (file < 0)
        return missing();
    ssize_t length = read(file, value, room);
    result = length < 0 ? bbv_errno() : length ? (int)length : -ENODATA;
    close(file);
    return result;
}

static int set_beside(char *path, const void *value, size_t bytes, bool exists, struct stat *status)
{
    int flags = O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | (exists ? 0 : O_CREAT);
    int file;
    /* Another node may remove the directory, as empty, right after this one has made it. */
    for (int turn = 0;
         (file = open(path, flags, 0644)) < 0 && errno == ENOENT && !exists && turn < 4; turn++) {
        char *slash = strrchr(path, '/');
        *slash = '\0';
        if (mkdir(path, 0755) && errno != EEXIST)
            return bbv_errno();
        *slash = '/';
    }
    if (file < 0)
        return missing();
    int error = bbv_write_fully(file, value, (int64_t)bytes, 0);
    if (!error && (ftruncate(file, (off_t)bytes) || fstat(file, status)))
        error = bbv_errno();
    return bbv_first_error(error, close(file) ? bbv_errno() : 0);
}

int bbv_attribute_set(int fd, const char *name, const void *value, size_t bytes, bool exists,
                      int64_t *set_at)
{
    char path[PATH_MAX];
    struct stat status = {0};
    int error = run(fd, exists ? REPLACE : SET, name, value, bytes);
    if (!error && set_at && fstat(fd, &status))
        return bbv_errno();
    if (error == -ENOTSUP && !(error = path_beside(fd, name, path)))
        error = set_beside(path, value, bytes, exists, &status);
    if (set_at)
        *set_at = bbv_nanoseconds(status.st_ctim);
    return error;
}

int bbv_attribute_remove(int fd, const char *name)
{
    char path[PATH_MAX];
    int error = run(fd, REMOVE, name, NULL, 0);
    if (error == -ENOTSUP && !(error = path_beside(fd, name, path))) {
        error = unlink(path) ? missing() : 0;
        *strrchr(path, '/') = '\0';
        rmdir(path);
    }
    return error == -ENODATA ? 0 : error;
}

static int each_beside(int fd, int (*visit)(void *context, const char *name), void *context)
{
    char path[PATH_MAX];
    int error = path_beside(fd, "", path);
    error = error ? error : bbv_each_name(AT_FDCWD, path, visit, context);
    return error == -ENOENT || error == -ENAMETOOLONG || error == -ENODATA ? 0 : error;
}

int bbv_attribute_each(int fd, int (*visit)(void *context, const char *name), void *context)
{
    /* FUSE allocates what it is offered, so the usual short list is asked for first. */
    char few[512] = "";
    char *names = few;
    int length = run(fd, LIST, "", few, sizeof few);
    if (length == -ERANGE)
        length = (names = bbv_pages(XATTR_LIST_MAX)) ? run(fd, LIST, "", names, XATTR_LIST_MAX)
                                                     : -ENOMEM;
    int error = length < 0 ? length : 0;
    bool any = false;
    for (int at = 0; at < length; at += (int)strlen(names + at) + 1)
        if (!strncmp(names + at, PREFIX, strlen(PREFIX))) {
            any = true;
            error = bbv_first_error(error, visit(context, names + at + strlen(PREFIX)));
        }
    if (names != few)
        bbv_pages_free(names, XATTR_LIST_MAX);

    /* NFS lists attributes although it keeps none for users, so an empty list proves nothing. */
    struct bbv_identity identity;
    if (error != -ENOTSUP && (error || any || (error = bbv_identify(fd, &identity)) ||
                              identity.device == capable_device))
        return error;
    if (error || (error = run(fd, GET, "none", few, sizeof few)) == -ENOTSUP)
        return each_beside(fd, visit, context);
    if (error == -ENODATA)
        capable_device = identity.device;
    return 0;
}
