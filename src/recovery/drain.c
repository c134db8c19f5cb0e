#include "recovery/drain.h"

#include "base/text.h"
#include "recovery/contents.h"
#include "store/pending.h"
#include "store/preimage.h"
#include "store/sharing.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define AGENT_SILENCE (5 * BBV_SECOND)

void bbv_warn_kept(const struct bbv_ledger *ledger, int error)
{
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    bbv_say(BBV_WARN, "%s: %s. Its staged data is kept in %s; %s", facts.path,
            facts.error == error ? facts.problem : strerror(-error), facts.staging->path,
            error == BBV_DOUBT
                ? "`bbview drain --discard` drops it, and --force puts it on top of the newer data"
            : error == -EBADMSG ? "`bbview drain --skip-damaged` lands the rest"
                                : "`bbview drain` lands it");
}

struct permit {
    struct bbv_ledger *ledger;
    int fd;
    struct bbv_witness witness;
    bool last; /* the file is being closed */
    bool granted;
};

static bool has_stalled(const struct bbv_witness *witness)
{
    return witness->stalled && witness->stalled(witness->context);
}

static void begin(void *context)
{
    struct permit *permit = context;
    if (!bbv_ledger_preimage(permit->ledger)->known)
        bbv_contents_note(permit->ledger, permit->fd);
    bbv_change_begin(permit->ledger);
}

static void end(void *context, bool flushed)
{
    struct permit *permit = context;
    /* Unless the job is there, a landing that has written nothing answers for nothing. */
    bool answers = permit->granted || (permit->witness.vouches && !permit->witness.stalled);
    bbv_change_end(permit->ledger, answers ? permit->fd : -1);
    if (answers && flushed && !permit->last)
        bbv_changes_done(permit->ledger, permit->fd);
}

static int permit_write(void *context, int64_t bytes)
{
    struct permit *permit = context;
    const struct bbv_witness *witness = &permit->witness;
    bool stalled = has_stalled(witness);
    int error = stalled || (!witness->vouches && !permit->granted)
                    ? bbv_examine(permit->ledger, permit->fd)
                    : 0;
    permit->granted = !error;
    if (error)
        return error;
    /* After a stall, so that the next one has only to compare what lands from now on. */
    if (stalled)
        bbv_contents_note(permit->ledger, permit->fd);
    return bbv_change_renew(permit->ledger, permit->fd, bytes,
                            witness->vouches && !witness->stalled);
}

int bbv_land_leased(struct bbv_ledger *ledger, struct bbv_landing landing,
                    struct bbv_witness witness)
{
    struct permit permit = {ledger, landing.outlet.fd, witness, landing.outlet.disposable, false};
    /* The contents can be examined only before the cut, and the time as late as possible. */
    int error = (!witness.vouches || has_stalled(&witness)) && bbv_ledger_holds_data(ledger)
                    ? bbv_examine(ledger, permit.fd)
                    : 0;
    if (error)
        return error;
    landing.outlet.permit = permit_write;
    landing.outlet.permit_context = &permit;
    landing.outlet.locks = bbv_ledger_sharing(ledger).members && !landing.crew;
    landing.begins = begin;
    landing.ends = end;
    return bbv_land(ledger, &landing);
}

static int drain_locked(struct bbv_ledger *ledger, struct bbv_landing landing,
                        struct bbv_witness witness)
{
    if (landing.copy || landing.dry_run) {
        int error = landing.copy || witness.vouches ? 0 : bbv_examine(ledger, landing.outlet.fd);
        return error ? error : bbv_land(ledger, &landing);
    }
    bool resumes = landing.proceed && bbv_ledger_resumable(ledger);
    int error = bbv_land_leased(ledger, landing, witness);
    return error || !resumes ? error : bbv_land_leased(ledger, landing, witness);
}

