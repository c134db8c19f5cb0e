/* The calls that start and end MPI. */
#include "wrap.h"

#define REFUSAL "MPI cannot start"

static int started(const struct bbv_calls *mpi, int code, bool world)
{
    if (bbv_ascend(mpi, code) == MPI_SUCCESS && mpi == &bbv_next)
        bbv_started(world);
    return code;
}

BBV_EXPORT int MPI_Init(int *argc, char ***argv)
{
    bbv_find_mpi();
    const struct bbv_calls *mpi = bbv_descend();
    return started(mpi, bbv_wrong_mpi(REFUSAL) ? MPI_ERR_OTHER : mpi->Init(argc, argv), true);
}
BBV_ALIAS(Init);

BBV_EXPORT int MPI_Init_thread(int *argc, char ***argv, int required, int *provided)
{
    bbv_find_mpi();
    const struct bbv_calls *mpi = bbv_descend();
    return started(mpi,
                   bbv_wrong_mpi(REFUSAL) ? MPI_ERR_OTHER
                                          : mpi->Init_thread(argc, argv, required, provided),
                   true);
}
BBV_ALIAS(Init_thread);

BBV_EXPORT int MPI_Finalize(void)
{
    bbv_find_mpi();
    return bbv_finalize();
}
BBV_ALIAS(Finalize);

#ifdef BBV_SESSIONS
BBV_EXPORT int MPI_Session_init(MPI_Info info, MPI_Errhandler errhandler, MPI_Session *session)
{
    bbv_find_mpi();
    const struct bbv_calls *mpi = bbv_descend();
    return started(
        mpi, bbv_wrong_mpi(REFUSAL) ? MPI_ERR_OTHER : mpi->Session_init(info, errhandler, session),
        false);
}
BBV_ALIAS(Session_init);

BBV_EXPORT int MPI_Session_finalize(MPI_Session *session)
{
    bbv_find_mpi();
    return bbv_session_finalize(session);
}
BBV_ALIAS(Session_finalize);
#endif
