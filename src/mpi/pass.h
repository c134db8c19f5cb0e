/* Passing a call through to MPI, after what it touches has been settled. All reads go this way. */
#ifndef BBV_PASS_H
#define BBV_PASS_H

#include "mpi/call.h"

/* Makes the MPI call that an access describes. */
int bbv_forward(const struct bbv_calls *mpi, MPI_File handle, const struct bbv_access *access);

/* For a described call that waits for no other rank. Needs the file's mutex, and lets go of it for
 * a while. */
int bbv_pass_alone(struct bbv_call *call, enum bbv_reason reason);

/* What the ranks of a blocking collective call know of each other. Reduced by maximum. */
struct bbv_census {
    int64_t bad, pending, negated_lo, hi;
};

struct bbv_census bbv_census_of(const struct bbv_call *call);

/* For a described, blocking collective call on a managed file, without the mutex. */
int bbv_pass_together(struct bbv_call *call, enum bbv_reason reason, const struct bbv_census *all);

#endif
