#include "agent/watch.h"

#include "agent/courier.h"
#include "agent/network.h"
#include "agent/recall.h"
#include "agent/settle.h"
#include "base/tally.h"
#include "recovery/contents.h"
#include "recovery/drain.h"
#include "recovery/marker.h"
#include "store/pending.h"
#include "store/preimage.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

/* After a pause this long, the file may have become someone else's. */
#define STALL BBV_SECOND
/* Less than this is not worth a trip to other nodes before something needs it. */
#define WORTH_FORWARDING (256 * BBV_KIB)

void bbv_watch_start(struct bbv_watch *watch, struct bbv_ledger *ledger, int found)
{
    *watch =
        (struct bbv_watch){.ledger = ledger, .found = found, .job_lives = true, .destination = -1};
    pthread_mutex_init(&watch->opening, NULL);
    pthread_mutex_init(&watch->appending, NULL);
    pthread_mutex_init(&watch->leading, NULL);
    bbv_log_start(&watch->intake, ledger, 0, false);
    bbv_log_start(&watch->kept, ledger, 0, false);
}

void bbv_watch_end(struct bbv_watch *watch)
{
    bbv_log_close(&watch->intake);
    bbv_log_close(&watch->kept);
    bbv_ledger_close(watch->ledger);
    if (watch->destination >= 0)
        close(watch->destination);
    if (watch->found >= 0)
        close(watch->found);
}

static int destination_of(struct bbv_watch *watch)
{
    pthread_mutex_lock(&watch->opening);
    if (watch->destination < 0)
        watch->destination = bbv_reopen_to_write(watch->found);
    int fd = watch->destination;
    pthread_mutex_unlock(&watch->opening);
    return fd;
}

int64_t bbv_quiet_for(const struct bbv_watch *watch)
{
    int64_t quiet = bbv_now() - bbv_ledger_facts(watch->ledger).staging->usage->last_append;
    /* Far in the future means that the clock was set back. */
    return quiet < -BBV_SECOND ? -quiet : quiet;
}

bool bbv_awaits_crumbs(const struct bbv_watch *watch)
{
    const struct bbv_signals *signals = bbv_ledger_signals(watch->ledger);
    return signals->crumbs && bbv_ledger_sharing(watch->ledger).holding &&
           signals->gathered_at < BBV_LIMIT;
}

struct attempt {
    struct bbv_watch *watch;
    enum bbv_task task;
    int64_t wanted, last_moved;
    bool examined;
};

static bool may_proceed(void *context, int64_t bytes)
{
    (void)bytes;
    const struct attempt *attempt = context;
    const struct bbv_watch *watch = attempt->watch;
    const struct bbv_signals *signals = bbv_ledger_signals(watch->ledger);
    return signals->wanted == attempt->wanted &&
           (bbv_quiet_for(watch) >= BBV_QUIET ||
            signals->hurry >= bbv_ledger_facts(watch->ledger).since ||
            (attempt->task == BBV_TASK_FINISH && bbv_now() - watch->closed_at > BBV_COURTESY));
}

/* While ranks hold the file they answer for it, and so does a job that has not been out of sight.
 */
static bool unanswered_for(void *context)
{
    struct attempt *attempt = context;
    int64_t now = bbv_now();
    bool doubtful =
        now - attempt->last_moved > STALL || (!attempt->watch->job_lives && !attempt->examined);
    attempt->last_moved = now;
    doubtful = doubtful && bbv_ledger_has_other(attempt->watch->ledger, BBV_HOLDER) <= 0;
    attempt->examined |= doubtful;
    return doubtful;
}

static int land(struct bbv_watch *watch, enum bbv_task task, int64_t chosen_at)
{
    struct bbv_ledger *ledger = watch->ledger;
    struct bbv_signals *signals = bbv_ledger_signals(ledger);
    struct attempt attempt = {watch, task, signals->wanted, chosen_at, false};
    struct bbv_witness witness = {true, unanswered_for, &attempt};
    struct bbv_landing landing = {.outlet.fd = destination_of(watch),
                                  .durably = task == BBV_TASK_AGED && !signals->eager};
    if (task >= BBV_TASK_URGENT || landing.outlet.fd < 0)
        return bbv_drain(ledger, landing, witness);

    landing.only_if_long = task == BBV_TASK_LONG_EXTENTS;
    landing.proceed = may_proceed;
    landing.context = &attempt;
    if (bbv_ledger_lock(ledger, BBV_LOCK_WRITER, F_WRLCK, false))
        return -EINTR;
    int error = bbv_land_leased(ledger, landing, witness);
    bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    return error;
}

/* If the nodes cannot forward, each may still land what it has. */
static int write_back(struct bbv_watch *watch, enum bbv_task task, int64_t chosen_at)
{
    struct bbv_signals *signals = bbv_ledger_signals(watch->ledger);
    int64_t began = bbv_now();
    bool last = watch->closed_at;
    if (bbv_awaits_crumbs(watch)) {
        if (task == BBV_TASK_LONG_EXTENTS &&
            bbv_ledger_facts(watch->ledger).bytes < WORTH_FORWARDING)
            return -EAGAIN;
        bbv_ask_all(watch->ledger, BBV_ASK_ALL_FORWARD);
        signals->gathered_at = last ? BBV_LIMIT : began;
        task = task == BBV_TASK_FINISH ? BBV_TASK_URGENT : task;
    }
    bool pending = bbv_ledger_holds_data(watch->ledger);
    int error = pending ? land(watch, task, chosen_at) : 0;
    if (!error || error == -EINTR) {
        signals->hidden += bbv_now() - began;
        signals->write_backs += pending && !error;
    }
    return error;
}

