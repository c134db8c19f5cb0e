/* Replay: the landing at a collective call, with all ranks merging and writing. */
#ifndef BBV_REPLAY_H
#define BBV_REPLAY_H

#include "mpi/file.h"

enum bbv_replay {
    BBV_REPLAY_PLAIN,
    BBV_REPLAY_SYNC,  /* durably */
    BBV_REPLAY_CLOSE, /* the program's handle is free to be used, view and all */
    BBV_REPLAY_STOP,  /* the group stages no more, so that no agent needs to be asked anything */
};

/* Collective. Returns the same on every rank of a managed file; after a failure the data is still
 * staged. The ranks of any other file settle it each for itself. */
int bbv_replay(struct bbv_file *file, enum bbv_cause cause, enum bbv_replay kind);

#endif
