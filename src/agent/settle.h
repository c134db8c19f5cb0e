/* Rule 3, for one process on its own: what is not staged waits for what is. */
#ifndef BBV_SETTLE_H
#define BBV_SETTLE_H

#include "store/ledger.h"

#include <fcntl.h>

/* Whether an access must wait, here or elsewhere. If MPI will `read` the span, as it also does to
 * sieve a write, the stretch between the real end of the file and the staged end counts as pending.
 */
struct bbv_pending bbv_touched(struct bbv_ledger *ledger, int fd, struct bbv_span span, bool read);

/* Drains this node and recalls the others, as far as the access needs. Returns 1 if it did either.
 * Unless `lock` is F_UNLCK, the writer's lock is then held at least that strongly until
 * bbv_settle_release(), which keeps write-back away while MPI sieves. */
int bbv_settle(struct bbv_ledger *ledger, int fd, struct bbv_span span, bool read, short lock);
void bbv_settle_release(struct bbv_ledger *ledger);

/* The size that the file has once everything has landed; 0 if nothing pending could change it. */
int64_t bbv_staged_size(struct bbv_ledger *ledger, int fd);

/* Settles all of a file that the caller does not hold. Returns 1 if there was anything to do.
 * If the file is `doomed`, data that cannot land is no failure, and is kept from landing later. */
int bbv_settle_file(const struct bbv_staging *staging, const char *name, bool doomed);

#endif
