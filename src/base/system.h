/* System calls in the form that the core wants them: complete, restarted, and -errno. */
#ifndef BBV_SYSTEM_H
#define BBV_SYSTEM_H

#include "base/base.h"

#include <limits.h>

int bbv_write_fully(int fd, const void *data, int64_t bytes, int64_t offset);
int bbv_fallocate(int fd, struct bbv_span span);

/* Sets an open-file-description lock (F_RDLCK, F_WRLCK, F_UNLCK); -EAGAIN if it would wait. */
int bbv_lock(int fd, short type, struct bbv_span span, bool wait);
/* 1 if another description holds a lock in the span, else 0; or an error. */
int bbv_locked_by_other(int fd, struct bbv_span span);

/* Pushes this client's writes to the file system and reports what went wrong with them. */
int bbv_flush_client(int fd, bool durably);

/* A name for the file behind a descriptor that holds in this process, whatever becomes of its own.
 */
#define BBV_LINK_BYTES 32
void bbv_link_of(int fd, char link[BBV_LINK_BYTES]);
/* The file behind a descriptor, under the name that it has now. */
int bbv_path_of(int fd, char path[PATH_MAX]);
int bbv_reopen(int fd, int flags);

/* Moves a long-lived descriptor out of the program's allowance if that is getting scarce.
 * Returns the descriptor to use, or closes it and returns an error. */
int bbv_park_descriptor(int fd);

/* Page-aligned memory that faults in huge pages where it is large enough; free() releases it. */
void *bbv_allocate(int64_t bytes);

/* Makes room for one more element; returns the array, or NULL with the old one untouched. */
void *bbv_grow(void *array, size_t count, size_t *capacity, size_t element);

/* A random, positive number. */
int64_t bbv_random(void);

#endif
