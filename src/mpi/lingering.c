#include "mpi/lingering.h"

#include "base/handlers.h"
#include "recovery/drain.h"
#include "recovery/strangers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct lingering {
    struct lingering *next;
    struct bbv_staging *staging;
    bool awaited_at_end;
    struct bbv_name name;
    char path[];
};

/* A signal handler may wait for it, so nothing is allocated or freed under it. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct lingering *first, **end = &first;

static void lock(void)
{
    bbv_handlers_hold();
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
    bbv_handlers_release();
}

static struct lingering *take_first(bool only_if_landed)
{
    lock();
    struct lingering *taken = first;
    if (taken && only_if_landed &&
        (!faccessat(bbv_staging_fd(taken->staging), taken->name.text, F_OK, 0) || errno != ENOENT ||
         bbv_staging_removed(taken->staging)))
        taken = NULL;
    if (taken && !(first = taken->next))
        end = &first;
    unlock();
    return taken;
}

int bbv_linger(struct bbv_area *area, const struct bbv_ledger *ledger, bool awaited_at_end)
{
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    size_t length = strlen(facts.path);
    struct lingering *file = calloc(1, sizeof *file + length + 1);
    if (!file)
        return -ENOMEM;
    file->staging = &area->staging;
    file->awaited_at_end = awaited_at_end;
    snprintf(file->name.text, sizeof file->name.text, "%s", facts.name);
    memcpy(file->path, facts.path, length);
    bbv_watch_for(&bbv_process.closed_files);
    /* Files land roughly in order, so dropping a few of the oldest keeps the list short. */
    free(take_first(true));
    free(take_first(true));
    lock();
    *end = file;
    end = &file->next;
    unlock();
    return 0;
}

/* Without the staging directory the agent lands from open descriptors, and takes the marker off. */
static int await_one(const struct lingering *file)
{
    struct bbv_ledger *ledger;
    int error = bbv_ledger_open(&ledger, file->staging, file->name.text, NULL);
    if (error)
        return error != -ENOENT                     ? error
               : bbv_staging_removed(file->staging) ? bbv_strangers_await_at(file->path, false)
                                                    : 0;
    if ((error = bbv_recover(ledger, (struct bbv_recovery){.leave_to_agent = true})))
        bbv_warn_kept(ledger, error);
    bbv_ledger_close(ledger);
    return error;
}

int bbv_await_lingering(bool at_end)
{
    /* The list stays as it is until the end, because another thread may be waiting for it too. */
    int error = 0;
    lock();
    for (const struct lingering *file = first; file; file = file->next)
        if (!at_end || file->awaited_at_end)
            error = bbv_first_error(error, await_one(file));
    unlock();
    for (struct lingering *file; at_end && (file = take_first(false));)
        free(file);
    return error;
}
