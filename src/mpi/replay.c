#include "mpi/replay.h"

#include "agent/peers.h"
#include "agent/settle.h"
#include "base/system.h"
#include "mpi/destination.h"
#include "mpi/exchange.h"
#include "mpi/hints.h"
#include "mpi/write.h"
#include "recovery/marker.h"
#include "recovery/recover.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Each private handle costs MPI a communicator and descriptors. */
#define MOST_PRIVATE_HANDLES 32

static _Atomic int private_handles;

struct replay {
    struct bbv_file *file;
    enum bbv_replay kind;
    MPI_File handle; /* to write through; without one, the descriptor serves */
    int fd;
    struct bbv_merge merge;
    struct bbv_window window;
    struct bbv_exchange exchange;
    struct bbv_tiling tiling;
    bool exchanges;
    int64_t writers, place; /* the windows in a round, and which is this rank's, or -1 */
};

static bool still_has_its_name(const struct bbv_file *file)
{
    const char *bare = bbv_unprefixed(file->name);
    struct stat status;
    return (!stat(file->name, &status) || (bare && !stat(bare, &status))) &&
           status.st_dev == file->identity.device && status.st_ino == file->identity.inode;
}

static void open_private_handle(struct bbv_file *file)
{
    file->replay_handle_tried = true;
    MPI_Errhandler handler;
    PMPI_File_get_errhandler(MPI_FILE_NULL, &handler);
    /* A failed open would go to the program's default handler, and a successful one can reset the
     * shared pointer of the program's handle in Open MPI. */
    MPI_Comm comm = bbv_team_comm(&file->team);
    bool risky = file->shared_pointer_moved || file->twins || comm == MPI_COMM_NULL ||
                 handler != MPI_ERRORS_RETURN || private_handles >= MOST_PRIVATE_HANDLES ||
                 !still_has_its_name(file);
    PMPI_Errhandler_free(&handler);
    if (bbv_team_error(&file->team, -risky))
        return;
    MPI_Info hints = bbv_hints_for_replay();
    if (bbv_next.File_open(comm, file->name, MPI_MODE_WRONLY, hints, &file->replay_handle))
        file->replay_handle = MPI_FILE_NULL;
    else
        private_handles++;
    PMPI_Info_free(&hints);
}

void bbv_replay_close(struct bbv_file *file)
{
    if (file->replay_handle == MPI_FILE_NULL)
        return;
    bbv_next.File_close(&file->replay_handle);
    private_handles--;
}

static MPI_File choose_handle(struct bbv_file *file, enum bbv_replay kind)
{
    if (kind == BBV_REPLAY_SYNC && !file->replay_handle_tried)
        open_private_handle(file);
    if (kind != BBV_REPLAY_CLOSE || file->amode & (MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL) ||
        bbv_team_error(&file->team, -file->twins))
        return file->replay_handle;
    MPI_Info hints = bbv_hints_for_replay();
    int code = bbv_next.File_set_view(file->handle, 0, MPI_BYTE, MPI_BYTE, "native", hints);
    PMPI_Info_free(&hints);
    return bbv_team_error(&file->team, bbv_error_of_code(code)) ? MPI_FILE_NULL : file->handle;
}

/* Never waits with a lock held, so groups that share nodes cannot hold each other up. */
static int lock_all_nodes(struct bbv_file *file)
{
    for (int64_t pause = 50 * BBV_MICROSECOND;; pause = bbv_min(2 * pause, BBV_MILLISECOND)) {
        bool waits = !bbv_file_spans_nodes(file);
        int own = bbv_file_leads(file) ? bbv_take_writer_lock(&file->ledger, F_WRLCK, waits) : 1;
        if (!own) {
            bbv_ledger_cut(&file->ledger);
            /* An agent that gave way must not start again before the other nodes are ready. */
            file->ledger.staging->usage->last_append = bbv_now();
        }
        struct {
            int64_t busy, error;
        } any = {own == -EAGAIN, own < 0 && own != -EAGAIN ? -own : 0};
        BBV_AGREE(&file->team, &any);
        if (!any.busy && !any.error)
            return 0;
        if (!own)
            bbv_ledger_unlock(&file->ledger, BBV_LOCK_WRITER);
        if (any.error)
            return (int)-any.error;
        bbv_sleep(pause);
    }
}

