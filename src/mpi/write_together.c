#include "agent/courier.h"
#include "land/merge.h"
#include "mpi/group.h"
#include "mpi/pass.h"
#include "mpi/replay.h"
#include "mpi/stage.h"
#include "mpi/write.h"
#include "order/rules.h"

/* One rank's part in a collective write, and what all have agreed of it. */
struct share {
    struct bbv_operation *op;
    enum bbv_reason problem, opinion;
    bool prepared, no_room;
    struct bbv_vote vote;
    enum bbv_route route;
};

static void prepare_share(struct share *share)
{
    struct bbv_own *own = &share->op->file->own;
    int64_t bytes = share->op->write.bytes;
    if (share->prepared || share->problem || !bytes)
        return;
    pthread_mutex_lock(&own->mutex);
    enum bbv_reason reason = bbv_stage_prepare(share->op);
    own->log_busy = share->prepared = !reason;
    pthread_mutex_unlock(&own->mutex);
    share->no_room = reason == BBV_CAPACITY && bytes <= own->settings.capacity;
    share->problem = share->no_room ? BBV_STAGED : reason;
}

static void abandon_share(struct share *share)
{
    struct bbv_own *own = &share->op->file->own;
    if (!share->prepared)
        return;
    pthread_mutex_lock(&own->mutex);
    bbv_stage_abandon(share->op);
    own->log_busy = share->prepared = false;
    pthread_mutex_unlock(&own->mutex);
}

/* Whether a replay now would spare the file a slower landing by the agents, or tell of a failure.
 */
static bool overdue(const struct bbv_operation *op)
{
    struct bbv_ledger *ledger = op->file->own.ledger;
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    return facts.since && (facts.error || (op->file->agreed.member &&
                                           op->began - facts.since >
                                               bbv_longest_stay(bbv_ledger_signals(ledger)) / 2 &&
                                           bbv_ledger_holds_crumbs(ledger)));
}

static int take_vote(struct share *share)
{
    const struct bbv_operation *op = share->op;
    struct bbv_file *file = op->file;
    const struct bbv_write *write = &op->write;
    bool writes = !share->problem && write->bytes;
    struct bbv_pending pending = file->agreed.member
                                     ? bbv_ledger_pending(file->own.ledger, write->span)
                                     : (struct bbv_pending){0};
    share->vote = (struct bbv_vote){
        .census = bbv_census_of(op),
        .problem = share->problem,
        .opinion = share->opinion,
        .unprepared = writes && !share->prepared,
        .no_room = share->no_room,
        .overdue = overdue(op),
        .stopped = bbv_group_at_rest(file),
        .meets_held = pending.touches_held,
        .negated_homed_lo = pending.homed.hi ? -pending.homed.lo : -BBV_LIMIT,
        .homed_hi = pending.homed.hi,
        .wrote_alone = file->own.wrote_alone && atomic_exchange(&file->own.wrote_alone, false),
        .bytes = write->bytes,
        .willing_bytes = share->opinion ? 0 : write->bytes,
        .runs = writes ? bbv_runs_of(write) : 0,
        .reach = writes ? write->span.hi - write->span.lo : 0,
        .writers = writes};
    return BBV_AGREE_AND_SUM(&file->team, &share->vote, bytes);
}

/* Only the node that sent a write to its homes knows where exactly it lies. */
static enum bbv_route find_route(struct bbv_file *file, const struct bbv_vote *vote)
{
    struct bbv_agreed *agreed = &file->agreed;
    struct bbv_span span = bbv_census_span(&vote->census);
    int64_t homed =
        bbv_spans_meet(span, (struct bbv_span){-vote->negated_homed_lo, vote->homed_hi});
    if (homed && !vote->meets_held) {
        homed = bbv_file_leads(file) && bbv_ledger_pending(file->own.ledger, span).touches_homed;
        BBV_AGREE(&file->team, &homed);
    }
    bool likely_met = bbv_history_likely_met(&agreed->history, vote, homed || vote->meets_held);
    return bbv_choose_route(
        (struct bbv_meeting){vote->meets_held, homed, agreed->homes_serve, likely_met});
}

/* Votes until the write has a route and, to be held, every rank is prepared; or until there is a
 * reason to pass through. Returns that reason, or an error. */
static int reach_agreement(struct share *share)
{
    struct bbv_file *file = share->op->file;
    const struct bbv_vote *vote = &share->vote;
    for (bool made_room = false;;) {
        int result = take_vote(share);
        if (result || (result = (int)bbv_verdict(&file->agreed.terms, vote)) || !vote->bytes)
            return result;
        if (vote->no_room && made_room)
            return BBV_CAPACITY;
        if (vote->stopped && (result = (int)bbv_group_activate(file)))
            return result;
        share->route = file->agreed.member ? find_route(file, vote) : BBV_HOLD;
        bool overlaps = share->route == BBV_REPLAY_THEN_HOLD;
        if (overlaps || vote->no_room || vote->overdue) {
            if ((result = bbv_replay(file,
                                     overlaps        ? BBV_BY_OVERLAP
                                     : vote->no_room ? BBV_BY_CAPACITY
                                                     : BBV_BY_AGE,
                                     BBV_REPLAY_PLAIN)))
                return result;
            share->route = BBV_HOLD;
            made_room = true;
            /* Space is returned by all ranks after a replay. */
            bbv_team_error(&file->team, 0);
        }
        if (share->route != BBV_HOLD || !vote->unprepared)
            return BBV_STAGED;
        prepare_share(share);
    }
}

