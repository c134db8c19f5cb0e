#include "mpi/stage.h"

#include "agent/courier.h"
#include "base/filesystem.h"
#include "mpi/descriptors.h"
#include "mpi/group.h"
#include "mpi/position.h"
#include "mpi/settling.h"
#include "order/rules.h"
#include "recovery/lease.h"

int64_t bbv_runs_of(const struct bbv_write *write)
{
    return bbv_one_run(write) ? write->bytes > 0 : bbv_layout_runs(write->view, write->bytes);
}

static bool lands_in_time(const struct bbv_operation *op)
{
    struct bbv_ledger *ledger = op->file->own.ledger;
    const struct bbv_signals *signals = bbv_ledger_signals(ledger);
    return bbv_lands_in_time(bbv_ledger_facts(ledger).bytes + op->write.bytes,
                             signals->landed_bytes, signals->landing_time);
}

enum bbv_reason bbv_stage_obstacle(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    if (op->problem)
        return op->problem;
    if (op->access.pointer == BBV_SHARED)
        return BBV_SHARED_POINTER;
    if (file->agreed.suspended)
        return BBV_NONBLOCKING_ACROSS_NODES;
    if (file->own.unmarkable)
        return BBV_FILE_SYSTEM;
    if (file->agreed.eager && !lands_in_time(op))
        return BBV_SCHEDULER;
    struct bbv_sharing sharing = bbv_ledger_sharing(file->own.ledger);
    if (sharing.descriptors) {
        bbv_descriptors_review(file);
        sharing = bbv_ledger_sharing(file->own.ledger);
    }
    return bbv_obstacle(&sharing, file->agreed.spans_nodes);
}

enum bbv_reason bbv_stage_opinion(struct bbv_operation *op)
{
    const struct bbv_write *write = &op->write;
    bbv_file_note_posix(op->file);
    return bbv_policy_judge(&op->file->own.policy, write->span, write->bytes, bbv_runs_of(write),
                            op->began);
}

/* A write that this node's client still has would reach the file after one that another node lands.
 */
static int flush_passed_writes(struct bbv_file *file)
{
    struct bbv_signals *signals = bbv_ledger_signals(file->own.ledger);
    int64_t passed = signals->passed;
    int error = passed == signals->flushed ? 0 : bbv_flush_client(bbv_file_fd(file), false);
    if (error)
        signals->owed_error = error;
    else
        signals->flushed = passed;
    return error;
}

static enum bbv_reason make_ready(struct bbv_operation *op)
{
    struct bbv_own *own = &op->file->own;
    struct bbv_write *write = &op->write;
    if (own->log_busy)
        return BBV_THREADS;
    if (!bbv_readable(&own->probe, write->buffer, write->bytes, op->began))
        return BBV_DEVICE_MEMORY;
    if (!own->told.agent && bbv_file_attend(op->file, false))
        return BBV_NO_AGENT;
    if (op->file->agreed.spans_nodes && flush_passed_writes(op->file))
        return BBV_STAGING_ERROR;
    if (!bbv_one_run(write) && !own->view.digested) {
        own->view.digest = bbv_log_digest(&own->view.layout);
        own->view.digested = true;
    }
    write->view_digest = own->view.digest;
    write->direct = own->settings.direct_io == BBV_DIRECT_TRUE ||
                    (own->settings.direct_io == BBV_DIRECT_AUTO &&
                     bbv_layout_runs_large(write->view, write->position, write->bytes, BBV_PAGE,
                                           own->settings.direct_min));
    return write->bytes > own->settings.capacity ? BBV_CAPACITY : BBV_STAGED;
}

static enum bbv_reason reason_for(const struct bbv_file *file, int error)
{
    if (!error)
        return BBV_STAGED;
    bbv_say(BBV_DEBUG, "%s: cannot stage: %s", file->own.path, bbv_staging_problem(error));
    struct bbv_sharing sharing = bbv_ledger_sharing(file->own.ledger);
    enum bbv_reason obstacle = bbv_obstacle(&sharing, file->agreed.spans_nodes);
    return error == -EBUSY ? (obstacle ? obstacle : BBV_INDEPENDENT_ACROSS_NODES)
           : error == -ENOSPC || error == -EDQUOT ? BBV_CAPACITY
                                                  : BBV_STAGING_ERROR;
}

static struct bbv_log *log_of(struct bbv_file *file)
{
    return file->agreed.spans_nodes ? &file->own.held_log : &file->own.log;
}

enum bbv_reason bbv_stage_prepare(struct bbv_operation *op)
{
    enum bbv_reason reason = make_ready(op);
    return reason ? reason : reason_for(op->file, bbv_log_prepare(log_of(op->file), &op->write));
}

void bbv_stage_abandon(struct bbv_operation *op)
{
    bbv_log_abandon(log_of(op->file));
}

enum bbv_reason bbv_stage_commit(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    bool spans = file->agreed.spans_nodes;
    int error;
    while ((error = bbv_log_commit(log_of(file), spans ? BBV_OF_GROUP : BBV_OF_NODE, 0)) == -EAGAIN)
        if (spans || bbv_mark_open(file->own.ledger, bbv_file_fd(file), false)) {
            bbv_stage_abandon(op);
            file->own.unmarkable = true;
            return BBV_FILE_SYSTEM;
        }
    /* Without an agent the data is still safe in the log, and sync and close land it. */
    if (!error)
        bbv_file_attend(file, false);
    return reason_for(file, error);
}

enum bbv_reason bbv_stage_at_homes(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    enum bbv_reason reason = make_ready(op);
    if (reason)
        return reason;
    int error = bbv_send_home(&file->own.log, &op->write);
    bbv_file_attend(file, false);
    return reason_for(file, error);
}

int bbv_stage_finish(struct bbv_operation *op)
{
    struct bbv_own *own = &op->file->own;
    const struct bbv_write *write = &op->write;
    own->ask_credit += BBV_ASKS_A_WRITE;
    own->tally.requests_saved +=
        bbv_requests_of(&op->file->agreed.terms, write->bytes, bbv_runs_of(write));
    own->tally.bytes_staged += write->bytes;
    own->tally.bytes_direct += write->direct ? write->bytes : 0;
    if (op->access.pointer == BBV_INDIVIDUAL && write->bytes)
        bbv_position_set(op->file, (write->position + write->bytes) / own->view.etype_size);
    return bbv_operation_complete(op, write->bytes);
}
