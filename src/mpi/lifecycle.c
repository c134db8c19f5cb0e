/* The beginning and the end of MPI. */
#include "base/handlers.h"
#include "mpi/close.h"
#include "mpi/descriptors.h"
#include "mpi/entry.h"
#include "mpi/lingering.h"
#include "mpi/pmix.h"
#include "mpi/position.h"
#include "mpi/settling.h"

#include <unistd.h>

static _Atomic int users; /* the world model and the sessions */
static int final_error;
static bool unguarded; /* the agent dies with the job, and nothing lands after that */

/* Runs inside MPI_Finalize, where collective calls still work. Callbacks run last to first, so
 * libraries such as HDF5 have closed their files by now; and MPI's own barrier is still to come,
 * so no rank gets out before all data has landed. */
static int finish_world(MPI_Comm comm, int keyval, void *value, void *extra)
{
    (void)comm, (void)keyval, (void)value, (void)extra;
    bool inside = bbv_inside;
    bbv_inside = true;
    for (struct bbv_file *file; users == 1 && (file = bbv_file_after(0));) {
        final_error = bbv_first_error(final_error, bbv_file_finish(file, false));
        bbv_position_yield(file);
        bbv_file_unregister(file);
        bbv_file_free(file);
    }
    final_error = bbv_first_error(final_error, bbv_await_lingering(true));
    bbv_types_forget();
    bbv_channels_forget();
    int rank = 0;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (!rank && !bbv_any_file_opened())
        bbv_say(BBV_INFO, "rank 0 made no MPI-IO call; only writes through MPI_File_* are staged");
    bbv_inside = inside;
    return MPI_SUCCESS;
}

void bbv_started(bool world)
{
    bbv_inside = true;
    users++;
    bbv_handlers_sift();
    int rank = 0;
    int size = 0;
    int keyval;
    if (world && !PMPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, finish_world, &keyval, NULL)) {
        PMPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
        PMPI_Comm_free_keyval(&keyval);
        PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
        PMPI_Comm_size(MPI_COMM_WORLD, &size);
    }
    struct bbv_settings settings = bbv_process_settings(!rank);
    /* A restart may look for its checkpoint through POSIX before it opens anything through MPI. */
    struct bbv_area *area;
    bool closes_early = settings.mode < BBV_MODE_SAFE;
    /* Where every millisecond of a write shows, the agent is ready before the first. */
    if (!bbv_area_get(settings.dir, closes_early, &area) && closes_early)
        bbv_agent_tell(&area->agent, BBV_AGENT_GREET);
    if (closes_early)
        bbv_watch_for(&bbv_process.closed_files);
    if (size != 1 && settings.mode != BBV_MODE_OFF && settings.consistency == BBV_CONSISTENCY_POSIX)
        bbv_watch_for(&bbv_process.has_peers);
    unguarded = settings.scheduled && !settings.guarded;
    if (unguarded)
        bbv_pmix_lend_connection();
    bbv_inside = false;
    if (bbv_process.has_peers)
        bbv_descriptors_inherit();
}

/* Lands what one process can, for files whose ranks may not all be here. */
static int finish_alone(void)
{
    int error = 0;
    for (struct bbv_file *file = bbv_file_after(0); file; file = bbv_file_after(file->agreed.id))
        error = bbv_first_error(error, bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_CLOSE, false));
    return bbv_first_error(error, bbv_await_lingering(true));
}

static int end_use(int code, int error)
{
    bbv_inside = true;
    if (--users <= 0 && !bbv_file_after(0))
        bbv_process_end();
    bbv_inside = false;
    return bbv_first_error(code, bbv_error_class(error));
}

/* A tool behind this library comes back through the PMPI name. */
static _Thread_local bool ending;

int bbv_finalize(void)
{
    if (ending)
        return bbv_pmpi.Finalize();
    ending = true;
    int code = bbv_next.Finalize();
    ending = false;
    bbv_inside = true;
    return end_use(code, bbv_first_error(final_error, finish_alone()));
}

int bbv_session_finalize(MPI_Session *session)
{
    if (ending)
        return bbv_pmpi.Session_finalize(session);
    ending = bbv_inside = true;
    int error = finish_alone();
    if (users == 1)
        bbv_types_forget();
    bbv_channels_forget();
    bbv_inside = false;
    int code = bbv_next.Session_finalize(session);
    ending = false;
    return end_use(code, error);
}

void bbv_land_before_death(void)
{
    /* MPI may abort inside a call of ours, with a lock held. */
    if (!unguarded || bbv_handlers_held())
        return;
    bbv_handlers_hold();
    bbv_areas_visit_all();
    bbv_handlers_release();
}

/* For a process that exits without MPI_Finalize. */
__attribute__((destructor)) static void land_at_exit(void)
{
    if (users > 0 && bbv_process.id == getpid())
        bbv_land_before_death();
}
