#include "mpi/replay.h"

#include "agent/settle.h"
#include "base/handlers.h"
#include "mpi/hints.h"
#include "mpi/settling.h"
#include "recovery/drain.h"
#include "store/pending.h"

#include <fcntl.h>

static int64_t write_through_mpi(void *context, struct bbv_span extent, const char *data,
                                 bool together)
{
    struct bbv_file *file = context;
    int bytes = (int)(extent.hi - extent.lo);
    MPI_Status status;
    int written = 0;
    if ((together ? bbv_next.File_write_at_all : bbv_next.File_write_at)(
            file->handle, extent.lo, data, bytes, MPI_BYTE, &status) ||
        PMPI_Get_count(&status, MPI_BYTE, &written) || written != bytes)
        return 0;
#ifdef OPEN_MPI
    /* A site can force an aggregator, which would hide a write that a full file system cut short.
     * Then the piece's last byte has no room either. */
    if (together && file->team.size > 1 && bytes)
        return bytes - 1;
#endif
    return bytes;
}

/* Setting a view resets the file pointers, so the handle serves only when it is being closed. */
static bool borrow_handle(struct bbv_file *file, enum bbv_replay kind)
{
    if (kind != BBV_REPLAY_CLOSE || !file->agreed.mpi_lands ||
        file->agreed.amode & MPI_MODE_SEQUENTIAL || bbv_team_error(&file->team, -file->own.twins))
        return false;
    MPI_Info hints = bbv_hints_for_replay();
    int code = bbv_next.File_set_view(file->handle, 0, MPI_BYTE, MPI_BYTE, "native", hints);
    if (hints != MPI_INFO_NULL)
        PMPI_Info_free(&hints);
    return !bbv_team_error(&file->team, bbv_error_of_code(code));
}

/* Never waits with a lock held, so groups that share nodes cannot hold each other up. */
static int lock_all_nodes(struct bbv_file *file)
{
    struct bbv_ledger *ledger = file->own.ledger;
    int64_t began = bbv_now();
    for (int64_t pause = 50 * BBV_MICROSECOND;; pause = bbv_min(2 * pause, BBV_MILLISECOND)) {
        int own = bbv_file_leads(file)
                      ? bbv_ledger_lock(ledger, BBV_LOCK_WRITER, F_WRLCK, !file->agreed.spans_nodes)
                      : 1;
        /* An agent that gave way must not start again before the other nodes are ready. */
        file->own.area->staging.usage->last_append = bbv_now();
        struct {
            int64_t busy, error;
        } any = {own == -EAGAIN, own < 0 && own != -EAGAIN ? -own : 0};
        int error = BBV_AGREE(&file->team, &any);
        if (!error && !any.busy && !any.error)
            return 0;
        if (!own)
            bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
        if (error || any.error)
            return bbv_first_error(error, (int)-any.error);
        if (own == -EAGAIN)
            bbv_ledger_end_stopped_agent(ledger, began);
        bbv_sleep(pause);
    }
}

static void share_lease(struct bbv_file *file)
{
    struct bbv_ledger *ledger = file->own.ledger;
    int64_t began = bbv_now();
    int64_t lasts = file->team.rank ? 0
                                    : bbv_lease_for_group(ledger, bbv_file_fd(file),
                                                          file->own.settings.buffer_size);
    if (!BBV_AGREE(&file->team, &lasts) && lasts && bbv_file_leads(file))
        bbv_lease_share(ledger, began + lasts);
}

/* No node cuts before all are locked, since a forward would bring bytes in behind the cut. Returns
 * 1 if there was anything to land. */
