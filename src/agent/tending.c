#include "agent/tending.h"

#include "recovery/lease.h"
#include "store/pending.h"
#include "store/preimage.h"
#include "store/stamp.h"

#include <stdlib.h>
#include <unistd.h>

#define BRISK (2 * BBV_MILLISECOND)
#define EASY (10 * BBV_MILLISECOND)
#define SLOW (100 * BBV_MILLISECOND)
#define HEARTBEAT BBV_SECOND
#define RETRY BBV_SECOND
#define PATIENCE (2 * BBV_SECOND)
#define OVER INT64_C(-1)

struct held_file {
    struct held_file *next;
    int64_t serial;
    int fd;
};

struct bbv_errand {
    uv_work_t work;
    struct bbv_errand *next;
    enum bbv_task task;
    int64_t chosen_at;
    int result;
};

struct bbv_charge {
    struct bbv_watch watch;
    struct bbv_charge *next;
    struct bbv_tending *tending;
    struct bbv_errand runs[2]; /* a landing and a chore */
    struct held_file *files;
    int lent;
    bool over, gave_up;
    int64_t added_at, looked_at, shown_at, stamped_at, noted_at, polled_at, failed_at, gave_way_at,
        failures, declined_bytes;
};

static void work(uv_work_t *request)
{
    struct bbv_errand *run = (struct bbv_errand *)request;
    run->result = bbv_watch_run(request->data, run->task, run->chosen_at);
}

static void conclude_landing(struct bbv_charge *charge, enum bbv_task task, int result)
{
    struct bbv_facts facts = bbv_ledger_facts(charge->watch.ledger);
    charge->declined_bytes = result == -EAGAIN ? facts.bytes : 0;
    charge->over |= task == BBV_TASK_RECOVER;
    charge->gave_way_at = result == -EINTR ? bbv_now() : 0;
    if (task < BBV_TASK_URGENT && (result == -EAGAIN || result == -EINTR))
        return;
    charge->failures = result ? charge->failures + 1 : 0;
    charge->failed_at = bbv_now();
    if (result && !facts.error)
        bbv_ledger_fail(charge->watch.ledger, result, NULL);
}

static void start_waiting(struct bbv_tending *tending, bool chore);

static void conclude(uv_work_t *request, int status)
{
    (void)status;
    struct bbv_errand *run = (struct bbv_errand *)request;
    struct bbv_charge *charge = request->data;
    if (run->task <= BBV_TASK_RECOVER)
        conclude_landing(charge, run->task, run->result);
    charge->gave_up |= run->task == BBV_TASK_GIVE_UP;
    /* A marker that cannot be taken off is left to a drain, with its ledger. */
    charge->over |= run->task == BBV_TASK_RETIRE && run->result < 0 && ++charge->failures > 2;
    bool at_once = run->task != BBV_TASK_RETIRE || run->result > 0;
    charge->tending->queues[run->task > BBV_TASK_RECOVER].running--;
    start_waiting(charge->tending, run->task > BBV_TASK_RECOVER);
    run->task = BBV_NO_TASK;
    if (at_once)
        bbv_tending_wake(charge->tending);
}

static bool is_urgent(enum bbv_task task)
{
    return task == BBV_TASK_URGENT || task == BBV_TASK_AGED;
}

static void start_waiting(struct bbv_tending *tending, bool chore)
{
    struct bbv_queue *queue = &tending->queues[chore];
    for (struct bbv_errand *run;
         (run = queue->first) &&
         queue->running < (chore ? BBV_MOST_CHORES : BBV_MOST_LANDINGS - !is_urgent(run->task));
         queue->running++) {
        queue->first = run->next;
        uv_queue_work(tending->timer.loop, &run->work, work, conclude);
    }
}

static void start(struct bbv_charge *charge, enum bbv_task task)
{
    if (!task)
        return;
    bool chore = task > BBV_TASK_RECOVER;
    struct bbv_queue *queue = &charge->tending->queues[chore];
    struct bbv_errand *run = &charge->runs[chore];
    *run = (struct bbv_errand){.work.data = charge, .task = task, .chosen_at = charge->looked_at};
    struct bbv_errand **place =
        !queue->first || is_urgent(task) ? &queue->first : &queue->last->next;
    run->next = *place;
    *place = run;
    queue->last = run->next ? queue->last : run;
    start_waiting(charge->tending, chore);
}

/* What one look at a ledger has found. */
struct look {
    int64_t now;
    struct bbv_facts facts;
    struct bbv_stamp stamp;
    struct bbv_signals *signals;
    bool held, pending, expects, quiet, deserted;
};