/* Opens the nodes' merges and finds out whether they must exchange. Gives the span to be tiled. */
static int survey(struct replay *replay, bool check_data, struct bbv_span *span)
{
    struct bbv_file *file = replay->file;
    struct bbv_team *team = &file->team;
    struct bbv_merge *merge = &replay->merge;
    bbv_merge_close(merge);
    int error = bbv_merge_open(
        merge, &file->ledger,
        (struct bbv_merge_options){team->lane, check_data ? team->node_size : 0, false});
    if (error == -EBADMSG)
        bbv_ledger_fail(&file->ledger, error, merge->problem);
    struct {
        int64_t error, negated_lo, hi, short_extents;
    } all = {-error, bbv_span_empty(merge->span) ? -BBV_LIMIT : -merge->span.lo, merge->span.hi,
             !bbv_extents_long(merge->bytes, merge->extents)};
    BBV_AGREE(team, &all);
    replay->exchanges = bbv_file_spans_nodes(file) && all.short_extents;
    *span = replay->exchanges ? (struct bbv_span){-all.negated_lo, all.hi} : merge->span;
    return (int)-all.error;
}

/* Decides who writes which windows. Returns 1 if there is nothing to do. */
static int plan(struct replay *replay)
{
    struct bbv_file *file = replay->file;
    struct bbv_team *team = &file->team;
    struct bbv_span span;
    bool into_logs = replay->kind == BBV_REPLAY_INTO_LOGS;
    int error = into_logs ? survey(replay, false, &span) : 0;
    if (!error && into_logs && !replay->exchanges)
        return 1;
    if (error || (error = survey(replay, true, &span)))
        return error;
    replay->writers = team->node_size;
    replay->place = team->lane;
    if (replay->exchanges) {
        replay->writers = (int64_t)team->lanes * team->nodes;
        replay->place = team->lane < team->lanes ? team->lane * team->nodes + team->node : -1;
    }
    replay->tiling = bbv_tile(span, replay->writers, file->stripe, file->settings.buffer_size);
    if (replay->place >= 0)
        error = bbv_window_create(&replay->window, replay->tiling.size);
    if (replay->place >= 0 && replay->exchanges && !error)
        error = bbv_exchange_create(&replay->exchange, team, &replay->window);
    return bbv_team_error(team, error);
}

/* A site can force an aggregator on Open MPI, which would hide a write that a full file system cut
 * short. Then the piece's last byte has no room either. */
static int confirm_end(const struct bbv_file *file, struct bbv_span extent, const char *data)
{
#ifdef OPEN_MPI
    if (file->team.size > 1 && !bbv_span_empty(extent))
        return bbv_land_write(file->fd, data + (extent.hi - extent.lo - 1),
                              (struct bbv_span){extent.hi - 1, extent.hi});
#endif
    (void)file, (void)extent, (void)data;
    return 0;
}

static int write_extent(struct replay *replay, struct bbv_span extent, bool together)
{
    struct bbv_file *file = replay->file;
    int bytes = (int)(extent.hi - extent.lo);
    const char *data = bytes ? bbv_window_data(&replay->window, extent.lo) : "";
    if (replay->kind == BBV_REPLAY_INTO_LOGS && !bbv_stage_bytes(file, extent, data))
        return 0;
    if (bytes)
        bbv_change_renew(&file->ledger, file->fd, bytes);
    if (replay->handle != MPI_FILE_NULL) {
        MPI_Status status;
        int written = 0;
        if (!(together ? bbv_next.File_write_at_all : bbv_next.File_write_at)(
                replay->handle, extent.lo, data, bytes, MPI_BYTE, &status) &&
            !PMPI_Get_count(&status, MPI_BYTE, &written) && written == bytes)
            return together ? confirm_end(file, extent, data) : 0;
    }
    /* After a failure in MPI this finds the cause, which MPI does not always tell. */
    return bbv_land_write(replay->fd, data, extent);
}