static int replay_locked(struct bbv_file *file, enum bbv_replay kind)
{
    struct bbv_ledger *ledger = file->own.ledger;
    bool leads = bbv_file_leads(file);
    int64_t any = leads && bbv_ledger_cut(ledger, BBV_CUT_ALL);
    int error = BBV_AGREE(&file->team, &any);
    if (error || !any)
        return error || !leads ? error : bbv_ledger_finish_cut(ledger, BBV_CUT_ALL, 0);
    if (file->agreed.member)
        share_lease(file);
    struct bbv_crew crew = bbv_team_crew(&file->team, file->agreed.writers);
    struct bbv_landing landing = {
        .outlet = {.fd = bbv_file_fd(file),
                   .disposable = kind == BBV_REPLAY_CLOSE,
                   .mpi = borrow_handle(file, kind) ? write_through_mpi : NULL,
                   .mpi_context = file},
        .crew = &crew,
        .durably = kind == BBV_REPLAY_SYNC,
        .reported = true};
    error = bbv_land_leased(ledger, landing, BBV_VOUCHED);
    if (error && leads && bbv_ledger_facts(ledger).error == error && bbv_ledger_holds_data(ledger))
        bbv_warn_kept(ledger, error);
    return error ? error : 1;
}

static int replay_pending(struct bbv_file *file, enum bbv_replay kind, bool *landed)
{
    int result = lock_all_nodes(file);
    if (result)
        return result;
    result = replay_locked(file, kind);
    *landed = result;
    /* The other ranks of the node read the logs until they have come this far. */
    result = bbv_team_error(&file->team, (int)bbv_min(result, 0));
    if (bbv_file_leads(file))
        bbv_ledger_unlock(file->own.ledger, BBV_LOCK_WRITER);
    if (kind != BBV_REPLAY_CLOSE)
        bbv_ledger_release(file->own.ledger, file->team.lane, file->team.node_size);
    return result;
}

int bbv_replay(struct bbv_file *file, enum bbv_cause cause, enum bbv_replay kind)
{
    struct bbv_ledger *ledger = file->own.ledger;
    bool member = file->agreed.member;
    if (!file->agreed.managed)
        return bbv_settle_alone(file, BBV_EVERYTHING, cause, false);
    /* A handle that only reads takes no part in landing, beyond what each rank can do alone. */
    if (!bbv_file_writes(file))
        return bbv_team_error(&file->team, bbv_settle_alone(file, BBV_EVERYTHING, cause, false));
    if (kind == BBV_REPLAY_STOP)
        bbv_group_stop(ledger);
    struct bbv_sharing before = bbv_ledger_sharing(ledger);
    /* The ledger's group may be another, whose nodes this replay does not cover. */
    bool recalls = !member && before.members && cause != BBV_BY_CLOSE && cause != BBV_BY_SYNC;
    struct {
        int64_t error, pending;
    } any = {recalls ? -bbv_settle_alone(file, BBV_EVERYTHING, cause, false) : 0, false};
    /* Once all have come, this node's ledger shows all that was sent to it or by it. */
    any.pending = member ? bbv_ledger_any_pending(ledger) : bbv_ledger_holds_data(ledger);
    int error = BBV_AGREE(&file->team, &any);
    error = bbv_first_error(error, (int)-any.error);
    bool landed = false;
    if (!error && any.pending) {
        before = bbv_ledger_sharing(ledger);
        /* A handler would wait for its node's lock, which is kept until this rank has done its
         * part. */
        bbv_handlers_hold();
        error = bbv_team_error(&file->team, 0);
        error = error ? error : replay_pending(file, kind, &landed);
        bbv_handlers_release();
    }
    bbv_file_note_flush(file, cause == BBV_BY_CLOSE ? BBV_NOTHING : BBV_EVERYTHING, cause, landed);
    if (!error && member && bbv_file_leads(file))
        bbv_group_note(ledger, kind == BBV_REPLAY_STOP ? BBV_ALL_STOPPED : BBV_ALL_LANDED, &before);
    if (member && bbv_file_leads(file))
        bbv_refresh_cache(ledger, bbv_file_fd(file));
    /* No rank goes on before its node's ledger and cache are up to date. */
    return member && (any.pending || kind == BBV_REPLAY_STOP) ? bbv_team_error(&file->team, error)
                                                              : error;
}