static enum bbv_task choose_landing(const struct bbv_charge *charge, const struct look *look)
{
    const struct bbv_signals *signals = look->signals;
    int64_t closed_at = charge->watch.closed_at;
    if (!(look->pending || look->expects) || (closed_at && charge->failures > 1) ||
        (!closed_at && charge->failures &&
         look->now - charge->failed_at < RETRY * bbv_min(charge->failures, 30)))
        return BBV_NO_TASK;
    int64_t since = look->pending ? look->facts.since : closed_at;
    if (look->now - since >= bbv_longest_stay(signals))
        return BBV_TASK_AGED;
    if (signals->hurry >= since || look->deserted || charge->tending->terminated)
        return BBV_TASK_URGENT;
    if (look->now - charge->gave_way_at < EASY)
        return BBV_NO_TASK;
    if (closed_at)
        return look->quiet || look->now - closed_at > BBV_COURTESY ? BBV_TASK_FINISH : BBV_NO_TASK;
    /* Short extents are looked at again when half as much again has come. */
    return look->quiet && look->facts.bytes > charge->declined_bytes * 3 / 2 ? BBV_TASK_LONG_EXTENTS
                                                                             : BBV_NO_TASK;
}

/* A stranger who has not come so far is ever less likely to, and each look is a request. */
static int64_t next_poll(const struct bbv_charge *charge, const struct look *look)
{
    if (!look->held || !look->signals->yields || look->stamp.mark != BBV_MARK_OPEN ||
        look->stamp.node)
        return BBV_LIMIT;
    return charge->polled_at +
           bbv_min(bbv_max((charge->polled_at - charge->added_at) / 4, 2 * EASY), PATIENCE);
}

/* A lease that is no longer used is ended, and an idle file marked so. While data is pending, one
 * node stamps as the job's own whatever else has changed the file. */
static bool stamp_due(const struct bbv_charge *charge, const struct look *look)
{
    return look->stamp.lease ||
           (look->pending
                ? look->held && !look->stamp.node && look->now - charge->stamped_at > HEARTBEAT
                : look->stamp.mark > (look->signals->yields ? BBV_MARK_OPEN : BBV_MARK_IDLE) &&
                      !look->stamp.nodes);
}

/* A landing notes the contents itself, but the job may die in another node's or in a passed write.
 */
static bool note_due(const struct bbv_charge *charge, const struct look *look)
{
    return look->pending && (look->stamp.lease || look->stamp.nodes) && !charge->failures &&
           look->now - charge->noted_at > 2 * EASY &&
           !bbv_ledger_preimage(charge->watch.ledger)->known;
}

static void start_chore(struct bbv_charge *charge, const struct look *look)
{
    bool busy = charge->runs[0].task;
    bool unfinished = look->pending || look->expects || busy;
    struct bbv_changes changes = bbv_ledger_changes(charge->watch.ledger);
    int64_t closed_at = charge->watch.closed_at;
    if (!busy && note_due(charge, look)) {
        start(charge, BBV_TASK_NOTE);
        charge->noted_at = look->now;
    } else if (closed_at && look->pending && charge->failures > 1) {
        if (!charge->gave_up)
            start(charge, BBV_TASK_GIVE_UP);
    } else if (closed_at && unfinished) {
        if (look->stamp.mark == BBV_MARK_OPEN ||
            look->now - bbv_max(charge->shown_at, closed_at) > HEARTBEAT) {
            start(charge, BBV_TASK_SHOW_LIFE);
            charge->shown_at = look->now;
        }
    } else if (!look->held) {
        if (!charge->lent)
            start(charge, BBV_TASK_RETIRE);
    } else if (look->now >= next_poll(charge, look)) {
        start(charge, BBV_TASK_YIELD);
        charge->polled_at = look->now;
    } else if (!busy && look->quiet && !changes.under_way &&
               look->now - changes.last_ended_at > 2 * BBV_QUIET &&
               look->now - charge->stamped_at > EASY && stamp_due(charge, look)) {
        start(charge, BBV_TASK_STAMP);
        charge->stamped_at = look->now;
    }
}