static struct bbv_span longest_extent(const struct bbv_window *window)
{
    struct bbv_span longest = BBV_NOTHING;
    for (struct bbv_span extent = bbv_window_extent(window, window->span.lo);
         !bbv_span_empty(extent); extent = bbv_window_extent(window, extent.hi))
        if (extent.hi - extent.lo > longest.hi - longest.lo)
            longest = extent;
    return longest;
}

/* MPI may fill the gaps between the pieces of a collective write, so only abutting ones go so. */
static bool pieces_abut(struct replay *replay, struct bbv_span piece)
{
    if (replay->handle == MPI_FILE_NULL ||
        (bbv_file_spans_nodes(replay->file) && !replay->exchanges))
        return false;
    struct {
        int64_t negated_lo, hi, bytes;
    } all = {bbv_span_empty(piece) ? -BBV_LIMIT : -piece.lo, piece.hi, piece.hi - piece.lo};
    BBV_AGREE_AND_SUM(&replay->file->team, &all, bytes);
    return all.bytes == all.hi + all.negated_lo;
}

static int play_round(struct replay *replay, int64_t at)
{
    struct bbv_window *window = &replay->window;
    bool takes_part = replay->place >= 0 && at < BBV_LIMIT;
    struct bbv_span piece = BBV_NOTHING;
    if (takes_part) {
        at += replay->place * replay->tiling.size;
        bbv_window_move(window, (struct bbv_span){at, at + replay->tiling.size});
        bbv_merge_visit(&replay->merge, window->span, bbv_window_paint, window);
        if (replay->exchanges)
            bbv_exchange_round(&replay->exchange, &replay->merge);
        piece = longest_extent(window);
    }
    bool together = pieces_abut(replay, piece);
    int error = together ? write_extent(replay, piece, true) : 0;
    if (!takes_part)
        return error;
    for (struct bbv_span extent = bbv_window_extent(window, at); !error && !bbv_span_empty(extent);
         extent = bbv_window_extent(window, extent.hi))
        if (!together || extent.lo != piece.lo)
            error = write_extent(replay, extent, false);
    return error;
}

static int play(struct replay *replay)
{
    for (int64_t from = 0, error = 0;;) {
        int64_t at = from < BBV_LIMIT ? bbv_merge_next(&replay->merge, from, replay->tiling.unit)
                                      : BBV_LIMIT;
        struct {
            int64_t error, negated_at;
        } all = {-error, -at};
        BBV_AGREE(&replay->file->team, &all);
        if (all.error || all.negated_at == -BBV_LIMIT)
            return (int)-all.error;
        at = replay->exchanges ? -all.negated_at : at;
        error = play_round(replay, at);
        from = at + replay->writers * replay->tiling.size;
    }
}

/* No node lets go of its records until every node that wrote for it has made sure of them. */
static int conclude(struct replay *replay, int error)
{
    struct bbv_file *file = replay->file;
    struct bbv_ledger *ledger = &file->ledger;
    bool leads = bbv_file_leads(file);
    int64_t durably = replay->kind == BBV_REPLAY_SYNC || ledger->file->durable;
    if (replay->exchanges && !error) {
        BBV_AGREE(&file->team, &durably);
        if (leads && durably && replay->kind == BBV_REPLAY_INTO_LOGS)
            error = bbv_ledger_sync(ledger);
        if (leads && !error)
            error = bbv_flush_client(file->fd, durably);
        error = bbv_team_error(&file->team, error);
    }
    if (leads) {
        /* Damage is described by the rank that found it, and is no fault of the other nodes. */
        if (error != -EBADMSG)
            error = bbv_land_finish(ledger, file->fd, durably, error, NULL);
        if (error && ledger->file->error == -error && bbv_ledger_holds_data(ledger))
            bbv_warn_kept(ledger, error);
    }
    return error;
}

