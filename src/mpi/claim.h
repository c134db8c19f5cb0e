/* How a new handle deals with strangers: other jobs, and this job's ranks that are outside its
 * communicator and on other nodes. They have only the file's markers in common. */
#ifndef BBV_CLAIM_H
#define BBV_CLAIM_H

#include "mpi/file.h"
#include "order/rules.h"

/* What a name leads to before MPI opens it. */
struct bbv_past bbv_past_of(const char *name, int amode);

/* Leaves a marker if the handle's ranks are only part of their job, and has strangers land. Every
 * rank calls the first and then, after a barrier, rank 0 the second. That returns 1 if the file is
 * incomplete but may be opened; `marked` is false if it had no marker before. */
void bbv_claim_begin(struct bbv_file *file, struct bbv_past past);
int bbv_claim_finish(struct bbv_file *file, bool marked);

/* Comes before the handle changes a file that it found incomplete, so that the missing data never
 * lands on top. */
void bbv_file_fence(struct bbv_file *file);

#endif
