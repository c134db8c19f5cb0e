/* A user's staging directory on this node: its privacy, its capacity, and the files in it. */
#ifndef BBV_STAGING_H
#define BBV_STAGING_H

#include "base/descriptor.h"

#include <stdatomic.h>

/* Of a file in the directory. */
struct bbv_name {
    char text[80];
};

/* Mapped by everyone who uses the directory, and rebuilt by the first of them. */
struct bbv_usage {
    _Atomic int64_t bytes;
    _Atomic int64_t last_append;
};

struct bbv_staging {
    struct bbv_kept directory;
    struct bbv_usage *usage;
    int64_t default_capacity;
    bool in_memory;
    char path[PATH_MAX];
};

/* Opens the private directory under `dir`. Without `create`, -ENOENT means nothing is staged. */
int bbv_staging_open(struct bbv_staging *staging, const char *dir, bool create);
void bbv_staging_close(struct bbv_staging *staging);
/* Why bbv_staging_open() failed, for people. */
const char *bbv_staging_problem(int error);

/* The directory, for calls that take one, or an error. */
int bbv_staging_fd(struct bbv_staging *staging);
bool bbv_staging_removed(struct bbv_staging *staging);

/* Opens a file in the directory. Anything but the user's own regular file is -EPERM. */
int bbv_staging_file(struct bbv_staging *staging, const char *name, int flags);

/* Visits the names with a suffix. Returns the first error, but visits them all. */
int bbv_staging_each(struct bbv_staging *staging, const char *suffix,
                     int (*visit)(void *context, const char *name), void *context);

/* Keeps two processes from starting or clearing away an agent at the same time. Returns a
 * descriptor to unlock it with. */
int bbv_staging_lock_agents(struct bbv_staging *staging);
void bbv_staging_unlock(int lock);

/* Counts bytes against the capacity; false, and nothing counted, if they do not fit. */
bool bbv_staging_charge(const struct bbv_staging *staging, int64_t bytes, int64_t capacity);
void bbv_staging_credit(const struct bbv_staging *staging, int64_t bytes);

#endif
