/* Landing under a lease, and finishing what a job has left. */
#ifndef BBV_DRAIN_H
#define BBV_DRAIN_H

#include "land/land.h"
#include "recovery/lease.h"

/* Who answers for the destination being the job's still. */
struct bbv_witness {
    bool vouches; /* the job lives, or a person has forced the landing */
    /* True once whenever this process has stood still, so that anything may have happened. */
    bool (*stalled)(void *context);
    void *context;
};

#define BBV_VOUCHED ((struct bbv_witness){.vouches = true})

/* bbv_land(), as a change of the job's. It fails with BBV_DOUBT where it would land on newer data.
 */
int bbv_land_leased(struct bbv_ledger *ledger, struct bbv_landing landing,
                    struct bbv_witness witness);
/* The same after waiting for the writer's lock, which the agent gives up after its window. The
 * descriptor need not be open for writing. */
int bbv_drain(struct bbv_ledger *ledger, struct bbv_landing landing, struct bbv_witness witness);

struct bbv_recovery {
    struct bbv_landing landing;
    bool force;
    bool leave_to_agent; /* while one lives, wait for it instead */
};

/* Lands what is pending now on an open destination, whoever holds the ledger. */
int bbv_recover_onto(struct bbv_ledger *ledger, int fd, struct bbv_recovery recovery);
/* The same, finding the destination by its path, and then retires a ledger that nobody holds. On
 * failure the ledger's `problem` says why. */
int bbv_recover(struct bbv_ledger *ledger, struct bbv_recovery recovery);

/* Removes the ledger and its marker if nobody holds it and nothing is pending. `fd` may be -1 if
 * the destination is gone. Returns 1 if the ledger is no more, else 0 or an error. */
int bbv_retire(struct bbv_ledger *ledger, int fd, bool wait);
int bbv_retire_at_gate(struct bbv_ledger *ledger, int fd);

/* Throws away what is pending. -EBUSY while a job holds the file. */
int bbv_discard(struct bbv_ledger *ledger);

/* Warns that a ledger's data did not land, and says what to do. */
void bbv_warn_kept(const struct bbv_ledger *ledger, int error);

#endif
