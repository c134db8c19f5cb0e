#include "mpi/close.h"

#include "agent/peers.h"
#include "mpi/defer.h"
#include "mpi/replay.h"
#include "recovery/marker.h"
#include "recovery/recover.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static void close_log(struct bbv_file *file)
{
    struct bbv_log *log = &file->log;
    /* A log's blocks take longer to free than to hand over. */
    if (log->fd >= 0 && bbv_log_empty(log))
        bbv_agent_tell(&file->area->agent, BBV_AGENT_DISPOSE, NULL, log->fd);
    bbv_log_close(log);
}

static void leave_group(struct bbv_file *file)
{
    if (file->in_group)
        bbv_peers_leave(&file->ledger, file->member);
    file->in_group = false;
}

/* Whether this rank knows of no reason for close to wait. */
static bool may_leave_to_agent(struct bbv_file *file)
{
    const struct bbv_ledger_file *ledger = file->ledger.file;
    bool pending = bbv_ledger_holds_data(&file->ledger);
    if (file->amode & MPI_MODE_DELETE_ON_CLOSE || ledger->error)
        return false;
    /* Afterwards other nodes know of the data by the marker alone, and no handle may need more. */
    if (bbv_file_spans_nodes(file) &&
        ((pending && !ledger->has_marker) || ledger->live.holders != file->team.node_size))
        return false;
    if (bbv_linger(file->area, &file->ledger, file->settings.mode == BBV_MODE_BURST))
        return false;
    if (!bbv_file_leads(file))
        return true;
    /* Telling the agent afresh finds out whether it lives. */
    file->agent_told = 0;
    return !bbv_agent_attend(&file->area->agent, &file->ledger, file->fd, &file->agent_told);
}

static int land(struct bbv_file *file, bool closing)
{
    int error = bbv_replay(file, BBV_BY_CLOSE, closing ? BBV_REPLAY_CLOSE : BBV_REPLAY_PLAIN);
    if (error || !bbv_file_spans_nodes(file))
        return error;
    /* Left to themselves, the nodes would each read all the markers to learn that they are done. */
    int64_t in_use = file->ledger.live->holders != file->team.node_size;
    BBV_AGREE(&file->team, &in_use);
    if (!in_use && bbv_file_leads(file))
        bbv_marker_remove(&file->ledger, file->fd);
    return 0;
}

static int land_or_leave(struct bbv_file *file, bool closing)
{
    struct bbv_team *team = &file->team;
    int64_t waits = !closing || file->settings.mode == BBV_MODE_SAFE;
    if (!waits) {
        int64_t pending = bbv_ledger_holds_data(&file->ledger);
        BBV_AGREE(team, &pending);
        waits = !pending || !may_leave_to_agent(file);
        BBV_AGREE(team, &waits);
    }
    if (waits)
        return land(file, closing);

    /* Long runs need no exchange, and so no lock, which an agent may hold. */
    int64_t exchanges = bbv_file_spans_nodes(file) &&
                        !bbv_extents_long(file->tally.bytes_staged, file->runs_staged);
    BBV_AGREE(team, &exchanges);
    int error = exchanges ? bbv_replay(file, BBV_BY_CLOSE, BBV_REPLAY_INTO_LOGS) : 0;
    leave_group(file);
    if (bbv_file_leads(file))
        bbv_marker_set(&file->ledger, file->fd, BBV_MARK_CLOSED);
    return bbv_team_error(team, error);
}

static void report(struct bbv_file *file, int64_t began)
{
    struct bbv_report report = {file->path, NULL, file->team.size, file->team.nodes, file->tally};
    struct bbv_tally *tally = &report.tally;
    tally->blocked += bbv_now() - began;
    tally->messages = file->team.messages;
    if (file->managed && bbv_file_leads(file)) {
        tally->hidden = file->ledger.live->hidden - file->hidden_before;
        tally->write_backs = file->ledger.live->write_backs - file->write_backs_before;
    }
    static_assert(sizeof *tally / 8 <= BBV_TEAM_WORDS, "the tally fits one reduction");
    BBV_AGREE_AND_SUM(&file->team, tally, bytes_staged);
    if (file->team.rank)
        return;
    struct bbv_settings settings = bbv_process_settings(false);
    struct bbv_number mode = bbv_mode_text(file->settings.mode);
    report.mode = mode.text;
    bbv_report_publish(&report, settings.report, settings.level >= BBV_INFO);
}

int bbv_file_finish(struct bbv_file *file, bool closing)
{
    int64_t began = bbv_now();
    int error = 0;
    if (file->managed && !(file->amode & MPI_MODE_RDONLY)) {
        bbv_policy_close(&file->policy, began);
        /* Replay's failures are reported once, for all ranks, by the caller. */
        MPI_Errhandler handler = bbv_file_hush(file);
        if (!closing)
            bbv_defer_resolve(file, BBV_TOGETHER);
        error = bbv_team_error(&file->team, bbv_defer_close(file));
        error = bbv_first_error(land_or_leave(file, closing), error);
        bbv_file_unhush(file, handler);
        bbv_replay_close(file);
    }
    if (file->reports)
        report(file, began);
    return error;
}

static void let_go(struct bbv_file *file)
{
    if (file->managed) {
        if (file->log.ledger)
            close_log(file);
        leave_group(file);
        bool watched = file->ledger.live->agent_seen;
        bbv_detach(&file->ledger, file->fd);
        /* The agent should let go of the destination, or finish it. */
        if (watched)
            bbv_agent_tell(&file->area->agent, BBV_AGENT_WAKE, NULL, -1);
    }
    if (file->fd >= 0)
        close(file->fd);
    file->managed = false;
    file->fd = -1;
}

void bbv_file_free(struct bbv_file *file)
{
    let_go(file);
    bbv_team_leave(&file->team);
    bbv_type_put(file->view.type);
    bbv_type_put(file->named_type);
    pthread_mutex_destroy(&file->mutex);
    free(file->ballot);
    free(file->name);
    free(file->path);
    free(file);
}

int bbv_close(MPI_File *handle)
{
    struct bbv_visit visit = bbv_enter(handle ? *handle : MPI_FILE_NULL);
    int error = 0;
    if (visit.file && handle) {
        error = bbv_file_finish(visit.file, true);
        bbv_file_unregister(visit.file);
        let_go(visit.file);
        /* A rank that waited in MPI's close would spin, and hold up the file system's client. */
        bbv_team_error(&visit.file->team, 0);
        bbv_file_free(visit.file);
        visit.file = NULL;
        if (error)
            PMPI_File_call_errhandler(*handle, bbv_error_class(error));
    }
    return bbv_leave(&visit, bbv_first_error(error, visit.mpi->File_close(handle)));
}
