/* How a new handle deals with strangers: other jobs, and this job's ranks that are outside its
 * communicator. They have only the file's markers and tokens in common. */
#ifndef BBV_CLAIM_H
#define BBV_CLAIM_H

#include "mpi/file.h"

/* What a name leads to before MPI opens it. */
struct bbv_past {
    bool existed;
    bool recent;    /* it has changed since the job began */
    bool has_token; /* or may get one as it lands */
};

struct bbv_past bbv_past_of(const char *name);
/* After an open that expected to create the file, and has not claimed it. */
void bbv_claim_abandon(const char *name);

/* For a handle whose ranks are only part of their job: leaves a marker. */
void bbv_claim_begin(struct bbv_file *file, struct bbv_past past);
/* For rank 0 of any handle, after a barrier: has strangers land, and checks the claim. Returns 1 if
 * the file is incomplete but may be opened; `marked` is false if it had no marker before. */
int bbv_claim_finish(struct bbv_file *file, bool marked);
/* Collective, as the handle closes. Has the file signed when its marker is taken off. */
void bbv_claim_sign(struct bbv_file *file);

/* Comes before the handle changes a file that it found incomplete, so that the missing data never
 * lands on top. */
void bbv_file_fence(struct bbv_file *file);

#endif
