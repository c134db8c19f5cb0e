#include "agent/watch.h"

#include "recovery/marker.h"
#include "recovery/recover.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* A burst of writes is over when the node has appended nothing for this long. */
#define QUIET (10 * BBV_MILLISECOND)
#define BRISK (2 * BBV_MILLISECOND)
#define SLOW (200 * BBV_MILLISECOND)
#define COURTESY BBV_SECOND
#define HEARTBEAT BBV_SECOND
#define RETRY BBV_SECOND
#define PATIENCE (2 * BBV_SECOND)

/* Each task has a window. One place is kept for the urgent. */
#define MOST_TASKS 3

struct bbv_watch *bbv_watch_open(const struct bbv_staging *staging, const char *name, int64_t nonce,
                                 int destination, int done_signal)
{
    struct bbv_watch *watch = calloc(1, sizeof *watch);
    if (!watch) {
        if (destination >= 0)
            close(destination);
        return NULL;
    }
    watch->destination = destination;
    watch->done_signal = done_signal;
    watch->stamped_at = bbv_now();
    if (!bbv_ledger_open(&watch->ledger, staging, name, NULL) &&
        (!nonce || (watch->ledger.file->nonce == nonce &&
                    !bbv_ledger_announce(&watch->ledger, BBV_AGENT, true))))
        return watch;
    bbv_watch_close(watch);
    return NULL;
}

void bbv_watch_close(struct bbv_watch *watch)
{
    bbv_ledger_close(&watch->ledger);
    if (watch->destination >= 0)
        close(watch->destination);
    free(watch);
}

static int64_t quiet_for(const struct bbv_watch *watch)
{
    int64_t quiet = bbv_now() - watch->ledger.staging->usage->last_append;
    /* Far in the future means that the clock was set back. */
    return quiet < -BBV_SECOND ? -quiet : quiet;
}

static bool awaited(const struct bbv_watch *watch)
{
    return watch->ledger.live->hurry >= watch->ledger.file->since;
}

static bool may_proceed(void *context, int64_t bytes)
{
    (void)bytes;
    const struct bbv_watch *watch = context;
    if (watch->ledger.live->wanted != watch->wanted)
        return false;
    return quiet_for(watch) >= QUIET || awaited(watch) ||
           (watch->task == BBV_TASK_FINISH && bbv_now() - watch->closed_at > COURTESY);
}

static int run_task(struct bbv_watch *watch)
{
    struct bbv_ledger *ledger = &watch->ledger;
    if (watch->task == BBV_TASK_RECOVER)
        return bbv_recover(ledger, (struct bbv_recovery){.landing.durably = true});
    struct bbv_landing landing = {.fd = watch->destination, .durably = watch->aged};
    if (watch->task == BBV_TASK_URGENT)
        return bbv_drain(ledger, &landing);

    landing.only_if_long = watch->task == BBV_TASK_LONG_EXTENTS;
    landing.proceed = may_proceed;
    landing.context = watch;
    watch->wanted = ledger->live->wanted;
    if (bbv_ledger_lock(ledger, BBV_LOCK_WRITER, F_WRLCK, false))
        return -EBUSY;
    int error = bbv_land(ledger, &landing);
    bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    return error;
}

static void *work(void *context)
{
    struct bbv_watch *watch = context;
    int64_t began = bbv_now();
    watch->result = run_task(watch);
    if ((!watch->result || watch->result == -EINTR) && watch->serving == watch->served) {
        watch->ledger.live->hidden += bbv_now() - began;
        watch->ledger.live->write_backs += !watch->result;
    }
    watch->task_done = true;
    eventfd_write(watch->done_signal, 1);
    return NULL;
}

static void conclude_task(struct bbv_watch *watch)
{
    int result = watch->result;
    bool gave_way = watch->task < BBV_TASK_URGENT &&
                    (result == -EAGAIN || result == -EINTR || result == -EBUSY);
    watch->declined_bytes = result == -EAGAIN ? watch->ledger.file->bytes : 0;
    if (!gave_way) {
        watch->failures = result ? watch->failures + 1 : 0;
        watch->failed_at = bbv_now();
        if (result && !watch->ledger.file->error)
            bbv_ledger_fail(&watch->ledger, result, NULL);
    }
    if (watch->task == BBV_TASK_URGENT) {
        watch->served = watch->serving;
        watch->answer = result;
    }
    watch->task = BBV_TASK_NONE;
}

static void start_task(struct bbv_watch *watch, enum bbv_task task, int *tasks)
{
    watch->task = task;
    watch->task_done = false;
    watch->serving = task == BBV_TASK_URGENT ? watch->recalled : watch->served;
    if (!pthread_create(&watch->thread, NULL, work, watch)) {
        ++*tasks;
        return;
    }
    watch->result = -ENOMEM;
    conclude_task(watch);
}

