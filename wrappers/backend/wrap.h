/* A back end's side of each MPI call: it gives the arguments their types, and calls src/mpi. */
#ifndef BBV_WRAP_H
#define BBV_WRAP_H

#include "backend.h"

#define BBV_DECLARE(name, ...) __typeof__(MPI_##name) bbv_on_##name;
#define BBV_DECLARE_BOTH(name, ...) BBV_DECLARE(name, ) BBV_IF_MPI4(BBV_DECLARE(name##_c, ))
BBV_DATA_CALLS(BBV_DECLARE_BOTH)
BBV_END_CALLS(BBV_DECLARE)
BBV_OTHER_CALLS(BBV_DECLARE)

__typeof__(MPI_File_open) bbv_open_unseen;

/* Bracket a call that goes straight to what is behind the library. */
static inline const struct bbv_calls *bbv_descend(void)
{
    const struct bbv_calls *mpi = bbv_inside ? &bbv_pmpi : &bbv_next;
    bbv_inside = true;
    return mpi;
}

static inline int bbv_ascend(const struct bbv_calls *mpi, int code)
{
    bbv_inside = mpi == &bbv_pmpi;
    return code;
}

/* Learns how the running MPI differs from the headers. False if it is of another kind. */
bool bbv_adapt_to(void *library);

#endif
