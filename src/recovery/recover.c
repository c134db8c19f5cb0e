#include "recovery/recover.h"

#include "base/system.h"
#include "base/text.h"
#include "recovery/marker.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define AGENT_SILENCE (5 * BBV_SECOND)

int bbv_writable(int fd)
{
    return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? bbv_reopen(fd, O_WRONLY) : fd;
}

void bbv_warn_kept(const struct bbv_ledger *ledger, int error)
{
    const struct bbv_ledger_file *file = ledger->file;
    bbv_say(BBV_WARN, "%s: %s. Its staged data is kept in %s; `bbview drain%s` lands it",
            file->path, file->error == -error ? file->problem : strerror(-error),
            ledger->staging->path,
            error == BBV_DOUBT  ? " --force"
            : error == -EBADMSG ? " --skip-damaged"
                                : "");
}

static bool unattended(const struct bbv_ledger *ledger)
{
    return bbv_ledger_has_other(ledger, BBV_HOLDER) <= 0 &&
           bbv_ledger_has_other(ledger, BBV_AGENT) <= 0;
}

static int refuse(struct bbv_ledger *ledger, const char *reason)
{
    char problem[sizeof ledger->file->problem];
    snprintf(problem, sizeof problem, "%s since its data was staged", reason);
    bbv_ledger_fail(ledger, BBV_DOUBT, problem);
    return BBV_DOUBT;
}

/* Lands on `fd`. With nobody alive to vouch for it, the file must be as the job left it. */
static int land_checked(struct bbv_ledger *ledger, int fd, struct bbv_recovery recovery)
{
    int error = bbv_take_writer_lock(ledger, F_WRLCK, true);
    if (error)
        return error;
    bool suspect = !recovery.force && bbv_ledger_holds_data(ledger) &&
                   (unattended(ledger) || ledger->file->superseded);
    const char *doubt = suspect ? bbv_marker_doubt(ledger, fd) : NULL;
    if (doubt) {
        error = refuse(ledger, doubt);
    } else if (recovery.dry_run) {
        struct bbv_merge merge;
        bbv_ledger_cut(ledger);
        error = bbv_merge_open(&merge, ledger,
                               (struct bbv_merge_options){0, 1, recovery.landing.skip_damaged});
        if (error)
            bbv_ledger_fail(ledger, error, merge.problem);
        bbv_merge_close(&merge);
    } else {
        if (recovery.force)
            ledger->file->frontier = 0;
        ledger->live->resumable = false;
        recovery.landing.fd = bbv_writable(fd);
        error = recovery.landing.fd < 0 ? recovery.landing.fd : bbv_land(ledger, &recovery.landing);
        if (recovery.landing.fd >= 0 && recovery.landing.fd != fd)
            close(recovery.landing.fd);
        bbv_marker_stamp(ledger, fd);
        if (error && error != -EINTR && !bbv_ledger_has_other(ledger, BBV_HOLDER))
            bbv_marker_set(ledger, fd, BBV_MARK_FAILED);
    }
    bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    return error;
}

/* Renames a ledger out of the way of a new one for the same destination. */
static int set_aside(const struct bbv_staging *staging, const char *name)
{
    char aside[BBV_NAME_BYTES];
    snprintf(aside, sizeof aside, "aside-%" PRIx64 BBV_LEDGER_SUFFIX, (uint64_t)bbv_random());
    return renameat(staging->fd, name, staging->fd, aside) ? bbv_errno() : 0;
}

/* With the gate held and no holder: makes what an earlier job left fit for a new one.
 * -ESTALE if the ledger has made way for a fresh one. */
static int inherit(struct bbv_ledger *ledger, int fd, int *failure)
{
    struct bbv_ledger_file *file = ledger->file;
    if (bbv_ledger_holds_data(ledger)) {
        struct bbv_recovery recovery = {.landing.durably = unattended(ledger)};
        *failure = land_checked(ledger, fd, recovery);
        if (*failure)
            bbv_warn_kept(ledger, *failure);
        if (*failure != BBV_DOUBT && *failure)
            return *failure;
    }
    if (*failure || file->superseded) {
        *failure = 0;
        file->superseded = true;
        bbv_marker_retire(ledger, fd);
        int error = set_aside(ledger->staging, ledger->name);
        return error ? error : -ESTALE;
    }
    if (!file->path[0] && !ledger->live->holders)
        return 0;
    /* The old job's counts and peers died with it, and its agent must let go. */
    bbv_marker_retire(ledger, fd);
    bbv_ledger_remove(ledger);
    return ledger->live->retired ? -ESTALE : -EIO;
}

static int join(struct bbv_ledger *ledger, int fd, int *failure)
{
    int error = bbv_ledger_lock(ledger, BBV_LOCK_GATE, F_WRLCK, true);
    if (error)
        return error;
    int held = bbv_ledger_named(ledger) ? bbv_ledger_has_other(ledger, BBV_HOLDER) : -ESTALE;
    error = held < 0 ? held : held ? 0 : inherit(ledger, fd, failure);
    if (!error && !(error = bbv_ledger_announce(ledger, BBV_HOLDER, true))) {
        bbv_ledger_enter(ledger);
        ledger->live->holders++;
        bbv_ledger_leave(ledger);
    }
    bbv_ledger_unlock(ledger, BBV_LOCK_GATE);
    return error;
}