static int recover(struct bbv_watch *watch)
{
    struct bbv_facts facts = bbv_ledger_facts(watch->ledger);
    bool pending = bbv_ledger_holds_data(watch->ledger);
    int error = bbv_recover(watch->ledger, (struct bbv_recovery){.landing.durably = true});
    if (!error && pending)
        bbv_report_recovered(facts.path, facts.bytes);
    return error;
}

static int yield(struct bbv_ledger *ledger, int fd)
{
    if (bbv_marker_asked(fd) <= 0)
        return 0;
    bbv_sharing_contest(ledger);
    int settled = bbv_settle_unordered(ledger, fd);
    if (settled >= 0)
        bbv_mark_yielded(ledger, fd);
    return settled < 0 ? settled : 0;
}

static int note_contents(struct bbv_ledger *ledger, int fd)
{
    if (bbv_ledger_lock(ledger, BBV_LOCK_WRITER, F_WRLCK, false))
        return -EINTR;
    if (!bbv_ledger_preimage(ledger)->known && bbv_ledger_holds_data(ledger)) {
        bbv_ledger_cut(ledger, BBV_CUT_ALL);
        bbv_contents_note(ledger, fd);
    }
    bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    return 0;
}

static int retire(struct bbv_watch *watch, int fd)
{
    int retired = bbv_retire(watch->ledger, fd, false);
    if (retired > 0 && watch->abandoned)
        bbv_report_recovered(bbv_ledger_facts(watch->ledger).path, watch->abandoned);
    return retired;
}

int bbv_watch_run(struct bbv_watch *watch, enum bbv_task task, int64_t chosen_at)
{
    struct bbv_ledger *ledger = watch->ledger;
    if (task <= BBV_TASK_RECOVER)
        return task == BBV_TASK_RECOVER ? recover(watch) : write_back(watch, task, chosen_at);
    /* The marker can be tended without the right to write. */
    int fd = task == BBV_TASK_YIELD || !bbv_ledger_mark(ledger) ? -1 : destination_of(watch);
    fd = fd < 0 ? watch->found : fd;
    if (task == BBV_TASK_YIELD || task == BBV_TASK_RETIRE)
        return task == BBV_TASK_YIELD ? yield(ledger, fd) : retire(watch, fd);
    if (task == BBV_TASK_NOTE)
        return note_contents(ledger, fd);
    if (task != BBV_TASK_SHOW_LIFE)
        bbv_stamp(ledger, fd, bbv_ledger_has_other(ledger, BBV_HOLDER) > 0);
    if (task != BBV_TASK_STAMP)
        bbv_mark_as(ledger, fd, task == BBV_TASK_GIVE_UP ? BBV_MARK_FAILED : BBV_MARK_CLOSED, true);
    return 0;
}

/* A round that began after a question came has answered it. */
static int64_t lead(struct bbv_watch *watch, enum bbv_question question, int64_t came_at)
{
    pthread_mutex_lock(&watch->leading);
    if (watch->rounds[question].began <= came_at) {
        watch->rounds[question].began = bbv_now();
        watch->rounds[question].answer = bbv_lead_all(watch->ledger, question);
    }
    int64_t answer = watch->rounds[question].answer;
    pthread_mutex_unlock(&watch->leading);
    return answer;
}

static int land_on_request(struct bbv_watch *watch, int64_t came_at)
{
    return bbv_ledger_holds_data(watch->ledger)
               ? bbv_first_error(land(watch, BBV_TASK_URGENT, came_at), 1)
               : 0;
}

int64_t bbv_watch_answer(struct bbv_watch *watch, const struct bbv_request *request,
                         int64_t came_at)
{
    struct bbv_ledger *ledger = watch->ledger;
    switch (request->question) {
    case BBV_ASK_END:
        return bbv_ledger_pending(ledger, BBV_NOTHING).end;
    case BBV_ASK_STOP:
        bbv_group_stop(ledger);
        return 0;
    case BBV_ASK_SYNC:
        return bbv_ledger_sync(ledger);
    case BBV_ASK_SETTLE:
        return !bbv_ledger_pending(ledger, request->span).touches ? 0
               : bbv_ledger_holds_crumbs(ledger)                  ? -EAGAIN
                                                                  : land_on_request(watch, came_at);
    case BBV_ASK_LAND:
        return land_on_request(watch, came_at);
    case BBV_ASK_FORWARD:
        return bbv_forward_held(&watch->kept);
    default:
        return lead(watch, request->question, came_at);
    }
}

int bbv_watch_take(struct bbv_watch *watch, const struct bbv_request *request,
                   struct bbv_write *piece, int socket)
{
    bool forwarded = request->question == BBV_ASK_KEEP;
    struct bbv_log *log = &watch->intake;
    pthread_mutex_lock(&watch->appending);
    log->capacity = forwarded ? BBV_LIMIT : bbv_ledger_signals(watch->ledger)->capacity;
    int error = bbv_log_prepare(log, piece);
    /* A sender that has given up has written these bytes, and perhaps newer ones, another way. */
    if (!error &&
        ((error = bbv_await_socket(socket, POLLRDHUP, 0) == -ETIMEDOUT ? 0 : -ECONNRESET) ||
         (error = bbv_log_commit(log, forwarded ? BBV_FORWARDED : BBV_OF_GROUP, request->age)) ==
             -EAGAIN))
        bbv_log_abandon(log);
    pthread_mutex_unlock(&watch->appending);
    return error;
}
