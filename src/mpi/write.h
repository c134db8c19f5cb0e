/* The one write path: stages a described call, or passes it through. */
#ifndef BBV_WRITE_H
#define BBV_WRITE_H

#include "mpi/call.h"

/* A write that waits for no other rank. Needs the file's mutex. */
int bbv_write_alone(struct bbv_call *call);
/* A blocking collective write on a managed file, without the mutex. */
int bbv_write_together(struct bbv_call *call);

/* Stages bytes that a replay has brought from other nodes. */
int bbv_stage_bytes(struct bbv_file *file, struct bbv_span span, const char *data);

/* Room for the votes of a file's collective writes. */
int64_t *bbv_ballot_create(const struct bbv_file *file);

#endif
