/* The way from a back end to what is behind the library. */
#ifndef BBV_CALLS_H
#define BBV_CALLS_H

#include "mpi/call_list.h"

#include <mpi.h>
#include <stdbool.h>

#if MPI_VERSION >= 4
#define BBV_IF_MPI4(...) __VA_ARGS__
#else
#define BBV_IF_MPI4(...)
#endif

/* A back end serves every version of its ABI, so it takes sessions even if its headers have none.
 * Open MPI 5 has them, but no large counts, and so still calls itself MPI 3.1. */
#if MPI_VERSION < 4 && OMPI_MAJOR_VERSION < 5
typedef struct bbv_session *MPI_Session;
int MPI_Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session);
int MPI_Session_finalize(MPI_Session *session);
#endif

/* For the same reason, the version that counts is that of the Open MPI that is running. */
#ifdef OPEN_MPI
extern int bbv_open_mpi_version;
#undef OMPI_MAJOR_VERSION
#define OMPI_MAJOR_VERSION bbv_open_mpi_version
#endif

#define BBV_CALL_FIELD(name, ...) __typeof__(MPI_##name) *name;
#define BBV_CALL_FIELDS(name, ...) BBV_CALL_FIELD(name, ) BBV_IF_MPI4(BBV_CALL_FIELD(name##_c, ))

struct bbv_calls {
    BBV_DATA_CALLS(BBV_CALL_FIELDS)
    BBV_END_CALLS(BBV_CALL_FIELD)
    BBV_OTHER_CALLS(BBV_CALL_FIELD)
};

/* The wrappers fill these in. What is done for the program goes to `bbv_next`, where a tool that
 * was loaded later sees it; questions of our own, and that tool's PMPI calls, go to `bbv_pmpi`. */
extern struct bbv_calls bbv_next, bbv_pmpi;

/* True while this thread is in the library, so that the calls that it and MPI make are not taken
 * for the program's. */
extern _Thread_local bool bbv_inside;

#endif