static struct look look_at(struct bbv_charge *charge)
{
    struct bbv_watch *watch = &charge->watch;
    const struct bbv_tending *tending = charge->tending;
    struct look look = {.now = bbv_now(),
                        .signals = bbv_ledger_signals(watch->ledger),
                        .quiet = bbv_quiet_for(watch) >= BBV_QUIET};
    /* A rank commits before it reads the flag, so one of the two sees the other. */
    look.signals->agent_seen = look.now;
    look.signals->agent_asleep = bbv_quiet_for(watch) >= 2 * SLOW;
    look.held = bbv_ledger_has_other(watch->ledger, BBV_HOLDER);
    look.pending = bbv_ledger_holds_data(watch->ledger);
    look.facts = bbv_ledger_facts(watch->ledger);
    look.stamp = bbv_ledger_stamp(watch->ledger);
    /* Other jobs may hold the file on, but they have agents of their own. */
    look.deserted = !tending->job_lives && look.now - tending->job_gone_at > PATIENCE;
    bool closed = !look.held || look.stamp.mark > BBV_MARK_OPEN;
    if (closed && !watch->closed_at && look.pending && look.facts.holders && !look.held)
        watch->abandoned = look.facts.bytes;
    watch->closed_at = !closed ? 0 : watch->closed_at ? watch->closed_at : look.now;
    watch->job_lives = tending->job_lives && (look.held || !look.facts.holders);
    look.expects = closed && bbv_awaits_crumbs(watch);
    if (closed && !look.expects && look.stamp.nodes)
        look.signals->gathered_at = BBV_LIMIT;
    if (!look.pending && look.held)
        charge->failures = charge->declined_bytes = charge->gave_up = 0;
    return look;
}

static int64_t tend_swept(struct bbv_charge *charge)
{
    struct bbv_ledger *ledger = charge->watch.ledger;
    if (!charge->runs[0].task && !(charge->over |= bbv_ledger_has_other(ledger, BBV_HOLDER) ||
                                                   bbv_ledger_has_other(ledger, BBV_AGENT)))
        start(charge, BBV_TASK_RECOVER);
    return charge->over ? OVER : SLOW;
}

/* Does what is due. Returns the time until the next look, or OVER. */
static int64_t tend(struct bbv_charge *charge)
{
    if (charge->watch.found < 0)
        return tend_swept(charge);
    struct look look = look_at(charge);
    bool busy = charge->runs[0].task || charge->runs[1].task || charge->lent;
    charge->over |= look.facts.retired || look.facts.superseded ||
                    (!look.held && !busy && (charge->gave_up || look.facts.error == BBV_DOUBT)) ||
                    (look.deserted && look.held && (!look.pending || charge->failures));
    if (charge->over)
        return busy ? EASY : OVER;
    if (!charge->runs[0].task)
        start(charge, choose_landing(charge, &look));
    if (!charge->runs[1].task)
        start_chore(charge, &look);

    bool brisk = !look.signals->agent_asleep;
    if (look.pending && !charge->runs[0].task && brisk)
        return BRISK;
    if (look.pending || busy || !look.held || stamp_due(charge, &look) ||
        !charge->tending->job_lives)
        return brisk || charge->watch.closed_at ? EASY : SLOW;
    look.signals->agent_asleep = true;
    int64_t poll_at = next_poll(charge, &look);
    return bbv_ledger_holds_data(charge->watch.ledger) ? 0
           : poll_at == BBV_LIMIT                      ? HEARTBEAT
                                                       : bbv_max(poll_at - look.now, BRISK);
}

static void closed_file(uv_fs_t *request)
{
    uv_fs_req_cleanup(request);
    free(request);
}

/* The last close of a deleted log frees its pages, which takes time. */
static void let_go_of_files(struct bbv_charge *charge, bool all)
{
    for (struct held_file **place = &charge->files, *file; (file = *place);) {
        uv_fs_t *request = all || !bbv_ledger_has_log(charge->watch.ledger, file->serial)
                               ? malloc(sizeof *request)
                               : NULL;
        if (!request) {
            place = &file->next;
            continue;
        }
        uv_fs_close(charge->tending->timer.loop, request, file->fd, closed_file);
        *place = file->next;
        free(file);
    }
}

static void end(uv_work_t *request)
{
    bbv_watch_end(request->data);
}

static void ended(uv_work_t *request, int status)
{
    (void)status;
    struct bbv_charge *charge = request->data;
    charge->tending->ending--;
    bbv_tending_wake(charge->tending);
    free(charge);
}