/* Ends this rank's part, which passes through alone if there is a reason. Needs the mutex. */
static int conclude(struct bbv_operation *op, enum bbv_reason reason)
{
    if (!reason)
        return bbv_stage_finish(op);
    bbv_operation_part(op);
    return bbv_pass_alone(op, reason);
}

static int hold(struct share *share)
{
    struct bbv_file *file = share->op->file;
    struct bbv_ledger *ledger = file->own.ledger;
    const struct bbv_vote *vote = &share->vote;
    bool notes = file->agreed.member && bbv_file_leads(file) && vote->bytes;
    if (notes && vote->bytes / vote->runs < BBV_LONG_EXTENT)
        bbv_ledger_signals(ledger)->crumbs = true;
    if (notes)
        bbv_group_begin_held(ledger, bbv_census_span(&vote->census));
    pthread_mutex_lock(&file->own.mutex);
    enum bbv_reason reason = share->prepared ? bbv_stage_commit(share->op) : BBV_STAGED;
    file->own.log_busy &= !share->prepared;
    int result = conclude(share->op, reason);
    pthread_mutex_unlock(&file->own.mutex);
    /* No rank goes on before all have their place in the order; programs count on that. */
    int error = bbv_team_error(&file->team, bbv_error_of_code(result));
    if (notes)
        bbv_group_end_held(ledger);
    return bbv_first_error(result, error);
}

static int forward_together(struct bbv_file *file)
{
    struct bbv_sharing before = bbv_ledger_sharing(file->own.ledger);
    int error = 0;
    if (bbv_file_leads(file)) {
        pthread_mutex_lock(&file->own.mutex);
        error = bbv_forward_held(&file->own.log);
        bbv_file_attend(file, false);
        pthread_mutex_unlock(&file->own.mutex);
    }
    if (!(error = bbv_team_error(&file->team, error)) && bbv_file_leads(file))
        bbv_group_note(file->own.ledger, BBV_ALL_FORWARDED, &before);
    return error;
}

/* If anything fails, all that is staged lands, and the ranks that failed write for themselves. */
static int send_home(struct share *share)
{
    struct bbv_operation *op = share->op;
    struct bbv_file *file = op->file;
    abandon_share(share);
    enum bbv_reason reason = share->route == BBV_FORWARD_THEN_SEND_HOME && forward_together(file)
                                 ? BBV_NO_AGENT
                                 : BBV_STAGED;
    pthread_mutex_lock(&file->own.mutex);
    reason = reason || !op->write.bytes ? reason : bbv_stage_at_homes(op);
    pthread_mutex_unlock(&file->own.mutex);
    int64_t worst = reason;
    int result = BBV_AGREE(&file->team, &worst);
    if (result ||
        (worst &&
         (result = bbv_replay(file, worst == BBV_CAPACITY ? BBV_BY_CAPACITY : BBV_BY_PASSED_WRITE,
                              BBV_REPLAY_STOP))))
        return result;
    pthread_mutex_lock(&file->own.mutex);
    result = conclude(op, reason);
    pthread_mutex_unlock(&file->own.mutex);
    return worst ? bbv_first_error(result, bbv_team_error(&file->team, bbv_error_of_code(result)))
                 : result;
}

static void consider(struct share *share)
{
    struct bbv_operation *op = share->op;
    pthread_mutex_lock(&op->file->own.mutex);
    share->problem = bbv_stage_obstacle(op);
    share->opinion = share->problem || !op->write.bytes ? BBV_STAGED : bbv_stage_opinion(op);
    pthread_mutex_unlock(&op->file->own.mutex);
}

static bool likely_held(const struct share *share)
{
    const struct bbv_agreed *agreed = &share->op->file->agreed;
    if (agreed->history.any)
        return !agreed->history.verdict && !(agreed->history.homeward && agreed->homes_serve);
    return !share->opinion && (agreed->ranks_tile || bbv_runs_of(&share->op->write) < 2);
}

int bbv_write_together(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    struct share share = {.op = op};
    consider(&share);
    /* Copying ahead of the vote uses the time that this rank would wait for the others. */
    if (!share.problem && likely_held(&share))
        prepare_share(&share);

    int reason = reach_agreement(&share);
    /* A rank may have found only now that its descriptor has been closed. */
    if (reason == BBV_POSIX_DESCRIPTOR) {
        if (share.problem == BBV_POSIX_DESCRIPTOR)
            consider(&share);
        reason = reach_agreement(&share);
    }
    if (reason >= 0)
        bbv_history_note(&file->agreed.history, &file->agreed.terms, &share.vote,
                         (enum bbv_reason)reason);
    if (!reason)
        return share.route == BBV_HOLD ? hold(&share) : send_home(&share);
    abandon_share(&share);
    return reason < 0 ? reason : bbv_pass_together(op, (enum bbv_reason)reason, &share.vote.census);
}
