/* The write path: stages a described write, or passes it through. */
#ifndef BBV_WRITE_H
#define BBV_WRITE_H

#include "mpi/operation.h"

/* One that waits for no other rank, and that `passes` if that is a reason. Needs the file's mutex.
 */
int bbv_write_alone(struct bbv_operation *op, enum bbv_reason passes);
/* A blocking collective write on a managed file, without the mutex. */
int bbv_write_together(struct bbv_operation *op);

#endif
