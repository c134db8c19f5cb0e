/* One rank's steps in staging a described write. They need the file's mutex, and return the reason
 * why it cannot be done, or BBV_STAGED. */
#ifndef BBV_STAGE_H
#define BBV_STAGE_H

#include "mpi/operation.h"

/* What the state of the file says, and what the policy does. */
enum bbv_reason bbv_stage_obstacle(struct bbv_operation *op);
enum bbv_reason bbv_stage_opinion(struct bbv_operation *op);

/* Into this rank's log, which across nodes is the held one. */
enum bbv_reason bbv_stage_prepare(struct bbv_operation *op);
enum bbv_reason bbv_stage_commit(struct bbv_operation *op);
void bbv_stage_abandon(struct bbv_operation *op);

enum bbv_reason bbv_stage_at_homes(struct bbv_operation *op);

/* Counts the write as staged, and gives it its status. Returns an MPI code. */
int bbv_stage_finish(struct bbv_operation *op);

int64_t bbv_runs_of(const struct bbv_write *write);

#endif
