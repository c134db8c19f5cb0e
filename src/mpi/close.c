#include "mpi/close.h"

#include "base/handlers.h"
#include "mpi/claim.h"
#include "mpi/group.h"
#include "mpi/lingering.h"
#include "mpi/replay.h"
#include "mpi/sync.h"
#include "mpi/view.h"
#include "recovery/attach.h"
#include "recovery/lease.h"
#include "store/pending.h"
#include "store/stamp.h"

#include <stdlib.h>

/* Whether this rank knows of no reason for close to wait. */
static bool may_leave_to_agent(struct bbv_file *file)
{
    struct bbv_own *own = &file->own;
    struct bbv_facts facts = bbv_ledger_facts(own->ledger);
    if (file->agreed.amode & MPI_MODE_DELETE_ON_CLOSE || facts.error ||
        bbv_ledger_signals(own->ledger)->unleased || !bbv_ledger_named(own->ledger))
        return false;
    /* Afterwards other nodes know of the data by the marker alone, and no handle may need more. */
    if (file->agreed.spans_nodes &&
        (!file->agreed.member || facts.holders != file->team.node_size ||
         !bbv_ledger_sharing(own->ledger).introduced))
        return false;
    return !bbv_linger(own->area, own->ledger,
                       file->agreed.mode == BBV_MODE_BURST || own->settings.fleeting) &&
           (!(bbv_file_leads(file) || own->told.agent) || !bbv_file_attend(file, true));
}

static bool leave_to_agents(struct bbv_file *file)
{
    struct {
        int64_t pending, waits;
    } any = {bbv_ledger_any_pending(file->own.ledger), false};
    if (BBV_AGREE(&file->team, &any) || !any.pending)
        return false;
    any.waits = !may_leave_to_agent(file);
    if (BBV_AGREE(&file->team, &any) || any.waits)
        return false;
    /* A handle within a node does not speak for a group that still has the file open. */
    if (bbv_file_leads(file) &&
        (file->agreed.member || !bbv_ledger_sharing(file->own.ledger).members))
        bbv_mark_as(file->own.ledger, bbv_file_fd(file), BBV_MARK_CLOSED, !file->team.node);
    return true;
}

/* Left to themselves, the nodes would each tell the marker that they are done. */
static void dissolve_group(struct bbv_file *file, bool landed)
{
    struct bbv_ledger *ledger = file->own.ledger;
    struct bbv_sharing sharing = bbv_ledger_sharing(ledger);
    int64_t in_use =
        sharing.members != file->team.node_size || (!landed && bbv_ledger_any_pending(ledger));
    if (BBV_AGREE(&file->team, &in_use) || in_use || !bbv_file_leads(file))
        return;
    sharing = bbv_ledger_sharing(ledger);
    bbv_group_note(ledger, BBV_ALL_STOPPED, &sharing);
    if (bbv_ledger_stamp(ledger).nodes)
        bbv_unmark(ledger, bbv_file_fd(file), !file->team.node);
}

static int land_or_leave(struct bbv_file *file, bool closing)
{
    bool left = closing && file->agreed.mode < BBV_MODE_SAFE && leave_to_agents(file);
    int error =
        left ? 0 : bbv_replay(file, BBV_BY_CLOSE, closing ? BBV_REPLAY_CLOSE : BBV_REPLAY_PLAIN);
    if (!error && file->agreed.claims)
        bbv_claim_sign(file);
    if (!left && !error && file->agreed.member)
        dissolve_group(file, true);
    return bbv_team_error(&file->team, bbv_first_error(error, bbv_take_owed_error(file)));
}

static void report(struct bbv_file *file, int64_t began)
{
    struct bbv_own *own = &file->own;
    bbv_file_note_posix(file);
    struct bbv_report report = {own->path, NULL, file->team.size, file->team.nodes, own->tally};
    struct bbv_tally *tally = &report.tally;
    tally->blocked += bbv_now() - began;
    tally->messages = file->team.messages;
    if (file->agreed.managed && bbv_file_leads(file)) {
        tally->hidden = bbv_ledger_signals(own->ledger)->hidden - own->hidden_before;
        tally->write_backs = bbv_ledger_signals(own->ledger)->write_backs - own->write_backs_before;
    }
    static_assert(sizeof *tally / 8 <= BBV_TEAM_WORDS, "the tally fits one reduction");
    BBV_AGREE_AND_SUM(&file->team, tally, bytes_staged);
    if (file->team.rank)
        return;
    struct bbv_number mode = bbv_mode_text(file->agreed.mode);
    report.mode = mode.text;
    bbv_report_publish(&report, own->settings.report, own->settings.level >= BBV_INFO);
}

/* Whoever comes to the file from now on may have to wait until this node's ranks have left, because
 * other nodes no longer answer or it is yet to be signed. A handler of theirs would wait for
 * itself. */
static void begin_to_leave(struct bbv_file *file)
{
    bbv_team_error(&file->team, 0);
    bbv_handlers_hold();
    bbv_ledger_signals(file->own.ledger)->closers++;
    file->own.closes = true;
}

int bbv_file_finish(struct bbv_file *file, bool closing)
{
    int64_t began = bbv_now();
    if (file->agreed.member || (file->agreed.claims && bbv_file_writes(file)))
        begin_to_leave(file);
    int error = 0;
    if (file->agreed.managed && bbv_file_writes(file)) {
        bbv_policy_close(&file->own.policy, began);
        /* Replay's failures are reported once, for all ranks, by the caller. */
        MPI_Errhandler handler = bbv_file_hush(file);
        error = land_or_leave(file, closing);
        bbv_file_unhush(file, handler);
    } else if (file->agreed.member) {
        dissolve_group(file, false);
    }
    if (file->agreed.reports)
        report(file, began);
    return error;
}

static void let_go(struct bbv_file *file)
{
    struct bbv_own *own = &file->own;
    if (own->has_port)
        bbv_agent_leave_port(&own->area->agent);
    if (own->log.ledger) {
        bbv_log_close(&own->log);
        bbv_log_close(&own->held_log);
    }
    if (own->in_group)
        bbv_group_leave(own->ledger, file->agreed.member);
    if (own->ledger) {
        bbv_ledger_signals(own->ledger)->closers -= own->closes;
        bool watched = bbv_ledger_signals(own->ledger)->agent_seen;
        bbv_detach(own->ledger, bbv_file_fd(file));
        /* The agent should let go of the destination, or finish it. */
        if (watched)
            bbv_agent_tell(&own->area->agent, BBV_AGENT_WAKE);
    }
    bbv_kept_close(&own->kept);
    if (own->closes)
        bbv_handlers_release();
    own->log.ledger = own->ledger = NULL;
    own->has_port = own->in_group = own->closes = false;
}

void bbv_file_free(struct bbv_file *file)
{
    let_go(file);
    bbv_team_leave(&file->team);
    bbv_view_release(&file->own.view);
    bbv_type_put(file->own.named_type);
    pthread_mutex_destroy(&file->own.mutex);
    free(file->own.name);
    free(file->own.path);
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
        error = bbv_team_error(&visit.file->team, error);
        bbv_file_free(visit.file);
        visit.file = NULL;
        if (error)
            PMPI_File_call_errhandler(*handle, bbv_error_class(error));
    }
    return bbv_leave(&visit, bbv_first_error(error, visit.mpi->File_close(handle)));
}
