/* Small named values on a destination: its extended attributes or, on a file system that has none,
 * files in a hidden directory beside it. Any descriptor of the file will do. Results are lengths or
 * errors, and -ENODATA means that there is no such value. */
#ifndef BBV_ATTRIBUTES_H
#define BBV_ATTRIBUTES_H

#include "base/base.h"

int bbv_attribute_get(int fd, const char *name, void *value, size_t room);
/* If it must `exist`, a missing one is not made. `*set_at`, unless NULL, gets the file system's
 * time. */
int bbv_attribute_set(int fd, const char *name, const void *value, size_t bytes, bool exists,
                      int64_t *set_at);
int bbv_attribute_remove(int fd, const char *name);
/* Visits the names of this library's values. Returns the first error, but visits them all. */
int bbv_attribute_each(int fd, int (*visit)(void *context, const char *name), void *context);
/* True if a device is known to keep them on its files, where setting one changes the ctime. */
bool bbv_attributes_on_file(uint64_t device);

#endif
