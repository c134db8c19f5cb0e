#include "agent/client.h"

#include "agent/recall.h"
#include "base/settings.h"
#include "base/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_FAILURES 3
#define MOST_VARIABLES 32

/* A waking agent looks at its ledgers more often than this. */
#define AGENT_SILENCE (500 * BBV_MILLISECOND)

void bbv_agent_link_start(struct bbv_agent_link *link, const struct bbv_staging *staging,
                          const char *program)
{
    *link = (struct bbv_agent_link){.staging = staging, .program = program, .socket = -1};
    pthread_mutex_init(&link->mutex, NULL);
}

void bbv_agent_link_close(struct bbv_agent_link *link)
{
    if (link->socket >= 0) {
        shutdown(link->socket, SHUT_RDWR);
        close(link->socket);
    }
    link->socket = -1;
}

/* Ranks of one job on one node agree on this; if they did not, there would only be more agents. */
static void name_socket(char name[BBV_NAME_BYTES])
{
    static const char *const JOB_VARIABLES[] = {"PMIX_NAMESPACE", "SLURM_JOB_ID", "SLURM_STEP_ID"};
    uint64_t job = 0;
    for (size_t i = 0; i < BBV_COUNT(JOB_VARIABLES); i++) {
        const char *value = getenv(JOB_VARIABLES[i]);
        if (value)
            job = XXH3_64bits_withSeed(value, strlen(value), job);
    }
    snprintf(name, BBV_NAME_BYTES, "%" PRIx64 BBV_AGENT_SUFFIX, job ? job : (uint64_t)getppid());
}

/* The agent forks once it is ready, so the program is left with no child to trip over. */
static int spawn(const struct bbv_agent_link *link, const char *name, int listener)
{
    char *variables[MOST_VARIABLES + 1] = {0};
    size_t count = 0;
    for (char **entry = environ; entry && *entry && count < MOST_VARIABLES; entry++)
        if (bbv_is_own_variable(*entry))
            variables[count++] = *entry;
    char dir[PATH_MAX];
    int error = bbv_path_of(link->staging->fd, dir);
    if (error)
        return error;
    strrchr(dir, '/')[1] = '\0';
    char *arguments[] = {"bbview", "agent", dir, (char *)name, NULL};

    sigset_t none;
    sigset_t all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t child;
    error = -posix_spawn_file_actions_adddup2(&actions, listener, BBV_AGENT_SOCKET_FD);
    if (!error)
        error = -posix_spawn(&child, link->program, &actions, &attributes, arguments, variables);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);

    /* If the program reaps it first, a failure shows when the socket turns out to be dead. */
    int status = 0;
    if (!error)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return error ? error : status ? -ECHILD : 0;
}

static int reach(struct bbv_agent_link *link)
{
    const struct bbv_staging *staging = link->staging;
    char name[BBV_NAME_BYTES];
    name_socket(name);
    int error = bbv_staging_lock_agents(staging, F_WRLCK);
    if (error)
        return error;
    int fd = bbv_agent_socket(staging, name, false);
    if (fd == -ENOENT || fd == -ECONNREFUSED) {
        unlinkat(staging->fd, name, 0);
        /* Connecting first means that nothing waits for the agent to come up. */
        int listener = bbv_agent_socket(staging, name, true);
        fd = listener < 0 ? listener : bbv_agent_socket(staging, name, false);
        error = fd < 0 ? fd : spawn(link, name, listener);
        if (listener >= 0)
            close(listener);
        if (error)
            unlinkat(staging->fd, name, 0);
    }
    bbv_staging_lock_agents(staging, F_UNLCK);
    if (fd < 0)
        return fd;
    link->socket = fd;
    link->connections++;
    return error;
}

int bbv_agent_tell(struct bbv_agent_link *link, enum bbv_order order,
                   const struct bbv_ledger *ledger, int passed)
{
    struct bbv_message message = {.order = order};
    if (ledger) {
        message.nonce = ledger->file->nonce;
        memcpy(message.ledger, ledger->name, sizeof message.ledger);
    }
    /* These two are no reason to wait for an agent, or to start one. */
    bool optional = order == BBV_AGENT_WAKE || order == BBV_AGENT_DISPOSE;
    int error = -ECHILD;
    pthread_mutex_lock(&link->mutex);
    while (link->failures < MOST_FAILURES && (link->socket >= 0 || !optional)) {
        error = link->socket < 0 ? reach(link) : 0;
        if (!error)
            error = bbv_message_send(link->socket, &message, passed, optional ? MSG_DONTWAIT : 0);
        if (!error || (optional && error == -EAGAIN)) {
            error = 0;
            break;
        }
        bbv_agent_link_close(link);
        if (++link->failures == MOST_FAILURES)
            bbv_say(BBV_WARN, "cannot start the agent %s: %s; files pass through to MPI",
                    link->program, strerror(-error));
    }
    pthread_mutex_unlock(&link->mutex);
    return error;
}

int bbv_agent_attend(struct bbv_agent_link *link, struct bbv_ledger *ledger, int destination,
                     int64_t *told)
{
    struct bbv_live *live = ledger->live;
    if (*told && *told == link->connections) {
        int64_t now = ledger->staging->usage->last_append;
        if (!live->agent_asleep && now - live->agent_seen < AGENT_SILENCE)
            return 0;
        live->agent_asleep = false;
        live->agent_seen = now;
        if (!bbv_agent_tell(link, BBV_AGENT_WAKE, NULL, -1))
            return 0;
    }
    /* A lost agent took its port with it. */
    if (*told)
        live->linked = false;
    int error = bbv_agent_tell(link, BBV_AGENT_WATCH, ledger, destination);
    live->agent_seen = bbv_now();
    *told = error ? 0 : link->connections;
    return error;
}

int bbv_agent_listen(struct bbv_agent_link *link, struct bbv_ledger *ledger, const char *interface,
                     struct bbv_address *address)
{
    static const uint8_t UNSET[BBV_TOKEN_BYTES];
    *address = (struct bbv_address){.file = ledger->file->nonce};
    if (TEMP_FAILURE_RETRY(getrandom(address->token, BBV_TOKEN_BYTES, 0)) != BBV_TOKEN_BYTES)
        return bbv_errno();
    bbv_ledger_enter(ledger);
    if (!memcmp(ledger->live->token, UNSET, BBV_TOKEN_BYTES))
        memcpy(ledger->live->token, address->token, BBV_TOKEN_BYTES);
    memcpy(address->token, ledger->live->token, BBV_TOKEN_BYTES);
    bbv_ledger_leave(ledger);

    int listener = bbv_recall_listen(interface, address);
    if (listener < 0)
        return listener;
    int error = bbv_agent_tell(link, BBV_AGENT_LISTEN, ledger, listener);
    close(listener);
    return error;
}
