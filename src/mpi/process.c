#include "mpi/process.h"

#include "agent/connection.h"
#include "base/handlers.h"
#include "recovery/lease.h"
#include "recovery/strangers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

_Atomic int bbv_watching;
struct bbv_process bbv_process;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t areas_in_use = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic(struct bbv_area *) areas;

/* A forked child is an outsider, and may have been handed our locks in any state. */
static void stop_watching(void)
{
    bbv_watching = 0;
}

void bbv_process_start(void)
{
    static const char *const PSEUDO[] = {"/proc/self", "/sys/kernel"};
    pthread_atfork(NULL, NULL, stop_watching);
    /* Files get their times from a clock that lags by up to a tick. */
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    bbv_process.started_at = bbv_nanoseconds(now);
    bbv_process.id = getpid();
    bbv_process.user = geteuid();
    struct stat status;
    for (size_t i = 0; i < BBV_COUNT(PSEUDO); i++)
        bbv_process.pseudo_devices[i] = stat(PSEUDO[i], &status) ? 0 : status.st_dev;
}

struct bbv_settings bbv_process_settings(bool speaks)
{
    static _Atomic uint64_t seen = 1;
    uint64_t digest = 0;
    for (char **entry = environ; entry && *entry; entry++)
        if (bbv_is_own_variable(*entry))
            digest += XXH3_64bits(*entry, strlen(*entry));
    struct bbv_settings settings =
        bbv_settings_from_environment(atomic_exchange(&seen, digest) != digest && speaks);
    bbv_set_level((enum bbv_level)settings.level);
    return settings;
}

bool bbv_is_recent(const struct bbv_glance *glance)
{
    return glance->changed_at >= bbv_process.started_at - BBV_CLOCK_ERROR;
}

void bbv_watch_for(_Atomic bool *flag)
{
    if (!atomic_exchange(flag, true))
        bbv_watching++;
}

struct leftovers {
    struct bbv_staging *staging;
    bool unheld, unattended;
};

static int inspect(void *context, const char *name)
{
    struct leftovers *found = context;
    struct bbv_ledger *ledger;
    if (found->unattended || bbv_ledger_open(&ledger, found->staging, name, NULL))
        return 0;
    /* One that has never been joined is being made by another rank just now. */
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    if ((facts.path[0] || facts.holders) && facts.error != BBV_DOUBT && !facts.superseded &&
        !bbv_ledger_has_other(ledger, BBV_HOLDER)) {
        found->unheld = true;
        found->unattended = !bbv_ledger_has_other(ledger, BBV_AGENT);
    }
    bbv_ledger_close(ledger);
    return 0;
}

static int add_area(const char *dir, bool create, struct bbv_area **added)
{
    size_t length = strlen(dir) + 1;
    struct bbv_area *area = malloc(sizeof *area + length);
    int error = area ? bbv_staging_open(&area->staging, dir, create) : -ENOMEM;
    if (error) {
        free(area);
        return error;
    }
    memcpy(area->dir, dir, length);
    bbv_client_start(&area->agent, &area->staging);
    struct leftovers found = {.staging = &area->staging};
    if (bbv_staging_each(&area->staging, BBV_LEDGER_SUFFIX, inspect, &found) || found.unheld)
        bbv_watch_for(&bbv_process.closed_files);
    if (found.unattended)
        bbv_agent_tell(&area->agent, BBV_AGENT_SWEEP);
    area->next = areas;
    areas = area;
    *added = area;
    return 0;
}

int bbv_area_get(const char *dir, bool create, struct bbv_area **area)
{
    pthread_mutex_lock(&mutex);
    *area = areas;
    while (*area && (strcmp((*area)->dir, dir) != 0 || bbv_staging_removed(&(*area)->staging)))
        *area = (*area)->next;
    int error = *area ? 0 : add_area(dir, create, area);
    pthread_mutex_unlock(&mutex);
    return error;
}

int bbv_areas_visit(int fd, enum bbv_purpose purpose, int64_t *own)
{
    int result = 0;
    /* Any thread may be here, in a POSIX call, while MPI ends. */
    pthread_rwlock_rdlock(&areas_in_use);
    for (struct bbv_area *area = areas; area && result >= 0; area = area->next) {
        int settled = bbv_visit_ledger(&area->staging, fd, purpose, own);
        result = settled ? settled : result;
    }
    pthread_rwlock_unlock(&areas_in_use);
    return result;
}

void bbv_areas_visit_all(void)
{
    pthread_rwlock_rdlock(&areas_in_use);
    for (struct bbv_area *area = areas; area; area = area->next)
        bbv_visit_all(&area->staging, true);
    pthread_rwlock_unlock(&areas_in_use);
}

void bbv_process_end(void)
{
    bbv_watching -= atomic_exchange(&bbv_process.closed_files, false) +
                    atomic_exchange(&bbv_process.has_peers, false);
    bbv_handlers_hold();
    pthread_rwlock_wrlock(&areas_in_use);
    struct bbv_area *area = atomic_exchange(&areas, NULL);
    pthread_rwlock_unlock(&areas_in_use);
    bbv_handlers_release();
    while (area) {
        struct bbv_area *next = area->next;
        bbv_client_close(&area->agent);
        bbv_staging_close(&area->staging);
        free(area);
        area = next;
    }
    bbv_connections_forget();
    bbv_log_forget_buffer();
}
