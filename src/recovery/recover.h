/* A ledger's life around its jobs: joining it, leaving it, and finishing what nobody holds. */
#ifndef BBV_RECOVER_H
#define BBV_RECOVER_H

#include "land/land.h"

/* The result of a recovery that found the destination changed, and kept the logs. */
#define BBV_DOUBT (-ECANCELED)

/* Joins the ledger of an open destination as a holder. What an earlier job left in it lands first,
 * or is set aside if in doubt. A failure to land is
 * `*failure`, while a failure to join is the result. */
int bbv_attach(struct bbv_ledger *ledger, const struct bbv_staging *staging,
               struct bbv_identity identity, int fd, int *failure);
/* The last holder to leave removes a ledger with nothing pending. */
void bbv_detach(struct bbv_ledger *ledger, int fd);

/* Removes the ledger and its marker if nobody holds it and nothing is pending. `fd` may be -1. */
bool bbv_retire(struct bbv_ledger *ledger, int fd, bool wait);

struct bbv_recovery {
    struct bbv_landing landing; /* its descriptor is filled in */
    bool force, dry_run;
    bool leave_to_agent; /* while one lives, wait for it instead */
};

/* Lands what is pending now, finding the destination by its path. On failure the ledger's
 * `problem` says why. */
int bbv_recover(struct bbv_ledger *ledger, struct bbv_recovery recovery);

/* Throws away what is pending. -EBUSY while a job holds the file. */
int bbv_discard(struct bbv_ledger *ledger);

/* Warns that a ledger's data did not land, and says what to do. */
void bbv_warn_kept(const struct bbv_ledger *ledger, int error);

/* A descriptor that can write to the same file; `fd` itself if it can. */
int bbv_writable(int fd);

#endif
