#include "agent/client.h"

#include "agent/network.h"
#include "base/installation.h"
#include "base/scheduler.h"
#include "base/settings.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_FAILURES 3
#define MOST_VARIABLES 64

/* A waking agent looks at its ledgers more often than this. */
#define AGENT_SILENCE (500 * BBV_MILLISECOND)

void bbv_client_start(struct bbv_client *client, struct bbv_staging *staging)
{
    *client = (struct bbv_client){.staging = staging, .socket.fd = -1};
    pthread_mutex_init(&client->mutex, NULL);
}

void bbv_client_close(struct bbv_client *client)
{
    shutdown(bbv_kept_fd(&client->socket), SHUT_RDWR);
    bbv_kept_close(&client->socket);
}

/* Ranks of one job on one node agree on this; if they did not, there would only be more agents.
 * Agents of other versions speak another protocol. */
static struct bbv_name socket_name(void)
{
    static const char *const JOB_VARIABLES[] = {"PMIX_NAMESPACE", "SLURM_STEP_ID"};
    const char *id = bbv_scheduler_job();
    uint64_t job = id ? XXH3_64bits(id, strlen(id)) : 0;
    for (size_t i = 0; i < BBV_COUNT(JOB_VARIABLES); i++) {
        const char *value = getenv(JOB_VARIABLES[i]);
        if (value)
            job = XXH3_64bits_withSeed(value, strlen(value), job);
    }
    struct bbv_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64 "-%d" BBV_AGENT_SUFFIX,
             job ? job : (uint64_t)getppid(), BBV_FORMAT_VERSION);
    return name;
}

/* The agent forks once it is ready, so the program is left with no child to trip over. */
static int spawn(const struct bbv_client *client, const char *name, int listener)
{
    char *variables[MOST_VARIABLES + 1] = {0};
    size_t count = 0;
    for (char **entry = environ; entry && *entry && count < MOST_VARIABLES; entry++)
        if (bbv_settings_depend_on(*entry))
            variables[count++] = *entry;
    char dir[PATH_MAX];
    char program[PATH_MAX];
    int error = bbv_first_error(bbv_path_of(bbv_staging_fd(client->staging), dir),
                                bbv_installed("bbview", program));
    if (error)
        return error;
    strrchr(dir, '/')[1] = '\0';
    char *arguments[] = {"bbview", "agent", dir, (char *)name, NULL};

    /* SIGTERM is held back until the agent is ready to land on it. */
    sigset_t held;
    sigset_t all;
    sigemptyset(&held);
    sigaddset(&held, SIGTERM);
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &held);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t child;
    error = -posix_spawn_file_actions_adddup2(&actions, listener, BBV_AGENT_SOCKET_FD);
    if (!error)
        error = -posix_spawn(&child, program, &actions, &attributes, arguments, variables);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);

    /* If the program reaps it first, a failure shows when the socket turns out to be dead. */
    int status = 0;
    if (!error)
        TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    return error ? error : status ? -ECHILD : 0;
}

static int reach(struct bbv_client *client)
{
    struct bbv_staging *staging = client->staging;
    struct bbv_name name = socket_name();
    int lock = bbv_staging_lock_agents(staging);
    if (lock < 0)
        return lock;
    int error = 0;
    int fd = bbv_agent_socket(staging, name.text, false);
    if (fd == -ENOENT || fd == -ECONNREFUSED) {
        unlinkat(bbv_staging_fd(staging), name.text, 0);
        /* Connecting first means that nothing waits for the agent to come up. */
        int listener = bbv_agent_socket(staging, name.text, true);
        fd = listener < 0 ? listener : bbv_agent_socket(staging, name.text, false);
        error = fd < 0 ? fd : spawn(client, name.text, listener);
        if (listener >= 0)
            close(listener);
        if (error)
            unlinkat(bbv_staging_fd(staging), name.text, 0);
    }
    bbv_staging_unlock(lock);
    client->agents++;
    return bbv_first_error(bbv_keep_in_place(&client->socket, fd), error);
}

/* Some messages are no reason to wait for an agent, or to start one. */
static int deliver(struct bbv_client *client, const struct bbv_message *message, bool optional)
{
    int error = -ECHILD;
    pthread_mutex_lock(&client->mutex);
    for (int turn = 0; turn < MOST_FAILURES && client->failures < MOST_FAILURES; turn++) {
        int fd = bbv_kept_fd(&client->socket);
        if (fd < 0 && optional)
            break;
        error = fd < 0 ? reach(client) : 0;
        error = error ? error
                      : bbv_message_send(client->socket.fd, message, optional ? MSG_DONTWAIT : 0);
        if (!error || (optional && error == -EAGAIN)) {
            error = 0;
            break;
        }
        bbv_client_close(client);
        if (fd < 0 && ++client->failures == MOST_FAILURES)
            bbv_say(BBV_WARN, "cannot start the agent, `bbview`: %s; files pass through to MPI",
                    strerror(-error));
    }
    pthread_mutex_unlock(&client->mutex);
    return error;
}

