/* System calls in the form that the core wants them: complete, restarted, and -errno. */
#ifndef BBV_SYSTEM_H
#define BBV_SYSTEM_H

#include "base/base.h"

int bbv_write_fully(int fd, const void *data, int64_t bytes, int64_t offset);
/* -ENODATA if the file ends first. */
int bbv_read_fully(int fd, void *data, struct bbv_span span);
int bbv_fallocate(int fd, struct bbv_span span);

/* Sets an open-file-description lock (F_RDLCK, F_WRLCK, F_UNLCK); -EAGAIN if it would wait. */
int bbv_lock(int fd, short type, struct bbv_span span, bool wait);
/* 1 if another description holds a lock in the span, else 0; or an error. */
int bbv_locked_by_other(int fd, struct bbv_span span);

/* The start of a small file such as those in /proc; empty if it cannot be read. */
char *bbv_read_text(const char *path, char *text, size_t room);

/* A random, positive number. */
int64_t bbv_random(void);

#endif
