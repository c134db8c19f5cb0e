/* The calls whose meaning depends on what has landed: sync, the size, and atomic mode. */
#include "mpi/flush.h"

#include "agent/settle.h"
#include "base/system.h"
#include "bbview.h"
#include "mpi/defer.h"
#include "mpi/replay.h"
#include "recovery/marker.h"
#include "recovery/recover.h"

int bbv_settle_alone(struct bbv_file *file, struct bbv_span span, enum bbv_cause cause, short lock)
{
    int settled = 0;
    if (file->managed)
        settled = bbv_settle(&file->ledger, file->fd, span, cause == BBV_BY_READ || lock != F_UNLCK,
                             lock);
    else if (file->identity.inode)
        settled = bbv_areas_settle(file->identity, false);
    if (settled > 0 || cause == BBV_BY_READ)
        bbv_file_note_flush(file, settled > 0 ? BBV_EVERYTHING : span, cause, settled > 0);
    if (settled < 0 && file->managed && file->ledger.file->error == -settled)
        bbv_warn_kept(&file->ledger, settled);
    return settled < 0 ? settled : 0;
}

int bbv_settle_all(struct bbv_file *file, enum bbv_cause cause)
{
    return file->managed ? bbv_replay(file, cause, BBV_REPLAY_PLAIN)
                         : bbv_settle_alone(file, BBV_EVERYTHING, cause, F_UNLCK);
}

int bbv_flush(MPI_File handle)
{
    struct bbv_visit visit = bbv_enter(handle);
    return bbv_leave(&visit,
                     visit.file ? bbv_settle_all(visit.file, BBV_BY_REQUEST) : MPI_ERR_FILE);
}

int bbv_get_counters(MPI_File handle, struct bbview_counters *counters)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    if (!file || !counters)
        return bbv_leave(&visit, file ? MPI_ERR_ARG : MPI_ERR_FILE);
    pthread_mutex_lock(&file->mutex);
    const struct bbv_tally *tally = &file->tally;
    *counters = (struct bbview_counters){tally->bytes_staged, tally->bytes_direct,
                                         tally->bytes_passed, bbv_tally_flushes(tally),
                                         file->managed ? file->ledger.file->bytes : 0};
    pthread_mutex_unlock(&file->mutex);
    return bbv_leave(&visit, MPI_SUCCESS);
}

/* MPI's own sync does not cover what the agent or a drain wrote. */
static int make_landed_durable(struct bbv_file *file)
{
    struct bbv_live *live = file->ledger.live;
    int error = atomic_exchange(&live->unflushed, false) ? bbv_flush_client(file->fd, true) : 0;
    if (error)
        live->unflushed = true;
    return error;
}

static int sync_managed(struct bbv_file *file)
{
    struct bbv_ledger *ledger = &file->ledger;
    pthread_mutex_lock(&file->mutex);
    struct {
        int64_t passed, failed, pending;
    } any = {file->passed_since_sync, ledger->file->error, bbv_ledger_holds_data(ledger)};
    file->passed_since_sync = false;
    pthread_mutex_unlock(&file->mutex);
    BBV_AGREE(&file->team, &any);
    file->suspended = false;

    bool lands = file->settings.mode == BBV_MODE_SAFE || any.failed ||
                 (bbv_file_spans_nodes(file) && !bbv_file_tracks_nodes(file));
    int error = lands ? bbv_replay(file, BBV_BY_SYNC, BBV_REPLAY_SYNC) : 0;
    if (!error && bbv_file_leads(file)) {
        if (!lands && any.pending)
            error = bbv_ledger_sync(ledger);
        else if (ledger->file->mark > BBV_MARK_IDLE)
            bbv_marker_stamp(ledger, file->fd);
        error = error ? error : make_landed_durable(file);
    }
    /* A failure to land does not excuse the writes that passed through. */
    error = bbv_first_error(error, any.passed ? bbv_defer_sync(file) : 0);
    int code = lands || any.passed ? bbv_next.File_sync(file->handle) : MPI_SUCCESS;
    error = bbv_team_error(&file->team, bbv_first_error(error, bbv_error_of_code(code)));
    return bbv_first_error(code, error);
}

int bbv_sync(MPI_File handle)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    bool staging = file && file->managed && !(file->amode & MPI_MODE_RDONLY);
    return bbv_leave(&visit, staging ? sync_managed(file) : visit.mpi->File_sync(handle));
}

