/* Replay: the flush at a collective point, with all ranks merging and writing. */
#ifndef BBV_REPLAY_H
#define BBV_REPLAY_H

#include "mpi/file.h"

enum bbv_replay {
    BBV_REPLAY_PLAIN,
    BBV_REPLAY_SYNC,  /* durably */
    BBV_REPLAY_CLOSE, /* the program's handle is free to be used, view and all */
    /* Lands nothing, but moves data between the nodes' logs until each holds long extents. */
    BBV_REPLAY_INTO_LOGS,
};

/* Collective. Returns the same on every rank; after a failure all of the data is still staged. */
int bbv_replay(struct bbv_file *file, enum bbv_cause cause, enum bbv_replay kind);

/* Closes the private handle that replay may have opened. Collective. */
void bbv_replay_close(struct bbv_file *file);

#endif
