#include "mpi/write.h"

#include "agent/peers.h"
#include "mpi/flush.h"
#include "mpi/link.h"
#include "mpi/pass.h"
#include "mpi/view.h"

#include <stdlib.h>

#define COAST 32

/* What the ranks of a collective write tell each other. If the nodes keep track of each other, a
 * span for each comes first, with its start negated. */
struct vote {
    /* Maxima. */
    struct bbv_census census;
    int64_t problem, opinion; /* reasons why it cannot, and why it should not, be staged */
    int64_t unprepared, no_room, overlaps, overdue, unlinked;
    /* Sums. */
    int64_t bytes, willing_bytes, runs, reach, writers;
};

static size_t span_words(const struct bbv_file *file)
{
    return bbv_file_tracks_nodes(file) ? 2 * (size_t)file->team.nodes : 0;
}

int64_t *bbv_ballot_create(const struct bbv_file *file)
{
    return malloc(span_words(file) * sizeof(int64_t) + sizeof(struct vote));
}

static int attend(struct bbv_file *file)
{
    return bbv_agent_attend(&file->area->agent, &file->ledger, file->fd, &file->agent_told);
}

static enum bbv_reason prepare(struct bbv_file *file, struct bbv_write *write)
{
    if (!file->agent_told && attend(file))
        return BBV_NO_AGENT;
    int error =
        write->bytes > file->settings.capacity ? -ENOSPC : bbv_log_prepare(&file->log, write);
    if (error)
        bbv_say(BBV_DEBUG, "%s: cannot stage: %s", file->path, bbv_staging_problem(error));
    return !error                                 ? BBV_STAGED
           : error == -ENOSPC || error == -EDQUOT ? BBV_CAPACITY
                                                  : BBV_STAGING_ERROR;
}

static int commit(struct bbv_file *file)
{
    int error = bbv_log_commit(&file->log, file->fd, !bbv_file_spans_nodes(file));
    /* Without an agent the data is still safe in the log, and sync and close land it. */
    if (!error)
        attend(file);
    return error;
}

int bbv_stage_bytes(struct bbv_file *file, struct bbv_span span, const char *data)
{
    struct bbv_write write = {
        .buffer = {&BBV_LAYOUT_BYTES, (intptr_t)data}, .bytes = span.hi - span.lo, .span = span};
    return prepare(file, &write) ? -ENOSPC : commit(file);
}

static enum bbv_reason prepare_call(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    struct bbv_write *write = &call->write;
    struct bbv_view *view = &file->view;
    if (file->log_busy)
        return BBV_THREADS;
    if (!bbv_readable(&file->probe, write->buffer, write->bytes, call->began))
        return BBV_DEVICE_MEMORY;
    if (write->span.hi - write->span.lo != write->bytes && !view->digested) {
        view->digest = bbv_log_digest(&view->layout);
        view->digested = true;
    }
    write->view_digest = view->digest;
    write->direct = file->settings.direct_io == BBV_DIRECT_TRUE ||
                    (file->settings.direct_io == BBV_DIRECT_AUTO &&
                     bbv_layout_runs_large(write->view, write->position, write->bytes, BBV_PAGE,
                                           file->settings.direct_min));
    return prepare(file, write);
}

static int64_t runs_of(const struct bbv_write *write)
{
    return write->span.hi - write->span.lo == write->bytes
               ? write->bytes > 0
               : bbv_layout_runs(write->view, write->bytes);
}

/* The call counts as staged, and so does one that writes nothing. */
static int finish_staged(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    const struct bbv_write *write = &call->write;
    file->runs_staged += runs_of(write);
    file->tally.bytes_staged += write->bytes;
    file->tally.bytes_direct += write->direct ? write->bytes : 0;
    if (call->access.pointer == BBV_INDIVIDUAL && write->bytes)
        bbv_position_set(file, (write->position + write->bytes) / file->view.etype_size);
    return bbv_call_complete(call, write->bytes);
}

/* Why the state of the file keeps a call from being staged. */
static enum bbv_reason obstacle(const struct bbv_call *call)
{
    const struct bbv_file *file = call->file;
    if (call->problem)
        return call->problem;
    const struct bbv_live *live = file->ledger.live;
    if (call->coasts)
        return file->verdict;
    if (call->access.pointer == BBV_SHARED)
        return BBV_SHARED_POINTER;
    if (file->suspended)
        return BBV_NONBLOCKING_ACROSS_NODES;
    if (live->rival_ranks || (live->group_ranks && !bbv_file_spans_nodes(file)))
        return BBV_OTHER_GROUP;
    if (call->access.scope == BBV_ALONE && bbv_file_tracks_nodes(file))
        return BBV_INDEPENDENT_ACROSS_NODES;
    return BBV_STAGED;
}