int bbv_file_size(struct bbv_file *file, MPI_Offset *size)
{
    /* The staged end is read first, because data may land in between. */
    int64_t staged = file->managed ? bbv_staged_size(&file->ledger, file->fd) : 0;
    int result = file->managed ? 0 : bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_READ, F_UNLCK);
    result = result ? result : bbv_next.File_get_size(file->handle, size);
    if (!result)
        *size = bbv_max(*size, staged);
    return result;
}

int bbv_get_size(MPI_File handle, MPI_Offset *size)
{
    struct bbv_visit visit = bbv_enter(handle);
    return bbv_leave(&visit, visit.file ? bbv_file_size(visit.file, size)
                                        : visit.mpi->File_get_size(handle, size));
}

/* Recovery and reads both count on the file staying as long as they last saw it. */
static void expect_size(struct bbv_ledger *ledger, int64_t size)
{
    bbv_ledger_enter(ledger);
    ledger->file->stamp_size = bbv_min(ledger->file->stamp_size, bbv_max(size, 0));
    ledger->live->real_size = 0;
    bbv_ledger_leave(ledger);
}

/* Open MPI preallocates through the view. Its ranks each look at the size while the first is
 * already extending the file, and fall out of step if they see different ones. Bad arguments are
 * MPI's. */
static bool preallocates_itself(struct bbv_file *file, MPI_Offset size)
{
#ifdef OPEN_MPI
    struct {
        int64_t most, negated_least;
    } all = {size, -bbv_max(size, 0)};
    BBV_AGREE(&file->team, &all);
    return all.most > 0 && all.most == -all.negated_least &&
           !(file->amode & (MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL));
#else
    (void)file, (void)size;
    return false;
#endif
}

static int allocate(struct bbv_file *file, MPI_Offset size)
{
    int error = file->team.rank ? 0 : bbv_fallocate(file->fd, (struct bbv_span){0, size});
    return bbv_team_error(&file->team, error);
}

static int resize_managed(struct bbv_file *file, MPI_Offset size, bool preallocate,
                          __typeof__(MPI_File_set_size) *resize)
{
    struct bbv_ledger *ledger = &file->ledger;
    struct bbv_pending pending = bbv_ledger_pending(ledger, BBV_NOTHING);
    int64_t end = bbv_max(pending.end, pending.end_elsewhere);
    BBV_AGREE(&file->team, &end);
    /* Preallocating reads the file and writes it again. */
    int error = end && (preallocate || size < end) ? bbv_settle_all(file, BBV_BY_RESIZE) : 0;
    if (error)
        return error;
    bbv_change_begin(ledger, file->fd, preallocate ? bbv_max(size, 0) : 0);
    expect_size(ledger, size);
    bbv_team_error(&file->team, 0);
    int code = preallocate && preallocates_itself(file, size) ? allocate(file, size)
                                                              : resize(file->handle, size);
    expect_size(ledger, size);
    bbv_change_end(ledger);
    /* Nothing is missing from an empty file, whatever a lost node once held for it. */
    if (!code && !size && !preallocate && !file->team.rank && file->found_incomplete)
        bbv_marker_clear(file->fd);
    file->found_incomplete &= size || preallocate;
    file->passed_since_sync = true;
    bbv_team_error(&file->team, 0);
    return code;
}

int bbv_resize(MPI_File handle, MPI_Offset size, bool preallocate)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    __typeof__(MPI_File_set_size) *resize =
        preallocate ? visit.mpi->File_preallocate : visit.mpi->File_set_size;
    if (file && file->managed)
        return bbv_leave(&visit, resize_managed(file, size, preallocate, resize));
    int error = file ? bbv_settle_all(file, BBV_BY_RESIZE) : 0;
    return bbv_leave(&visit, bbv_first_error(resize(handle, size), error));
}

int bbv_set_atomicity(MPI_File handle, int atomic)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    int result = 0;
    if (file && file->managed) {
        int64_t any = atomic != 0;
        BBV_AGREE(&file->team, &any);
        result = any ? bbv_settle_all(file, BBV_BY_PASSED_WRITE) : 0;
        if (any && !result)
            result = bbv_defer_resolve(file, BBV_TOGETHER);
    }
    result = result ? result : visit.mpi->File_set_atomicity(handle, atomic);
    if (file && !result)
        file->atomic = atomic;
    return bbv_leave(&visit, result);
}