int bbv_agent_tell(struct bbv_client *client, enum bbv_order order)
{
    return deliver(client, &(struct bbv_message){.order = order, .passed = {-1, -1}},
                   order == BBV_AGENT_WAKE);
}

bool bbv_agent_awake(const struct bbv_client *client, struct bbv_ledger *ledger,
                     const struct bbv_told *told)
{
    const struct bbv_signals *signals = bbv_ledger_signals(ledger);
    return told->agent && told->agent == client->agents && !signals->agent_asleep &&
           client->staging->usage->last_append - signals->agent_seen < AGENT_SILENCE;
}

int bbv_agent_attend(struct bbv_client *client, struct bbv_ledger *ledger, int destination,
                     struct bbv_told *told)
{
    struct bbv_signals *signals = bbv_ledger_signals(ledger);
    signals->agent_asleep = false;
    signals->agent_seen = bbv_now();
    if (told->agent && told->agent == client->agents && !bbv_agent_tell(client, BBV_AGENT_WAKE))
        return 0;
    /* A lost agent took its port with it. */
    if (told->agent && bbv_ledger_has_other(ledger, BBV_AGENT) <= 0)
        bbv_group_introduce(ledger, NULL);
    /* The agent opens the destination for itself, so that it uses up no error that is ours. */
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    struct bbv_message message = {
        .order = BBV_AGENT_WATCH,
        .nonce = facts.nonce,
        .passed = {bbv_ledger_lend(ledger), bbv_reopen(destination, O_PATH)}};
    snprintf(message.ledger.text, sizeof message.ledger.text, "%s", facts.name);
    int error = (int)bbv_min(bbv_min(message.passed[0], message.passed[1]), 0);
    error = error ? error : deliver(client, &message, false);
    for (int i = 0; i < BBV_PASSED; i++)
        if (message.passed[i] >= 0)
            close(message.passed[i]);
    *told = (struct bbv_told){.agent = error ? 0 : client->agents};
    return error;
}

void bbv_agent_hold(struct bbv_client *client, const struct bbv_log *log, struct bbv_told *told)
{
    for (size_t i = 0; i < BBV_COUNT(log->files); i++) {
        const struct bbv_kept *file = &log->files[i];
        if (file->fd < 0 || told->files[log->held][i] == file->identity.inode)
            continue;
        told->files[log->held][i] = file->identity.inode;
        deliver(client,
                &(struct bbv_message){.order = BBV_AGENT_HOLD,
                                      .nonce = bbv_ledger_facts(log->ledger).nonce,
                                      .serial = log->serial,
                                      .passed = {bbv_kept_fd(file), -1}},
                true);
    }
}

static int open_port(struct bbv_client *client, const char *name, union bbv_address *address)
{
    struct bbv_interface interface;
    int error = bbv_interface_choose(name, &interface);
    int listener = error ? error : bbv_listen(&interface.address);
    if (listener < 0)
        return listener;
    int64_t agent = client->agents;
    error = deliver(
        client, &(struct bbv_message){.order = BBV_AGENT_LISTEN, .passed = {listener, -1}}, false);
    close(listener);
    *address = interface.address;
    /* Another agent has not been told of the ledger. */
    return error ? error : agent == client->agents ? 0 : -ECONNRESET;
}

int bbv_agent_port(struct bbv_client *client, const char *interface, union bbv_address *address)
{
    pthread_mutex_lock(&client->mutex);
    bool good = client->port_agent == client->agents &&
                (client->port_users || bbv_now() - client->port_left_at < BBV_PORT_LINGERS / 2);
    *address = client->port;
    client->port_users += good;
    pthread_mutex_unlock(&client->mutex);
    int error = good ? 0 : open_port(client, interface, address);
    if (good || error)
        return error;
    pthread_mutex_lock(&client->mutex);
    client->port = *address;
    client->port_agent = client->agents;
    client->port_users++;
    pthread_mutex_unlock(&client->mutex);
    return 0;
}

void bbv_agent_leave_port(struct bbv_client *client)
{
    pthread_mutex_lock(&client->mutex);
    client->port_users--;
    client->port_left_at = bbv_now();
    pthread_mutex_unlock(&client->mutex);
}
