/* Rules 3 and 4 of order/rules.h, carried out by one process on its own. Any descriptor of the
 * destination will do, unless it appends or is direct. Nothing here allocates from the heap. */
#ifndef BBV_SETTLE_H
#define BBV_SETTLE_H

#include "store/ledger.h"

/* What settling came to, if not an error. */
enum bbv_settled {
    BBV_NOTHING_DUE,
    BBV_ASKED, /* other nodes, which had nothing */
    BBV_LANDED,
};

/* False if no access has anything to settle. It makes no system call. */
bool bbv_may_be_due(const struct bbv_ledger *ledger);

/* If MPI will `read` the span, as it also does to sieve a write, it must not come up short. */
int bbv_settle(struct bbv_ledger *ledger, int fd, struct bbv_span span, bool read);
/* For a way to the file that will not settle again. */
int bbv_settle_unordered(struct bbv_ledger *ledger, int fd);
/* For a write that is about to go to its homes. */
int bbv_settle_for_homes(struct bbv_ledger *ledger, struct bbv_span span);

/* Drops this node's cache if others have landed its writes since the last time. The functions above
 * do so themselves. */
void bbv_refresh_cache(struct bbv_ledger *ledger, int fd);

/* This node's part alone: whether it has data that an access must wait for, and landing it all. */
bool bbv_touches_here(struct bbv_ledger *ledger, int fd, struct bbv_span span, bool read);
int bbv_land_here(struct bbv_ledger *ledger, int fd);

/* The end of what is pending on all nodes, or an error. */
int64_t bbv_staged_end(struct bbv_ledger *ledger, int fd);

#endif
