/* The markers of nodes that this one has no other way to reach: another job's, or those of this
 * job's handles on other communicators. `own` is the marker to pass over, or 0. */
#ifndef BBV_STRANGERS_H
#define BBV_STRANGERS_H

#include "base/base.h"

/* How far the clocks of nodes and file servers may differ. */
#define BBV_CLOCK_ERROR (60 * BBV_SECOND)

/* 1 if the file has such a marker that may be from after a time, else 0; or an error. */
int bbv_strangers_present(int fd, int64_t own, int64_t since);

/* Waits for the nodes that are landing a closed file, and asks those that yield to land. Warns, and
 * returns an error, if the file stays incomplete; with `unclosed`, -EBUSY says that a job has not
 * closed it. Returns 1 if it has waited. */
int bbv_strangers_await(int fd, const char *path, int64_t own, bool unclosed);
/* The same for all markers of the file at a path, if there is one. Returns 0 or an error. */
int bbv_strangers_await_at(const char *path, bool unclosed);

/* Takes their markers off, so that their data no longer lands without force. */
int bbv_strangers_fence(int fd, int64_t own);

#endif
