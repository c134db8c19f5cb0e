/* A ledger's own marker, through which recovery tells the job's changes to the file from anyone
 * else's. The job takes a short lease before it changes the file, and stamps the file's time and
 * size afterwards: a later modification time is not its doing. A group has one marker, which its
 * nodes change under a lock on the destination. */
#ifndef BBV_LEASE_H
#define BBV_LEASE_H

#include "store/ledger.h"

/* The result for a destination that someone else has changed. The logs are kept. */
#define BBV_DOUBT (-ECANCELED)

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

/* Bracket every change to the destination. A long change renews its lease as it goes; with no job
 * to `vouch` for the file, that fails with BBV_DOUBT once a later job has taken the marker off. */
void bbv_change_begin(struct bbv_ledger *ledger);
int bbv_change_renew(struct bbv_ledger *ledger, int fd, int64_t bytes, bool vouched);
/* With a descriptor, it extends a lease that the change has outlasted. */
void bbv_change_end(struct bbv_ledger *ledger, int fd);
/* When all nodes of a group are about to write, one takes the lease and learns how long it lasts.
 * Each is then told until when, by its own clock, and need not ask the destination. */
int64_t bbv_lease_for_group(struct bbv_ledger *ledger, int fd, int64_t bytes);
void bbv_lease_share(struct bbv_ledger *ledger, int64_t until);
/* Whether there is no need to renew. It makes no system call. */
bool bbv_change_covered(struct bbv_ledger *ledger, int64_t bytes);

/* BBV_DOUBT, with the reason in the ledger, if the staged data may not be put on this file. */
int bbv_examine(struct bbv_ledger *ledger, int fd);
int bbv_refuse(struct bbv_ledger *ledger, const char *reason);

#endif
