/* How recovery tells the job's changes to a file from anyone else's. The job takes a short lease in
 * its marker before it changes the file, and stamps the file afterwards: a later modification time
 * is not its doing. */
#ifndef BBV_LEASE_H
#define BBV_LEASE_H

#include "recovery/marks.h"

/* The result for a destination that someone else has changed. The logs are kept. */
#define BBV_DOUBT (-ECANCELED)

/* Bracket every change to the destination. A long change renews its lease as it goes; with no job
 * to `vouch` for the file, that fails with BBV_DOUBT once a later job has taken the marker off. */
void bbv_change_begin(struct bbv_ledger *ledger);
int bbv_change_renew(struct bbv_ledger *ledger, int fd, int64_t bytes, bool vouched);
/* With a descriptor, it extends a lease that the change has outlasted. */
void bbv_change_end(struct bbv_ledger *ledger, int fd);
/* After changes that have been flushed: what is left of one node's lease answers for nothing. */
void bbv_changes_done(struct bbv_ledger *ledger, int fd);
/* When all nodes of a group are about to write, one takes the lease and learns how long it lasts.
 * Each is then told until when, by its own clock, and need not ask the destination. */
int64_t bbv_lease_for_group(struct bbv_ledger *ledger, int fd, int64_t bytes);
void bbv_lease_share(struct bbv_ledger *ledger, int64_t until);
/* Whether there is no need to renew. It makes no system call. */
bool bbv_change_covered(struct bbv_ledger *ledger, int64_t bytes);

/* BBV_DOUBT, with the reason in the ledger, if the staged data may not be put on this file.
 * It needs the writer's lock, and comes before a new cut. */
int bbv_examine(struct bbv_ledger *ledger, int fd);
int bbv_refuse(struct bbv_ledger *ledger, const char *reason);

#endif
