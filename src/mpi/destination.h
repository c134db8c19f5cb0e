/* Finds the file that MPI has just opened. Names are no sure guide, since each MPI has its own
 * rules for prefixes, so the descriptors that the open made are searched first. */
#ifndef BBV_DESTINATION_H
#define BBV_DESTINATION_H

#include "base/descriptor.h"

#define BBV_WATCHED_DESCRIPTORS 32

/* The lowest descriptors that were free before the open. */
struct bbv_free_descriptors {
    int fds[BBV_WATCHED_DESCRIPTORS];
};

struct bbv_destination {
    int mpi_fd; /* -1 if it was found by its name */
    struct bbv_glance glance;
    char path[PATH_MAX];
};

struct bbv_free_descriptors bbv_free_descriptors(void);

/* Returns a descriptor for the caller to close; -ENOENT if the name stands for no regular file. */
int bbv_destination_find(struct bbv_destination *destination, const char *name, bool writes,
                         const struct bbv_free_descriptors *before);

/* What is left of a name without its file system prefix; NULL if it cannot have one. */
const char *bbv_unprefixed(const char *name);

#endif
