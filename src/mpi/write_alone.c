#include "agent/settle.h"
#include "mpi/group.h"
#include "mpi/pass.h"
#include "mpi/settling.h"
#include "mpi/stage.h"
#include "mpi/write.h"

static enum bbv_reason obstacle(struct bbv_operation *op)
{
    const struct bbv_file *file = op->file;
    enum bbv_reason reason = bbv_stage_obstacle(op);
    if (reason || !file->agreed.spans_nodes)
        return reason;
    return !file->agreed.homes_serve ? BBV_FAST_DESTINATION
           : bbv_group_at_rest(file) ? BBV_INDEPENDENT_ACROSS_NODES
                                     : BBV_STAGED;
}

static enum bbv_reason opinion(struct bbv_operation *op)
{
    const struct bbv_agreed *agreed = &op->file->agreed;
    const struct bbv_write *write = &op->write;
    enum bbv_reason reason = bbv_stage_opinion(op);
    return !reason && !agreed->ranks_tile &&
                   bbv_fears_gaps(&agreed->terms, write->bytes, bbv_runs_of(write),
                                  write->span.hi - write->span.lo, 1)
               ? BBV_GAPS
               : reason;
}

static enum bbv_reason stage(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    if (file->agreed.spans_nodes) {
        file->own.wrote_alone = true;
        return bbv_settle_for_homes(file->own.ledger, op->write.span) ? BBV_NO_AGENT
                                                                      : bbv_stage_at_homes(op);
    }
    enum bbv_reason reason = bbv_stage_prepare(op);
    return reason ? reason : bbv_stage_commit(op);
}

int bbv_write_alone(struct bbv_operation *op, enum bbv_reason passes)
{
    struct bbv_file *file = op->file;
    const struct bbv_write *write = &op->write;
    /* A write-back has failed: this is where the program hears of it, unless it works now. */
    int error = file->agreed.managed && op->problem != BBV_BAD_ARGUMENT &&
                        op->access.scope == BBV_ALONE && bbv_ledger_facts(file->own.ledger).error
                    ? bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_PASSED_WRITE, false)
                    : 0;
    if (error)
        return error;
    enum bbv_reason reason = passes && !op->problem ? passes : obstacle(op);
    BBV_REQUIRE(reason || op->access.scope == BBV_ALONE);
    if (!reason && write->bytes && !(reason = opinion(op)))
        reason = stage(op);
    if (reason == BBV_CAPACITY && write->bytes <= file->own.settings.capacity &&
        bbv_may_be_due(file->own.ledger)) {
        if ((error = bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_CAPACITY, false)))
            return error;
        reason = stage(op);
    }
    return reason ? bbv_pass_alone(op, reason) : bbv_stage_finish(op);
}
