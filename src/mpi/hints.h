/* Settings as MPI_Info hints, in both directions. */
#ifndef BBV_HINTS_H
#define BBV_HINTS_H

#include "core/settings.h"

#include <mpi.h>

/* Lays an open's hints over the settings. If `speaks`, warns of bad values. */
void bbv_hints_read(MPI_Info info, struct bbv_settings *settings, bool speaks);

/* The stripe size that MPI reports for an open file, else `otherwise`. */
int64_t bbv_hints_stripe(MPI_File handle, int64_t otherwise);

/* Hints under which MPI writes each rank's piece of a replay as it is. The caller frees them. */
MPI_Info bbv_hints_for_replay(void);

#endif