static enum bbv_reason judge(struct bbv_call *call)
{
    const struct bbv_write *write = &call->write;
    return bbv_policy_judge(&call->file->policy, write->span, write->bytes, runs_of(write),
                            call->began);
}

int bbv_write_alone(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    const struct bbv_write *write = &call->write;
    /* A write-back has failed: this is where the program hears of it, unless it works now. */
    int error = file->managed && file->ledger.file->error && call->problem != BBV_BAD_ARGUMENT &&
                        call->access.scope == BBV_ALONE
                    ? bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_PASSED_WRITE, F_UNLCK)
                    : 0;
    if (error)
        return error;
    enum bbv_reason reason = obstacle(call);
    if (!reason && !write->bytes)
        return finish_staged(call);
    reason = reason ? reason : judge(call);
    if (!reason && !file->view.ranks_tile &&
        bbv_policy_fears_gaps(&file->policy, write->bytes, runs_of(write),
                              write->span.hi - write->span.lo, 1))
        reason = BBV_GAPS;
    reason = reason ? reason : prepare_call(call);
    if (reason == BBV_CAPACITY && write->bytes <= file->settings.capacity &&
        bbv_ledger_holds_data(&file->ledger)) {
        error = bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_CAPACITY, F_UNLCK);
        if (error)
            return error;
        reason = prepare_call(call);
    }
    if (!reason && (error = commit(file)))
        reason = error == -EBUSY ? BBV_OTHER_GROUP : BBV_STAGING_ERROR;
    return reason ? bbv_pass_alone(call, reason) : finish_staged(call);
}

/* One rank's part in a collective write. */
struct share {
    struct bbv_call *call;
    enum bbv_reason problem, opinion;
    bool prepared, no_room;
};

static void prepare_share(struct share *share)
{
    struct bbv_file *file = share->call->file;
    if (share->prepared || share->problem || !share->call->write.bytes)
        return;
    pthread_mutex_lock(&file->mutex);
    enum bbv_reason reason = prepare_call(share->call);
    file->log_busy = share->prepared = !reason;
    pthread_mutex_unlock(&file->mutex);
    share->no_room = reason == BBV_CAPACITY && share->call->write.bytes <= file->settings.capacity;
    share->problem = share->no_room ? BBV_STAGED : reason;
}

static void abandon_share(struct share *share)
{
    struct bbv_file *file = share->call->file;
    pthread_mutex_lock(&file->mutex);
    if (share->prepared)
        bbv_log_abandon(&file->log);
    file->log_busy = false;
    pthread_mutex_unlock(&file->mutex);
}

/* Whether a replay now would spare the file a slower flush by one node alone. */
static bool overdue(const struct bbv_call *call)
{
    const struct bbv_file *file = call->file;
    const struct bbv_ledger_file *ledger = file->ledger.file;
    int64_t since = ledger->since;
    if (!since || !bbv_file_spans_nodes(file))
        return since && ledger->error;
    /* A full set of ranges closes gaps, such as those where HDF5 will put its metadata. */
    return ledger->error ||
           (file->amode & MPI_MODE_RDWR && ledger->live.calls.count >= BBV_RANGES) ||
           call->began - since > file->settings.max_age / 2;
}

static struct vote *take_vote(const struct share *share)
{
    const struct bbv_call *call = share->call;
    struct bbv_file *file = call->file;
    const struct bbv_write *write = &call->write;
    struct bbv_span *spans = (struct bbv_span *)file->ballot;
    size_t words = span_words(file);
    struct vote *vote = (struct vote *)(file->ballot + words);
    bool writes = !share->problem && write->bytes;
    *vote = (struct vote){
        .census = bbv_census_of(call),
        .problem = share->problem,
        .opinion = share->opinion,
        .unprepared = writes && !share->prepared,
        .no_room = share->no_room,
        .overlaps = words && bbv_ledger_pending(&file->ledger, write->span).touches_elsewhere,
        .overdue = overdue(call),
        .unlinked = words && !file->ledger.live->linked,
        .bytes = write->bytes,
        .willing_bytes = share->opinion ? 0 : write->bytes,
        .runs = writes ? runs_of(write) : 0,
        .reach = writes ? write->span.hi - write->span.lo : 0,
        .writers = writes};
    for (size_t node = 0; node < words / 2; node++)
        spans[node] = writes && (int)node == file->team.node
                          ? (struct bbv_span){-write->span.lo, write->span.hi}
                          : (struct bbv_span){-BBV_LIMIT, 0};
    bbv_team_reduce(&file->team, file->ballot, words + offsetof(struct vote, bytes) / 8,
                    words + sizeof *vote / 8);
    for (size_t node = 0; node < words / 2; node++)
        spans[node].lo = -spans[node].lo;
    return vote;
}

