/* What a ledger's own marker says: whether data may be pending, and the file's time and size as the
 * job last saw them. A group has one marker, which its nodes change under a lock on the
 * destination. */
#ifndef BBV_MARKS_H
#define BBV_MARKS_H

#include "store/ledger.h"

/* Marks the file, if it is not marked so, as one for which this node may have data pending. One
 * that `yields` stays marked until the handle is closed or a stranger asks. */
int bbv_mark_open(struct bbv_ledger *ledger, int fd, bool yields);
/* Leaves a marker that only shows that this node uses the file. */
int bbv_mark_present(struct bbv_ledger *ledger, int fd);
/* The same as bbv_mark_open() for the ledger's group, on each node; one of them `writes`. */
int bbv_mark_group(struct bbv_ledger *ledger, int fd, bool writes, bool yields);
/* Changes the mark of a file that has pending data; setting it again shows a sign of life. */
void bbv_mark_as(struct bbv_ledger *ledger, int fd, enum bbv_mark mark, bool writes);

/* Tells strangers that the file has landed and will not be staged again. */
void bbv_mark_yielded(struct bbv_ledger *ledger, int fd);

/* Ends this node's lease, and marks the file idle if nothing can be pending. While the job `lives`,
 * whatever else has changed the file is stamped as its own too. */
void bbv_stamp(struct bbv_ledger *ledger, int fd, bool lives);
/* Comes before the job cuts the file to a size. */
void bbv_expect_size(struct bbv_ledger *ledger, int fd, int64_t size);

/* Takes the marker off a file for which no node has anything pending; one node `writes`. */
int bbv_unmark(struct bbv_ledger *ledger, int fd, bool writes);
/* Says that this node is done. The last node of a group takes the marker off. */
int bbv_mark_done(struct bbv_ledger *ledger, int fd);

/* Whether some node may have staged data, whose recovery would ask who changed the file. */
static inline bool bbv_changes_matter(enum bbv_mark mark)
{
    return mark >= BBV_MARK_OPEN;
}

#endif
