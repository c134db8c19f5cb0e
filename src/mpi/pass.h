/* Passing a call through to MPI, after what it touches has been settled. All reads go this way. */
#ifndef BBV_PASS_H
#define BBV_PASS_H

#include "mpi/operation.h"

/* Makes the MPI call that an access describes. */
int bbv_forward(const struct bbv_calls *mpi, MPI_File handle, const struct bbv_access *access);

/* For a described call that waits for no other rank. Needs the file's mutex, and lets go of it for
 * a while. */
int bbv_pass_alone(struct bbv_operation *op, enum bbv_reason reason);

struct bbv_census bbv_census_of(const struct bbv_operation *op);

/* For a described, blocking collective call on a managed file, without the mutex. */
int bbv_pass_together(struct bbv_operation *op, enum bbv_reason reason,
                      const struct bbv_census *all);

#endif