static enum bbv_reason verdict(const struct bbv_file *file, const struct vote *vote)
{
    if (vote->problem || !vote->bytes)
        return (enum bbv_reason)vote->problem;
    if (vote->willing_bytes < vote->bytes - vote->willing_bytes)
        return (enum bbv_reason)vote->opinion;
    int64_t reach = bbv_min(vote->reach, vote->census.hi + vote->census.negated_lo);
    return bbv_policy_fears_gaps(&file->policy, vote->bytes, vote->runs, reach, vote->writers)
               ? BBV_GAPS
               : BBV_STAGED;
}

/* Votes until every rank is prepared and rule 2 holds, or there is a reason to pass through.
 * Returns that reason, or an error. */
static int reach_agreement(struct share *share, struct vote **agreed)
{
    struct bbv_file *file = share->call->file;
    for (bool made_room = false;;) {
        struct vote *vote = *agreed = take_vote(share);
        enum bbv_reason reason = verdict(file, vote);
        if (reason || !vote->bytes)
            return (int)reason;
        if (vote->no_room && made_room)
            return BBV_CAPACITY;
        if (vote->unlinked && bbv_link_nodes(file))
            return (int)(file->never = BBV_NO_AGENT);
        if (vote->overlaps || vote->no_room || vote->overdue) {
            int error = bbv_settle_all(file, vote->overlaps  ? BBV_BY_OVERLAP
                                             : vote->no_room ? BBV_BY_CAPACITY
                                                             : BBV_BY_AGE);
            if (error)
                return error;
            made_room = true;
        }
        if (!vote->unprepared)
            return BBV_STAGED;
        /* Space is returned by all ranks after a replay. */
        if (vote->no_room)
            bbv_team_error(&file->team, 0);
        prepare_share(share);
    }
}

static int commit_together(struct share *share)
{
    struct bbv_call *call = share->call;
    struct bbv_file *file = call->file;
    pthread_mutex_lock(&file->mutex);
    int error = share->prepared ? commit(file) : 0;
    file->log_busy = false;
    int result;
    if (error) {
        bbv_call_part(call);
        result = bbv_pass_alone(call, error == -EBUSY ? BBV_OTHER_GROUP : BBV_STAGING_ERROR);
    } else {
        result = finish_staged(call);
    }
    pthread_mutex_unlock(&file->mutex);

    /* No rank goes on before all have their place in the order; programs count on that. */
    error = bbv_team_error(&file->team, bbv_error_of_code(result));
    if (bbv_file_tracks_nodes(file))
        bbv_peers_note(&file->ledger, file->id + ++file->calls,
                       (const struct bbv_span *)file->ballot, file->team.node);
    return bbv_first_error(result, error);
}

static bool likely_staged(const struct share *share)
{
    const struct bbv_file *file = share->call->file;
    if (file->verdicts)
        return !file->verdict;
    return !share->opinion && (file->view.ranks_tile || runs_of(&share->call->write) < 2);
}

int bbv_write_together(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    struct share share = {.call = call, .problem = obstacle(call)};
    pthread_mutex_lock(&file->mutex);
    share.opinion = share.problem || !call->write.bytes ? BBV_STAGED : judge(call);
    pthread_mutex_unlock(&file->mutex);
    /* Copying ahead of the vote uses the time that this rank would wait for the others. */
    if (!share.problem && likely_staged(&share))
        prepare_share(&share);

    struct vote *vote;
    int reason = reach_agreement(&share, &vote);
    if (reason >= 0 && vote->bytes) {
        file->verdicts = (int)file->verdict == reason ? bbv_min(file->verdicts + 1, COAST) : 1;
        file->verdict = (enum bbv_reason)reason;
    }
    if (!reason)
        return commit_together(&share);
    abandon_share(&share);
    struct bbv_census census = vote->census;
    /* Voting keeps the ranks in step, which shows against a destination as fast as memory. */
    if (!file->remote && !census.pending && reason > 0 && reason <= BBV_GAPS)
        file->coast = reason == BBV_FAST_DESTINATION ? file->verdicts - 1 : COAST;
    return reason < 0 ? reason : bbv_pass_together(call, (enum bbv_reason)reason, &census);
}
