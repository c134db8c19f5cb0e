/* How the users of a ledger keep apart, and know of each other's deaths. */
#include "base/handlers.h"
#include "base/system.h"
#include "base/text.h"
#include "store/inside.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define SPINS 200

/* An agent with work in hand shows life several times a second, whatever the file system does. */
#define AGENT_PATIENCE (10 * BBV_SECOND)

int bbv_ledger_fd(struct bbv_ledger *ledger)
{
    int fd = bbv_kept_fd(&ledger->kept);
    return fd >= 0 ? fd
                   : bbv_kept_reopen(&ledger->kept, bbv_staging_fd(ledger->staging),
                                     ledger->name.text, O_RDWR);
}

static const struct bbv_ranges ANYWHERE = {1, {{0, BBV_LIMIT}}};

bool bbv_any_slot_pending(const struct bbv_ledger_file *file)
{
    for (int64_t i = 0; i < file->slot_count; i++)
        if (file->slots[i].serial && bbv_slot_head(file, &file->slots[i]) < file->slots[i].tail)
            return true;
    return false;
}

/* Nothing says on which side of a cut the lost ranges were, so they stay until the next one. */
void bbv_rebuild_summary(struct bbv_ledger *ledger)
{
    struct bbv_live *live = ledger->live;
    live->fresh = ANYWHERE;
    live->fresh.count = bbv_any_slot_pending(ledger->file);
    live->older.count = live->known_size = 0;
    live->resumable = false;
    if (live->group.nodes) {
        live->held = live->homed = ANYWHERE;
        live->sharing.news++;
    }
}

void bbv_ledger_enter(struct bbv_ledger *ledger)
{
    struct bbv_live *live = ledger->live;
    bbv_handlers_hold();
    /* The ranks of a collective write all come at once, and each stays only a moment. */
    int result = EBUSY;
    for (int turn = 0; result == EBUSY && turn < SPINS; turn++)
        result = pthread_mutex_trylock(&live->mutex);
    if ((result == EBUSY ? pthread_mutex_lock(&live->mutex) : result) != EOWNERDEAD)
        return;
    bbv_rebuild_summary(ledger);
    pthread_mutex_consistent(&live->mutex);
}

void bbv_ledger_leave(struct bbv_ledger *ledger)
{
    pthread_mutex_unlock(&ledger->live->mutex);
    bbv_handlers_release();
}

static int lock_byte(struct bbv_ledger *ledger, int byte, short type, bool wait)
{
    int fd = bbv_ledger_fd(ledger);
    return fd < 0 ? fd : bbv_lock(fd, type, (struct bbv_span){byte, byte + 1}, wait);
}

void bbv_ledger_end_stopped_agent(struct bbv_ledger *ledger, int64_t waiting_since)
{
    const struct bbv_live *live = ledger->live;
    int agent = live->agent;
    if (agent <= 0 || agent == getpid() ||
        bbv_now() - bbv_max(waiting_since, live->signals.agent_seen) < AGENT_PATIENCE ||
        bbv_ledger_has_other(ledger, BBV_AGENT) <= 0)
        return;
    char path[32];
    char status[64];
    snprintf(path, sizeof path, "/proc/%d/stat", agent);
    if (strstr(bbv_read_text(path, status, sizeof status), " (bbview) T ") && !kill(agent, SIGKILL))
        bbv_say(BBV_WARN, "%s: ended the agent, which had been stopped", ledger->file->path);
}

static int take(struct bbv_ledger *ledger, enum bbv_ledger_lock lock, short type, bool wait)
{
    if (wait ? pthread_mutex_lock(&ledger->threads[lock])
             : pthread_mutex_trylock(&ledger->threads[lock]))
        return -EAGAIN;
    /* A wait that an agent may cause is made of tries, since the kernel's has no limit. */
    bool ready = ledger->file && ledger->file->version == BBV_FORMAT_VERSION;
    int error = lock_byte(ledger, (int)lock, type, false);
    if (error == -EAGAIN && ready && lock == BBV_LOCK_WRITER)
        ledger->live->signals.wanted++;
    for (int64_t began = error ? bbv_now() : 0; error == -EAGAIN && wait;) {
        bool patient = !ready || bbv_ledger_has_other(ledger, BBV_AGENT) <= 0;
        if (!patient) {
            bbv_sleep(
                bbv_min((bbv_now() - began) / 16 + 20 * BBV_MICROSECOND, 5 * BBV_MILLISECOND));
            bbv_ledger_end_stopped_agent(ledger, began);
            ledger->live->signals.wanted += lock == BBV_LOCK_WRITER;
        }
        error = lock_byte(ledger, (int)lock, type, patient);
    }
    if (error)
        pthread_mutex_unlock(&ledger->threads[lock]);
    return error;
}

int bbv_ledger_lock(struct bbv_ledger *ledger, enum bbv_ledger_lock lock, short type, bool wait)
{
    bbv_handlers_hold();
    int error = take(ledger, lock, type, wait);
    if (error)
        bbv_handlers_release();
    return error;
}

void bbv_ledger_unlock(struct bbv_ledger *ledger, enum bbv_ledger_lock lock)
{
    lock_byte(ledger, (int)lock, F_UNLCK, false);
    pthread_mutex_unlock(&ledger->threads[lock]);
    bbv_handlers_release();
}

int bbv_ledger_announce(struct bbv_ledger *ledger, enum bbv_presence presence, bool present)
{
    int error = lock_byte(ledger, (int)presence, present ? F_RDLCK : F_UNLCK, false);
    if (presence == BBV_HOLDER && !(present && error))
        ledger->live->holders += present ? 1 : -1;
    else if (!error && present)
        ledger->live->agent = getpid();
    return error;
}

int bbv_ledger_has_other(struct bbv_ledger *ledger, enum bbv_presence presence)
{
    int fd = bbv_ledger_fd(ledger);
    return fd < 0 ? fd : bbv_locked_by_other(fd, (struct bbv_span){presence, presence + 1});
}
