/* One rank gets pending data out of the way of a handle's access. */
#ifndef BBV_SETTLING_H
#define BBV_SETTLING_H

#include "mpi/file.h"

/* MPI reads the span if that is the cause, or if it `sieves`. */
int bbv_settle_alone(struct bbv_file *file, struct bbv_span span, enum bbv_cause cause,
                     bool sieves);

/* Asking homes in vain is cheap beside a write that they save, but not beside a cached read. A rank
 * has the group stopped when it has used up this credit, and that of its staged writes. */
#define BBV_ASKS_AT_FIRST 32
#define BBV_ASKS_A_WRITE 4

#endif
