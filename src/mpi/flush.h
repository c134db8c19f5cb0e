/* The ways in which a handle gets pending data to the destination. */
#ifndef BBV_FLUSH_H
#define BBV_FLUSH_H

#include "agent/settle.h"
#include "mpi/file.h"

/* One rank settles a span, for a read if that is the cause; see bbv_settle() for `lock`. */
int bbv_settle_alone(struct bbv_file *file, struct bbv_span span, enum bbv_cause cause, short lock);

/* Settles the whole file in a collective call: by replay, or each rank alone if it is unmanaged. */
int bbv_settle_all(struct bbv_file *file, enum bbv_cause cause);

/* The file's size, staged data included. */
int bbv_file_size(struct bbv_file *file, MPI_Offset *size);

#endif
