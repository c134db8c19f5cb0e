/* A marker: a value on the destination that says that a node, or a group of nodes, may have data
 * staged for it, and which changes to the file are theirs. docs/log-format.md has its form.
 * marks.h writes a ledger's own marker, and strangers.h acts on those of others. */
#ifndef BBV_MARKER_H
#define BBV_MARKER_H

#include "store/sharing.h"

struct bbv_marker {
    int64_t id; /* a node's nonce, or the group */
    int64_t mark, inode, group, until, written_at, error;
    char host[HOST_NAME_MAX + 1];
    /* A marker of format 1 has none of the rest. */
    bool exact;
    int64_t since, size;
    int64_t nodes;
    int64_t lessee; /* the node whose lease `until` is; -1 for none, -2 for several */
    int64_t yields; /* its ranks are only part of their job, and land when another asks */
    uint8_t
        done[BBV_MAX_NODES / 8]; /* a bit for each node that has landed its part after the close */
};

#define BBV_NO_LESSEE (-1)
#define BBV_MANY_LESSEES (-2)

/* -ENODATA if there is none. */
int bbv_marker_read(int fd, int64_t id, struct bbv_marker *marker);
/* See bbv_attribute_set(). */
int bbv_marker_write(int fd, const struct bbv_marker *marker, bool exists, int64_t *written_at);
int bbv_marker_remove(int fd, int64_t id);

/* Visits the file's markers. A copy of a file may carry those of the original, which are skipped.
 */
int bbv_marker_each(int fd, int (*visit)(void *context, const struct bbv_marker *marker),
                    void *context);

/* Whether the file has been changed by others since, so that the marker's data will never land. */
bool bbv_marker_void(int fd, const struct bbv_marker *marker);

/* A stranger's request that whoever yields should land and stop staging. */
int bbv_marker_ask(int fd, bool asks);
/* 1, 0 or an error. */
int bbv_marker_asked(int fd);

/* The name of the marker that a ledger writes. */
int64_t bbv_marker_id(struct bbv_ledger *ledger);

#endif
