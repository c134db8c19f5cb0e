#include "mpi/destination.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct bbv_free_descriptors bbv_free_descriptors(void)
{
    struct bbv_free_descriptors free;
    int fd = open("/", O_PATH | O_CLOEXEC);
    if (fd >= 0)
        close(fd);
    else
        fd = 0;
    for (int count = 0; count < BBV_WATCHED_DESCRIPTORS; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            free.fds[count++] = fd;
    return free;
}

const char *bbv_unprefixed(const char *name)
{
    const char *colon = strchr(name, ':');
    return colon ? colon + 1 : NULL;
}

static bool spelled_as(const char *path, const char *name)
{
    if (name[0] == '/')
        return !strcmp(path, name);
    char here[PATH_MAX];
    size_t length = getcwd(here, sizeof here) ? strlen(here) : 0;
    return length && !strncmp(path, here, length) && path[length] == '/' &&
           !strcmp(path + length + 1, strncmp(name, "./", 2) ? name : name + 2);
}

/* Comparing the spelling first saves a trip to the file server. */
static bool named(const struct bbv_destination *destination, const char *name, bool by_spelling)
{
    return name && (by_spelling ? spelled_as(destination->path, name)
                                : bbv_name_leads_to(name, destination->glance.identity));
}

static int examine(struct bbv_destination *destination, int fd, bool writes)
{
    int flags = fcntl(fd, F_GETFL);
    struct bbv_glance *glance = &destination->glance;
    if (flags < 0 || flags & (O_DIRECT | O_APPEND | O_PATH) ||
        (writes && (flags & O_ACCMODE) == O_RDONLY))
        return -ENOENT;
    int error = bbv_glance_at(fd, glance);
    return error ? error : S_ISREG(glance->mode) ? bbv_path_of(fd, destination->path) : -ENOENT;
}

static int find_among(struct bbv_destination *destination, const char *name, bool writes,
                      const struct bbv_free_descriptors *before)
{
    for (int by_spelling = 1; by_spelling >= 0; by_spelling--)
        for (int i = 0; i < BBV_WATCHED_DESCRIPTORS; i++) {
            if (examine(destination, before->fds[i], writes) ||
                (!named(destination, name, by_spelling) &&
                 !named(destination, bbv_unprefixed(name), by_spelling)))
                continue;
            /* The descriptor may be another thread's, and another file by now. */
            struct bbv_identity found = destination->glance.identity;
            int fd = fcntl(before->fds[i], F_DUPFD_CLOEXEC, 0);
            if (fd >= 0 && !examine(destination, fd, writes) &&
                bbv_same_file(found, destination->glance.identity)) {
                destination->mpi_fd = before->fds[i];
                return fd;
            }
            if (fd >= 0)
                close(fd);
        }
    return -ENOENT;
}

/* ROMIO may put off opening the file on some ranks. */
static int open_by_name(struct bbv_destination *destination, const char *name, bool writes)
{
    struct stat status;
    if (bbv_unprefixed(name) && name[0] != '/')
        return -ENOENT;
    if (stat(name, &status))
        return bbv_errno();
    if (!S_ISREG(status.st_mode))
        return -ENOENT;
    int fd = open(name, (writes ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
    int error = fd < 0 ? bbv_errno() : examine(destination, fd, writes);
    if (error && fd >= 0)
        close(fd);
    return error ? error : fd;
}

int bbv_destination_find(struct bbv_destination *destination, const char *name, bool writes,
                         const struct bbv_free_descriptors *before)
{
    destination->mpi_fd = -1;
    int fd = find_among(destination, name, writes, before);
    if (fd < 0)
        fd = open_by_name(destination, name, writes);
    if (fd < 0)
        *destination = (struct bbv_destination){.mpi_fd = -1};
    return fd;
}