int bbv_drain(struct bbv_ledger *ledger, struct bbv_landing landing, struct bbv_witness witness)
{
    int given = landing.outlet.fd;
    if (given < 0)
        return given;
    bool reopens = !landing.dry_run && (fcntl(given, F_GETFL) & O_ACCMODE) == O_RDONLY;
    if (reopens && !bbv_ledger_holds_data(ledger))
        return 0;
    if (reopens && (landing.outlet.fd = bbv_reopen_to_write(given)) < 0) {
        bbv_ledger_fail(ledger, landing.outlet.fd, NULL);
        return landing.outlet.fd;
    }
    int error = bbv_ledger_lock(ledger, BBV_LOCK_WRITER, F_WRLCK, true);
    if (!error) {
        error = drain_locked(ledger, landing, witness);
        bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    }
    if (landing.outlet.fd != given)
        close(landing.outlet.fd);
    return error;
}

int bbv_retire_at_gate(struct bbv_ledger *ledger, int fd)
{
    if (bbv_ledger_has_other(ledger, BBV_HOLDER) || !bbv_ledger_seal(ledger))
        return 0;
    /* A ledger stays for as long as it is needed to take its marker off. */
    int error = fd < 0 ? 0 : bbv_mark_done(ledger, fd);
    error = error ? error : bbv_ledger_remove(ledger);
    return error ? error : 1;
}

int bbv_retire(struct bbv_ledger *ledger, int fd, bool wait)
{
    int error = bbv_ledger_lock(ledger, BBV_LOCK_GATE, F_WRLCK, wait);
    if (error)
        return error == -EAGAIN ? 0 : error;
    int result = bbv_retire_at_gate(ledger, fd);
    bbv_ledger_unlock(ledger, BBV_LOCK_GATE);
    return result;
}

/* Whether the agent still has work that dates from before a time. */
static bool agent_busy(struct bbv_ledger *ledger, int64_t began)
{
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    struct bbv_sharing sharing = bbv_ledger_sharing(ledger);
    bool work =
        (bbv_ledger_holds_data(ledger) && facts.since <= began) ||
        (sharing.holding && !sharing.members && bbv_ledger_signals(ledger)->gathered_at < began);
    return work && !facts.error && !facts.retired && bbv_ledger_has_other(ledger, BBV_AGENT) > 0 &&
           bbv_now() - bbv_max(bbv_ledger_signals(ledger)->agent_seen, began) < AGENT_SILENCE;
}

/* Returns when what is pending now has landed, or the agent has failed, gone or stalled. */
static void wait_for_agent(struct bbv_ledger *ledger, const struct bbv_landing *landing)
{
    struct bbv_signals *signals = bbv_ledger_signals(ledger);
    int64_t began = bbv_now();
    signals->hurry = began;
    for (int64_t landed = signals->landed_bytes; agent_busy(ledger, began);) {
        bbv_sleep(BBV_MILLISECOND);
        int64_t before = landed;
        landed = signals->landed_bytes;
        if (landing->proceed)
            landing->proceed(landing->context, landed - before);
    }
}

int bbv_recover_onto(struct bbv_ledger *ledger, int fd, struct bbv_recovery recovery)
{
    /* Only the agents can forward what the nodes hold, without which it lands as crumbs. */
    if (!recovery.landing.dry_run && bbv_ledger_sharing(ledger).holding)
        wait_for_agent(ledger, &recovery.landing);
    if (!bbv_ledger_holds_data(ledger))
        return 0;
    bool held = bbv_ledger_has_other(ledger, BBV_HOLDER) > 0;
    /* What has landed of it may be on a file that is no longer there. */
    if (recovery.force && !bbv_ledger_lock(ledger, BBV_LOCK_WRITER, F_WRLCK, true)) {
        bbv_ledger_set_frontier(ledger, 0);
        bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    }
    recovery.landing.outlet.fd = fd;
    int error = bbv_drain(ledger, recovery.landing,
                          (struct bbv_witness){.vouches = held || recovery.force});
    if (!recovery.landing.dry_run && error != BBV_DOUBT) {
        bbv_stamp(ledger, fd, held || recovery.force);
        if (error && !held)
            bbv_mark_as(ledger, fd, BBV_MARK_FAILED, true);
    }
    return error;
}