static enum bbv_task choose_task(struct bbv_watch *watch)
{
    const struct bbv_ledger_file *file = watch->ledger.file;
    int64_t now = bbv_now();
    watch->aged = now - file->since >= file->live.max_age;
    if (watch->recalled > watch->served)
        return BBV_TASK_URGENT;
    if (!watch->closed_at && watch->failures &&
        now - watch->failed_at < RETRY * bbv_min(watch->failures, 30))
        return BBV_TASK_NONE;
    if (watch->aged || awaited(watch))
        return BBV_TASK_URGENT;
    bool quiet = quiet_for(watch) >= QUIET;
    if (watch->closed_at)
        return quiet || now - watch->closed_at > COURTESY ? BBV_TASK_FINISH : BBV_TASK_NONE;
    /* Short extents are looked at again when half as much again has come. */
    return quiet && file->bytes > watch->declined_bytes * 3 / 2 ? BBV_TASK_LONG_EXTENTS
                                                                : BBV_TASK_NONE;
}

/* Keeps the marker of a file with pending data true. */
static void tend_marker(struct bbv_watch *watch, bool held)
{
    struct bbv_ledger *ledger = &watch->ledger;
    int64_t now = bbv_now();
    if (held && ledger->file->mark != BBV_MARK_CLOSED) {
        watch->closed_at = 0;
    } else {
        watch->closed_at = watch->closed_at ? watch->closed_at : now;
        if (ledger->file->mark == BBV_MARK_OPEN ||
            now - bbv_max(watch->marked_at, watch->closed_at) > HEARTBEAT) {
            bbv_marker_set(ledger, watch->destination, BBV_MARK_CLOSED);
            watch->marked_at = now;
        }
    }
}

/* Ends a lease that is no longer used. While the job lives, what else changes the file, such as
 * its own stdio, is stamped as its own too. */
static void tend_stamp(struct bbv_watch *watch, bool held, bool pending)
{
    const struct bbv_ledger_file *file = watch->ledger.file;
    int64_t now = bbv_now();
    bool at_rest = !file->live.changing && now - file->live.changed_at > 2 * QUIET;
    bool due = file->lease ||
               (pending ? held && now - watch->stamped_at > SLOW / 2 : file->mark > BBV_MARK_IDLE);
    if (at_rest && due && quiet_for(watch) >= QUIET) {
        bbv_marker_stamp(&watch->ledger, watch->destination);
        watch->stamped_at = now;
    }
}

static int64_t tend_swept(struct bbv_watch *watch, int *tasks)
{
    if (watch->task)
        return SLOW;
    if (watch->failed_at || bbv_ledger_has_other(&watch->ledger, BBV_HOLDER) ||
        bbv_ledger_has_other(&watch->ledger, BBV_AGENT))
        return BBV_WATCH_OVER;
    if (*tasks < MOST_TASKS - 1)
        start_task(watch, BBV_TASK_RECOVER, tasks);
    return SLOW;
}

int64_t bbv_watch_tend(struct bbv_watch *watch, int *tasks, bool job_lives)
{
    struct bbv_ledger *ledger = &watch->ledger;
    struct bbv_live *live = ledger->live;
    if (watch->task && watch->task_done) {
        pthread_join(watch->thread, NULL);
        --*tasks;
        conclude_task(watch);
    }
    if (watch->destination < 0)
        return tend_swept(watch, tasks);

    /* A rank commits before it reads the flag, so one of the two sees the other. */
    bool brisk = quiet_for(watch) < SLOW;
    live->agent_seen = bbv_now();
    live->agent_asleep = !brisk;
    /* Other jobs may hold the file on, but they have agents of their own. */
    watch->job_gone_at = job_lives ? 0 : watch->job_gone_at ? watch->job_gone_at : bbv_now();
    bool deserted = !job_lives && bbv_now() - watch->job_gone_at > PATIENCE;
    bool held = bbv_ledger_has_other(ledger, BBV_HOLDER);
    bool pending = bbv_ledger_holds_data(ledger);
    if (pending)
        tend_marker(watch, held);
    if (watch->task)
        return SLOW;
    if (live->retired || ledger->file->superseded)
        return BBV_WATCH_OVER;

    if (deserted && held && (!pending || watch->failures))
        return BBV_WATCH_OVER;
    if (deserted)
        live->hurry = bbv_now();
    if (!pending) {
        watch->served = watch->recalled;
        watch->closed_at = watch->failures = watch->declined_bytes = watch->answer = 0;
        if (!held)
            return bbv_retire(ledger, watch->destination, false) || deserted ? BBV_WATCH_OVER
                                                                             : 5 * BRISK;
        tend_stamp(watch, held, false);
        if (ledger->file->lease || ledger->file->mark > BBV_MARK_IDLE)
            return brisk ? 5 * BRISK : SLOW;
        live->agent_asleep = true;
        if (bbv_ledger_holds_data(ledger))
            return 0;
        return job_lives ? BBV_LIMIT : brisk ? 5 * BRISK : SLOW / 4;
    }
    if (watch->closed_at && watch->failures > 1) {
        bbv_marker_stamp(ledger, watch->destination);
        bbv_marker_set(ledger, watch->destination, BBV_MARK_FAILED);
        return held ? SLOW : BBV_WATCH_OVER;
    }
    enum bbv_task task = choose_task(watch);
    if (task && *tasks < MOST_TASKS - (task != BBV_TASK_URGENT))
        start_task(watch, task, tasks);
    else
        tend_stamp(watch, held, true);
    return brisk ? BRISK : job_lives ? SLOW / 2 : 5 * BRISK;
}
