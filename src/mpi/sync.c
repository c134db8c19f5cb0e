/* The calls that land on request: sync, atomic mode, and the library's own. */
#include "mpi/sync.h"

#include "base/filesystem.h"
#include "bbview.h"
#include "mpi/descriptors.h"
#include "mpi/group.h"
#include "mpi/replay.h"
#include "recovery/lease.h"
#include "recovery/marker.h"
#include "store/pending.h"
#include "store/stamp.h"

int bbv_flush(MPI_File handle)
{
    struct bbv_visit visit = bbv_enter(handle);
    return bbv_leave(&visit, visit.file ? bbv_replay(visit.file, BBV_BY_REQUEST, BBV_REPLAY_PLAIN)
                                        : MPI_ERR_FILE);
}

int bbv_get_counters(MPI_File handle, struct bbview_counters *counters)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    if (!file || !counters)
        return bbv_leave(&visit, file ? MPI_ERR_ARG : MPI_ERR_FILE);
    pthread_mutex_lock(&file->own.mutex);
    bbv_file_note_posix(file);
    const struct bbv_tally *tally = &file->own.tally;
    *counters = (struct bbview_counters){
        tally->bytes_staged, tally->bytes_direct, tally->bytes_passed, bbv_tally_flushes(tally),
        file->agreed.managed ? bbv_ledger_facts(file->own.ledger).bytes : 0};
    pthread_mutex_unlock(&file->own.mutex);
    return bbv_leave(&visit, MPI_SUCCESS);
}

/* MPI's own sync does not cover what has landed. */
static int make_landed_durable(struct bbv_file *file)
{
    struct bbv_signals *signals = bbv_ledger_signals(file->own.ledger);
    int error =
        atomic_exchange(&signals->unflushed, false) ? bbv_flush_client(bbv_file_fd(file), true) : 0;
    if (error)
        signals->unflushed = true;
    return error;
}

/* A forward that began before the promise has reached its home by the second round. */
static int sync_logs(struct bbv_file *file, bool forwards)
{
    int error = bbv_file_leads(file) ? bbv_ledger_sync(file->own.ledger) : 0;
    if (!forwards || (error = bbv_team_error(&file->team, error)))
        return error;
    return bbv_file_leads(file) ? bbv_ledger_sync(file->own.ledger) : 0;
}

/* A job that came after the last sync may have taken the marker off, and the group must make it
 * anew. */
static void check_marker(struct bbv_file *file)
{
    struct bbv_marker marker;
    if (!file->team.rank && file->agreed.member && !bbv_group_at_rest(file) &&
        bbv_marker_read(bbv_file_fd(file), bbv_marker_id(file->own.ledger), &marker) == -ENODATA)
        bbv_group_stop(file->own.ledger);
}

static int sync_managed(struct bbv_file *file)
{
    struct bbv_ledger *ledger = file->own.ledger;
    struct bbv_agreed *agreed = &file->agreed;
    pthread_mutex_lock(&file->own.mutex);
    bbv_descriptors_review(file);
    check_marker(file);
    struct {
        int64_t passed, failed, pending, holding, at_rest;
    } any = {file->own.passed_since_sync,
             bbv_ledger_facts(ledger).error != 0 || !bbv_ledger_named(ledger),
             bbv_ledger_any_pending(ledger), bbv_ledger_sharing(ledger).holding,
             bbv_group_at_rest(file)};
    file->own.passed_since_sync = false;
    pthread_mutex_unlock(&file->own.mutex);
    BBV_AGREE(&file->team, &any);
    agreed->suspended = false;

    bool lands = agreed->mode == BBV_MODE_SAFE || agreed->trusts || any.failed;
    int error = lands         ? bbv_replay(file, BBV_BY_SYNC, BBV_REPLAY_SYNC)
                : any.pending ? sync_logs(file, any.holding)
                              : 0;
    if (!error && bbv_file_leads(file)) {
        /* Strangers may read the file now. A group's marker stays until it closes. */
        if (lands && bbv_ledger_mark(ledger) > BBV_MARK_IDLE && !bbv_ledger_stamp(ledger).nodes)
            bbv_stamp(ledger, bbv_file_fd(file), true);
        error = make_landed_durable(file);
    }
    /* A failure to land does not excuse the writes that passed through. */
    int code = any.passed ? bbv_next.File_sync(file->handle) : MPI_SUCCESS;
    error =
        bbv_first_error(error, bbv_first_error(bbv_take_owed_error(file), bbv_error_of_code(code)));
    error = bbv_team_error(&file->team, error);
    if (!error && any.at_rest && agreed->homes_serve && !agreed->never && !agreed->atomic)
        bbv_group_activate(file);
    return bbv_first_error(code, error);
}

int bbv_sync(MPI_File handle)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    bool staging = file && file->agreed.managed && bbv_file_writes(file);
    return bbv_leave(&visit, staging ? sync_managed(file) : visit.mpi->File_sync(handle));
}

int bbv_set_atomicity(MPI_File handle, int atomic)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    int result = 0;
    if (file && file->agreed.managed) {
        int64_t any = atomic != 0;
        BBV_AGREE(&file->team, &any);
        result = any ? bbv_replay(file, BBV_BY_PASSED_WRITE, BBV_REPLAY_PLAIN) : 0;
    }
    result = result ? result : visit.mpi->File_set_atomicity(handle, atomic);
    if (file && !result)
        file->agreed.atomic = atomic;
    return bbv_leave(&visit, result);
}