static void tend_all(uv_timer_t *timer)
{
    struct bbv_tending *tending = (struct bbv_tending *)timer;
    /* After a stall, the job may have ended unheard. */
    if (bbv_now() - tending->caught_up_at > 2 * EASY) {
        tending->caught_up_at = bbv_now();
        tending->catch_up(tending);
    }
    int64_t began = bbv_now();
    int64_t pause = HEARTBEAT;
    for (struct bbv_charge **place = &tending->charges, *charge; (charge = *place);) {
        /* An agent that slept as it meant to has not stalled. */
        charge->looked_at = bbv_min(began, tending->due_at);
        if (bbv_ledger_group(charge->watch.ledger).nodes)
            tending->group_seen_at = began;
        int64_t next = tend(charge);
        let_go_of_files(charge, next == OVER);
        if (next != OVER) {
            pause = bbv_min(pause, next);
            place = &charge->next;
            continue;
        }
        *place = charge->next;
        tending->ending++;
        charge->runs[0].work.data = charge;
        uv_queue_work(timer->loop, &charge->runs[0].work, end, ended);
    }
    /* With many files, looking at them must not become the agent's main work. */
    int64_t now = bbv_now();
    tending->rested_at = now + bbv_min(8 * (now - began), 2 * EASY);
    tending->due_at = tending->charges ? bbv_max(now + pause, tending->rested_at) : BBV_LIMIT;
    if (tending->charges)
        uv_timer_start(timer, tend_all,
                       (uint64_t)bbv_max((tending->due_at - now) / BBV_MILLISECOND, 1), 0);
    if (!tending->charges && !tending->ending)
        tending->idle(tending);
}

void bbv_tending_start(struct bbv_tending *tending, uv_loop_t *loop)
{
    tending->due_at = BBV_LIMIT;
    uv_timer_init(loop, &tending->timer);
}

void bbv_tending_wake(struct bbv_tending *tending)
{
    int64_t now = bbv_now();
    int64_t at = bbv_max(now, tending->rested_at);
    if (at >= tending->due_at && uv_is_active((uv_handle_t *)&tending->timer))
        return;
    tending->due_at = bbv_min(at, tending->due_at);
    uv_timer_start(&tending->timer, tend_all, (uint64_t)((at - now) / BBV_MILLISECOND), 0);
}

static struct bbv_charge *find(const struct bbv_tending *tending, int64_t nonce)
{
    struct bbv_charge *charge = tending->charges;
    while (charge && (charge->watch.found < 0 || charge->over ||
                      bbv_ledger_facts(charge->watch.ledger).nonce != nonce))
        charge = charge->next;
    return charge;
}

bool bbv_tending_has(const struct bbv_tending *tending, int64_t nonce)
{
    return find(tending, nonce);
}

void bbv_tending_add(struct bbv_tending *tending, struct bbv_ledger *ledger, int found)
{
    struct bbv_charge *charge = calloc(1, sizeof *charge);
    if (!charge || (found >= 0 && bbv_ledger_announce(ledger, BBV_AGENT, true))) {
        free(charge);
        bbv_ledger_close(ledger);
        close(found);
        return;
    }
    bbv_watch_start(&charge->watch, ledger, found);
    charge->tending = tending;
    charge->added_at = charge->stamped_at = charge->polled_at = bbv_now();
    /* Files are finished in the order in which they came. */
    struct bbv_charge **last = &tending->charges;
    while (*last)
        last = &(*last)->next;
    *last = charge;
}

void bbv_tending_hold(struct bbv_tending *tending, int64_t nonce, int64_t serial, int fd)
{
    struct bbv_charge *charge = find(tending, nonce);
    struct held_file *file = charge ? malloc(sizeof *file) : NULL;
    if (!file) {
        close(fd);
        return;
    }
    *file = (struct held_file){charge->files, serial, fd};
    charge->files = file;
}

struct bbv_watch *bbv_tending_lend(struct bbv_tending *tending, const struct bbv_request *request)
{
    for (struct bbv_charge *charge = tending->charges; charge; charge = charge->next) {
        struct bbv_group group = bbv_ledger_group(charge->watch.ledger);
        if (charge->watch.found >= 0 && !charge->over && bbv_request_admitted(request, &group)) {
            charge->lent++;
            bbv_tending_wake(tending);
            return &charge->watch;
        }
    }
    return NULL;
}

void bbv_tending_give_back(struct bbv_watch *watch)
{
    struct bbv_charge *charge = (struct bbv_charge *)watch;
    charge->lent--;
    bbv_tending_wake(charge->tending);
}

bool bbv_tending_has_group(const struct bbv_tending *tending)
{
    const struct bbv_charge *charge = tending->charges;
    while (charge && !bbv_ledger_group(charge->watch.ledger).nodes)
        charge = charge->next;
    return charge;
}
