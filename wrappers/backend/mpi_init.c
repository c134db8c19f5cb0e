/* The calls that start and end MPI. */
#include "wrap.h"

static int started(const struct bbv_calls *mpi, int code, bool world)
{
    if (bbv_ascend(mpi, code) == MPI_SUCCESS && mpi == &bbv_next)
        bbv_started(world);
    return code;
}

int bbv_on_Init(int *argc, char ***argv)
{
    const struct bbv_calls *mpi = bbv_descend();
    return started(mpi, mpi->Init(argc, argv), true);
}

int bbv_on_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    const struct bbv_calls *mpi = bbv_descend();
    return started(mpi, mpi->Init_thread(argc, argv, required, provided), true);
}

int bbv_on_Finalize(void)
{
    return bbv_finalize();
}

int bbv_on_Abort(MPI_Comm comm, int errorcode)
{
    bbv_land_before_death();
    const struct bbv_calls *mpi = bbv_descend();
    return bbv_ascend(mpi, mpi->Abort(comm, errorcode));
}

int bbv_on_Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    const struct bbv_calls *mpi = bbv_descend();
    return started(mpi, mpi->Session_init(info, errhandler, session), false);
}

int bbv_on_Session_finalize(MPI_Session *session)
{
    return bbv_session_finalize(session);
}