static int replay_locked(struct bbv_file *file, enum bbv_replay kind)
{
    struct replay replay = {.file = file, .kind = kind, .handle = MPI_FILE_NULL, .fd = file->fd};
    int error = plan(&replay);
    if (error <= 0) {
        bool changes = kind != BBV_REPLAY_INTO_LOGS;
        if (changes)
            bbv_change_begin(&file->ledger, file->fd, 0);
        if (!error && changes)
            replay.handle = choose_handle(file, kind);
        /* The descriptor is a duplicate of the one behind the program's handle. */
        if (!error && changes && (replay.handle == MPI_FILE_NULL || kind == BBV_REPLAY_CLOSE))
            replay.fd = bbv_land_descriptor(file->fd, replay.merge.bytes * file->team.nodes,
                                            kind == BBV_REPLAY_CLOSE);
        error = error ? error : play(&replay);
        int closed = replay.fd != file->fd && close(replay.fd) ? bbv_errno() : 0;
        error = conclude(&replay, bbv_team_error(&file->team, bbv_first_error(error, closed)));
        if (changes)
            bbv_change_end(&file->ledger);
    }
    bbv_exchange_destroy(&replay.exchange);
    bbv_window_destroy(&replay.window);
    bbv_merge_close(&replay.merge);
    return error < 0 ? error : 0;
}

/* A handle that only reads takes no part in landing, beyond what each rank can do alone. */
static int settle_for_readers(struct bbv_file *file)
{
    int settled = bbv_settle(&file->ledger, file->fd, BBV_EVERYTHING, false, F_UNLCK);
    return bbv_team_error(&file->team, settled < 0 ? settled : 0);
}

int bbv_replay(struct bbv_file *file, enum bbv_cause cause, enum bbv_replay kind)
{
    struct bbv_ledger *ledger = &file->ledger;
    int64_t news = ledger->live->peer_news;
    /* The ledger's peers may be another group's, whose nodes this replay does not cover. */
    bool own_peers = bbv_file_spans_nodes(file) && file->member;
    int error = 0;
    if (!own_peers && cause != BBV_BY_CLOSE && cause != BBV_BY_SYNC &&
        bbv_ledger_pending(ledger, BBV_NOTHING).end_elsewhere)
        error = bbv_peers_recall(ledger, BBV_EVERYTHING);
    struct {
        int64_t pending, error;
    } any = {bbv_ledger_holds_data(ledger), -error};
    BBV_AGREE(&file->team, &any);
    error = (int)-any.error;
    if (kind != BBV_REPLAY_INTO_LOGS && cause != BBV_BY_CLOSE)
        bbv_file_note_flush(file, BBV_EVERYTHING, cause, false);

    if (!error && any.pending && file->amode & MPI_MODE_RDONLY) {
        error = settle_for_readers(file);
    } else if (!error && any.pending && !(error = lock_all_nodes(file))) {
        error = replay_locked(file, kind);
        if (bbv_file_leads(file))
            bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
        error = bbv_team_error(&file->team, error);
        for (int64_t i = file->team.lane; cause != BBV_BY_CLOSE && i < ledger->file->slot_count;
             i += file->team.node_size)
            bbv_ledger_release(ledger, i);
    }
    bbv_file_note_flush(file, BBV_NOTHING, cause, any.pending && kind != BBV_REPLAY_INTO_LOGS);
    if (!error && own_peers)
        bbv_peers_forget(ledger, news);
    return error;
}
