/* Settings as MPI_Info hints, in both directions. */
#ifndef BBV_HINTS_H
#define BBV_HINTS_H

#include "base/settings.h"

#include <mpi.h>

/* Lays an open's hints over the settings. If `speaks`, warns of bad values. */
void bbv_hints_read(MPI_Info info, struct bbv_settings *settings, bool speaks);

/* What MPI reports of an open file, as words. */
struct bbv_mpi_facts {
    int64_t stripe, targets, writers; /* 0 if it does not say */
    int64_t gathers;          /* it sieves, as ROMIO does, and so makes few requests of many runs */
    int64_t locks_on_nfs;     /* around each write, as NFS needs */
    int64_t locks_others_out; /* with a Lustre group lock, which would block the agent */
};

struct bbv_mpi_facts bbv_hints_facts(MPI_File handle, MPI_Info given);

/* Hints under which MPI writes each rank's piece of a replay as it is. The caller frees them. */
MPI_Info bbv_hints_for_replay(void);

#endif