/* The file at the ledger's path, if it is the destination or `force` says that it will do. */
static int open_destination(struct bbv_ledger *ledger, bool force, bool create)
{
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    int found = open(facts.path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (found < 0 && errno == ENOENT && create)
        found = open(facts.path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (found < 0)
        return bbv_errno();
    struct stat status;
    int fd = fstat(found, &status) ? bbv_errno()
             : !S_ISREG(status.st_mode) || (!force && (int64_t)status.st_ino != facts.inode)
                 ? -ESTALE
                 : bbv_reopen_to_write(found);
    close(found);
    return fd;
}

static int recover_without(struct bbv_ledger *ledger, int error, struct bbv_recovery recovery)
{
    if (error == -ENOENT && recovery.force && recovery.landing.dry_run)
        return 0;
    if (error == -ENOENT || error == -ESTALE)
        return bbv_refuse(ledger, error == -ENOENT ? "it has been deleted or moved"
                                                   : "it has been replaced");
    bbv_ledger_fail(ledger, error, NULL);
    return error;
}

int bbv_recover(struct bbv_ledger *ledger, struct bbv_recovery recovery)
{
    int64_t began = bbv_now();
    bool dry_run = recovery.landing.dry_run;
    /* An agent holds the destination by descriptor, whatever has become of its name. */
    if (!dry_run && recovery.leave_to_agent)
        wait_for_agent(ledger, &recovery.landing);
    int fd = open_destination(ledger, false, false);
    if (!dry_run && fd < 0)
        wait_for_agent(ledger, &recovery.landing);
    bool held = bbv_ledger_has_other(ledger, BBV_HOLDER) > 0;
    bool attended = held || bbv_ledger_has_other(ledger, BBV_AGENT) > 0;
    bool pending =
        bbv_ledger_holds_data(ledger) && (bbv_ledger_facts(ledger).since <= began || !held);
    if (pending && fd < 0 && recovery.force && !attended)
        fd = open_destination(ledger, true, !dry_run);

    int error = 0;
    if (pending)
        error =
            fd < 0 ? recover_without(ledger, fd, recovery) : bbv_recover_onto(ledger, fd, recovery);
    else if (fd >= 0 && !dry_run && held)
        bbv_stamp(ledger, fd, true);
    bool gone = fd == -ENOENT || fd == -ESTALE;
    if (!error && !dry_run && !held && (fd >= 0 || (gone && !attended)))
        error = (int)bbv_min(bbv_retire(ledger, fd, true), 0);
    else if (!error && !held && fd < 0 && !gone)
        error = fd;
    if (fd >= 0)
        close(fd);
    return error;
}

int bbv_discard(struct bbv_ledger *ledger)
{
    int error = bbv_ledger_lock(ledger, BBV_LOCK_GATE, F_WRLCK, true);
    if (error)
        return error;
    error = bbv_ledger_has_other(ledger, BBV_HOLDER)
                ? -EBUSY
                : bbv_ledger_lock(ledger, BBV_LOCK_WRITER, F_WRLCK, true);
    if (!error) {
        bbv_ledger_signals(ledger)->signature = 0;
        bbv_ledger_cut(ledger, BBV_CUT_ALL);
        bbv_ledger_finish_cut(ledger, BBV_CUT_ALL, 0);
        int fd = open_destination(ledger, false, false);
        error = (int)bbv_min(bbv_retire_at_gate(ledger, fd), 0);
        if (fd >= 0)
            close(fd);
        bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    }
    bbv_ledger_unlock(ledger, BBV_LOCK_GATE);
    return error;
}
