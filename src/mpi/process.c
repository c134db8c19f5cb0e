#include "mpi/process.h"

#include "agent/settle.h"
#include "recovery/recover.h"
#include "store/log.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct lingering {
    struct lingering *next;
    struct bbv_area *area;
    bool awaited_at_end;
    char name[BBV_NAME_BYTES];
};

_Atomic int bbv_watching;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t areas_in_use = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic(struct bbv_area *) areas;
static struct lingering *lingering;
static atomic_bool closed_files;
static char agent_program[PATH_MAX];

/* A forked child is an outsider, and may have been handed our locks in any state. */
static void stop_watching(void)
{
    bbv_watching = 0;
}

/* The command lies at a fixed place from the back end, so an installed tree can be moved. */
static void start_once(void)
{
    pthread_atfork(NULL, NULL, stop_watching);
    Dl_info self;
    char library[PATH_MAX];
    if (!dladdr((void *)&bbv_watching, &self) || !realpath(self.dli_fname, library))
        return;
    *strrchr(library, '/') = '\0';
    if (snprintf(agent_program, PATH_MAX, "%s/../" BBV_BIN_FROM_LIB "/bbview", library) >= PATH_MAX)
        agent_program[0] = '\0';
}

struct bbv_settings bbv_process_settings(bool speaks)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic uint64_t seen;
    pthread_once(&once, start_once);
    uint64_t digest = 0;
    for (char **entry = environ; entry && *entry; entry++)
        if (bbv_is_own_variable(*entry))
            digest += XXH3_64bits(*entry, strlen(*entry));
    struct bbv_settings settings =
        bbv_settings_from_environment(atomic_exchange(&seen, digest) != digest && speaks);
    bbv_set_level((enum bbv_level)settings.level);
    return settings;
}

void bbv_watch_closed_files(void)
{
    if (!atomic_exchange(&closed_files, true))
        bbv_watching++;
}

bool bbv_watches_closed_files(void)
{
    return closed_files;
}

struct leftovers {
    const struct bbv_staging *staging;
    bool unheld, unattended;
};

static int inspect(void *context, const char *name)
{
    struct leftovers *found = context;
    struct bbv_ledger ledger;
    if (found->unattended || bbv_ledger_open(&ledger, found->staging, name, NULL))
        return 0;
    /* One that has never been joined is being made by another rank just now. */
    if ((ledger.file->path[0] || ledger.live->holders) && ledger.file->error != -BBV_DOUBT &&
        !ledger.file->superseded && !bbv_ledger_has_other(&ledger, BBV_HOLDER)) {
        found->unheld = true;
        found->unattended = !bbv_ledger_has_other(&ledger, BBV_AGENT);
    }
    bbv_ledger_close(&ledger);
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
    bbv_agent_link_start(&area->agent, &area->staging, agent_program);
    struct leftovers found = {.staging = &area->staging};
    if (bbv_staging_each(&area->staging, BBV_LEDGER_SUFFIX, inspect, &found) || found.unheld)
        bbv_watch_closed_files();
    if (found.unattended)
        bbv_agent_tell(&area->agent, BBV_AGENT_SWEEP, NULL, -1);
    area->next = areas;
    areas = area;
    *added = area;
    return 0;
}

int bbv_area_get(const char *dir, bool create, struct bbv_area **area)
{
    pthread_mutex_lock(&mutex);
    struct stat status;
    *area = areas;
    while (*area && (strcmp((*area)->dir, dir) != 0 ||
                     (!fstat((*area)->staging.fd, &status) && !status.st_nlink)))
        *area = (*area)->next;
    int error = *area ? 0 : add_area(dir, create, area);
    pthread_mutex_unlock(&mutex);
    return error;
}

int bbv_areas_settle(struct bbv_identity identity, bool doomed)
{
    char name[BBV_NAME_BYTES];
    int result = 0;
    /* Any thread may be here, in a POSIX call, while MPI ends. */
    pthread_rwlock_rdlock(&areas_in_use);
    for (struct bbv_area *area = areas; area && result >= 0; area = area->next) {
        bbv_ledger_name(identity, name);
        int settled = bbv_settle_file(&area->staging, name, doomed);
        result = settled ? settled : result;
    }
    pthread_rwlock_unlock(&areas_in_use);
    return result;
}

int bbv_linger(struct bbv_area *area, const struct bbv_ledger *ledger, bool awaited_at_end)
{
    struct lingering *entry = malloc(sizeof *entry);
    if (!entry)
        return -ENOMEM;
    bbv_watch_closed_files();
    pthread_mutex_lock(&mutex);
    /* Files land roughly in order, so dropping a few of the oldest keeps the list short. */
    for (int i = 0; i < 2 && lingering; i++)
        if (faccessat(lingering->area->staging.fd, lingering->name, F_OK, 0) && errno == ENOENT) {
            struct lingering *landed = lingering;
            lingering = landed->next;
            free(landed);
        }
    *entry = (struct lingering){.area = area, .awaited_at_end = awaited_at_end};
    memcpy(entry->name, ledger->name, sizeof entry->name);
    struct lingering **last = &lingering;
    while (*last)
        last = &(*last)->next;
    *last = entry;
    pthread_mutex_unlock(&mutex);
    return 0;
}

static int await_one(const struct lingering *entry)
{
    struct bbv_ledger ledger;
    int error = bbv_ledger_open(&ledger, &entry->area->staging, entry->name, NULL);
    if (error)
        return error == -ENOENT ? 0 : error;
    if ((error = bbv_recover(&ledger, (struct bbv_recovery){.leave_to_agent = true})))
        bbv_warn_kept(&ledger, error);
    bbv_ledger_close(&ledger);
    return error;
}

int bbv_await_lingering(bool at_end)
{
    /* The list stays as it is until the end, because another thread may be waiting for it too. */
    int error = 0;
    pthread_mutex_lock(&mutex);
    for (const struct lingering *entry = lingering; entry; entry = entry->next)
        if (!at_end || entry->awaited_at_end)
            error = bbv_first_error(error, await_one(entry));
    while (at_end && lingering) {
        struct lingering *entry = lingering;
        lingering = entry->next;
        free(entry);
    }
    pthread_mutex_unlock(&mutex);
    return error;
}

void bbv_process_end(void)
{
    if (atomic_exchange(&closed_files, false))
        bbv_watching--;
    pthread_rwlock_wrlock(&areas_in_use);
    struct bbv_area *area = atomic_exchange(&areas, NULL);
    pthread_rwlock_unlock(&areas_in_use);
    while (area) {
        struct bbv_area *next = area->next;
        bbv_agent_link_close(&area->agent);
        bbv_staging_close(&area->staging);
        free(area);
        area = next;
    }
    bbv_log_forget_buffer();
}