int bbv_attach(struct bbv_ledger *ledger, const struct bbv_staging *staging,
               struct bbv_identity identity, int fd, int *failure)
{
    char name[BBV_NAME_BYTES];
    bbv_ledger_name(identity, name);
    *failure = 0;
    /* Each turn means that someone removed the ledger in between, which does not go on. */
    int error = -ESTALE;
    for (int turn = 0; error == -ESTALE && turn < 1000; turn++) {
        error = bbv_ledger_open(ledger, staging, name, &identity);
        if (!error && (error = join(ledger, fd, failure)))
            bbv_ledger_close(ledger);
    }
    return error;
}

static bool retire_at_gate(struct bbv_ledger *ledger, int fd)
{
    if (!ledger->live->retired && !bbv_ledger_has_other(ledger, BBV_HOLDER) &&
        !bbv_ledger_holds_data(ledger)) {
        if (fd >= 0)
            bbv_marker_retire(ledger, fd);
        bbv_ledger_remove(ledger);
    }
    return ledger->live->retired;
}

bool bbv_retire(struct bbv_ledger *ledger, int fd, bool wait)
{
    if (bbv_ledger_lock(ledger, BBV_LOCK_GATE, F_WRLCK, wait))
        return false;
    bool retired = retire_at_gate(ledger, fd);
    bbv_ledger_unlock(ledger, BBV_LOCK_GATE);
    return retired;
}

void bbv_detach(struct bbv_ledger *ledger, int fd)
{
    bool gate = !bbv_ledger_lock(ledger, BBV_LOCK_GATE, F_WRLCK, true);
    bbv_ledger_enter(ledger);
    ledger->live->holders--;
    bbv_ledger_leave(ledger);
    bbv_ledger_announce(ledger, BBV_HOLDER, false);
    if (gate) {
        retire_at_gate(ledger, fd);
        bbv_ledger_unlock(ledger, BBV_LOCK_GATE);
    }
    bbv_ledger_close(ledger);
}

/* Returns when what is pending now has landed, or the agent has failed, gone or stalled. */
static void wait_for_agent(struct bbv_ledger *ledger, const struct bbv_landing *landing)
{
    struct bbv_live *live = ledger->live;
    int64_t began = bbv_now();
    int64_t landed = live->landed_bytes;
    live->hurry = began;
    while (bbv_ledger_has_other(ledger, BBV_AGENT) > 0 &&
           bbv_now() - bbv_max(live->agent_seen, began) < AGENT_SILENCE &&
           bbv_ledger_holds_data(ledger) && ledger->file->since <= began && !ledger->file->error) {
        bbv_sleep(BBV_MILLISECOND);
        int64_t before = landed;
        landed = live->landed_bytes;
        if (landing->proceed)
            landing->proceed(landing->context, landed - before);
    }
}

/* The file at the ledger's path, if it is the destination or `force` says that it will do. */
static int open_destination(const struct bbv_ledger *ledger, bool force, bool create)
{
    int fd = open(ledger->file->path,
                  O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | (create ? O_CREAT : 0), 0666);
    if (fd < 0)
        return errno == ELOOP ? -ESTALE : bbv_errno();
    struct stat status;
    int error = fstat(fd, &status) ? bbv_errno() : 0;
    if (!error &&
        (!S_ISREG(status.st_mode) || (!force && (int64_t)status.st_ino != ledger->file->inode)))
        error = -ESTALE;
    if (error)
        close(fd);
    return error ? error : fd;
}

int bbv_recover(struct bbv_ledger *ledger, struct bbv_recovery recovery)
{
    int64_t began = bbv_now();
    int fd = open_destination(ledger, false, false);
    /* An agent holds the destination by descriptor, whatever has become of its name. */
    if (!recovery.dry_run && (recovery.leave_to_agent || fd < 0))
        wait_for_agent(ledger, &recovery.landing);
    bool pending = bbv_ledger_holds_data(ledger) &&
                   (ledger->file->since <= began || bbv_ledger_has_other(ledger, BBV_HOLDER) <= 0);
    if (pending && fd < 0 && recovery.force && unattended(ledger))
        fd = open_destination(ledger, true, !recovery.dry_run);

    int error = 0;
    if (pending && fd >= 0)
        error = land_checked(ledger, fd, recovery);
    else if (pending && (fd == -ENOENT || fd == -ESTALE))
        error = recovery.force && recovery.dry_run && fd == -ENOENT
                    ? 0
                    : refuse(ledger, fd == -ENOENT ? "it has been deleted or moved"
                                                   : "it has been replaced");
    else if (pending)
        bbv_ledger_fail(ledger, error = fd, NULL);
    else if (fd >= 0 && !recovery.dry_run && bbv_ledger_has_other(ledger, BBV_HOLDER))
        bbv_marker_stamp(ledger, fd);
    /* A ledger stays for as long as it is needed to take its marker off. */
    if (!error && !recovery.dry_run && (fd >= 0 || fd == -ENOENT || fd == -ESTALE) &&
        (fd >= 0 || !bbv_ledger_has_other(ledger, BBV_AGENT)))
        bbv_retire(ledger, fd, true);
    if (fd >= 0)
        close(fd);
    return error;
}

int bbv_discard(struct bbv_ledger *ledger)
{
    int error = bbv_ledger_lock(ledger, BBV_LOCK_GATE, F_WRLCK, true);
    if (error)
        return error;
    error = bbv_ledger_has_other(ledger, BBV_HOLDER) ? -EBUSY
                                                     : bbv_take_writer_lock(ledger, F_WRLCK, true);
    if (!error) {
        bbv_ledger_cut(ledger);
        bbv_ledger_mark_landed(ledger);
        int fd = open_destination(ledger, false, false);
        retire_at_gate(ledger, fd);
        if (fd >= 0)
            close(fd);
        bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    }
    bbv_ledger_unlock(ledger, BBV_LOCK_GATE);
    return error;
}
