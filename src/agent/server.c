#include "agent/server.h"

#include "agent/port.h"
#include "agent/protocol.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

struct rank {
    uv_poll_t poll;
    struct rank *next;
    int fd;
};

struct agent {
    struct bbv_tending tending;
    struct bbv_ports ports;
    struct bbv_staging *staging;
    const char *name;
    int socket;
    uv_poll_t door;
    uv_signal_t termination;
    struct rank *ranks;
};

static int sweep_ledger(void *context, const char *name)
{
    struct agent *agent = context;
    struct bbv_ledger *ledger;
    if (!bbv_ledger_open(&ledger, agent->staging, name, NULL))
        bbv_tending_add(&agent->tending, ledger, -1);
    return 0;
}

/* Sets the descriptors that it takes to -1. */
static void obey(struct agent *agent, struct bbv_message *message)
{
    struct bbv_ledger *ledger;
    int *passed = message->passed;
    if (message->order == BBV_AGENT_SWEEP) {
        bbv_staging_each(agent->staging, BBV_LEDGER_SUFFIX, sweep_ledger, agent);
        bbv_agent_clear_sockets(agent->staging);
    } else if (message->order == BBV_AGENT_WATCH && passed[1] >= 0 &&
               !bbv_tending_has(&agent->tending, message->nonce) &&
               !bbv_ledger_adopt(&ledger, agent->staging, message->ledger.text, passed[0])) {
        bbv_tending_add(&agent->tending, ledger, passed[1]);
        passed[1] = -1;
    } else if (message->order == BBV_AGENT_LISTEN && passed[0] >= 0) {
        bbv_ports_add(&agent->ports, passed[0]);
        passed[0] = -1;
    } else if (message->order == BBV_AGENT_HOLD && passed[0] >= 0) {
        bbv_tending_hold(&agent->tending, message->nonce, message->serial, passed[0]);
        passed[0] = -1;
    }
}

static void forget(uv_handle_t *rank)
{
    free(rank);
}

static void hear_rank(uv_poll_t *poll, int status, int events)
{
    (void)status;
    struct rank *rank = (struct rank *)poll;
    struct agent *agent = poll->data;
    struct bbv_message message;
    int error;
    for (; !(error = bbv_message_receive(rank->fd, &message)); events = UV_READABLE) {
        obey(agent, &message);
        for (int i = 0; i < BBV_PASSED; i++)
            if (message.passed[i] >= 0)
                close(message.passed[i]);
    }
    if (events || error != -EAGAIN)
        bbv_tending_wake(&agent->tending);
    if (error == -EAGAIN)
        return;
    struct rank **place = &agent->ranks;
    while (*place != rank)
        place = &(*place)->next;
    *place = rank->next;
    uv_close((uv_handle_t *)poll, forget);
    close(rank->fd);
    agent->tending.job_lives = agent->ranks;
    agent->tending.job_gone_at = bbv_now();
}

static void hear_door(uv_poll_t *door, int status, int events)
{
    (void)status, (void)events;
    struct agent *agent = door->data;
    for (int fd; (fd = accept4(agent->socket, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        struct rank *rank = malloc(sizeof *rank);
        if (!rank || uv_poll_init(door->loop, &rank->poll, fd)) {
            free(rank);
            close(fd);
            continue;
        }
        rank->poll.data = agent;
        rank->fd = fd;
        rank->next = agent->ranks;
        agent->ranks = rank;
        agent->tending.job_lives = true;
        uv_poll_start(&rank->poll, UV_READABLE, hear_rank);
    }
    /* An agent that can take no ranks must let them find that out. */
    if (errno != EAGAIN) {
        unlinkat(bbv_staging_fd(agent->staging), agent->name, 0);
        uv_poll_stop(door);
        shutdown(agent->socket, SHUT_RDWR);
        agent->name = "";
        bbv_tending_wake(&agent->tending);
    }
}

static void catch_up(struct bbv_tending *tending)
{
    struct agent *agent = (struct agent *)tending;
    if (*agent->name)
        hear_door(&agent->door, 0, 0);
    for (struct rank *rank = agent->ranks, *next; rank; rank = next) {
        next = rank->next;
        hear_rank(&rank->poll, 0, 0);
    }
}

/* Ranks connect under the lock, so none is left with a socket that nobody serves. */
static void leave_if_alone(struct bbv_tending *tending)
{
    struct agent *agent = (struct agent *)tending;
    if (agent->ranks)
        return;
    int lock = bbv_staging_lock_agents(agent->staging);
    if (!*agent->name || poll(&(struct pollfd){agent->socket, POLLIN, 0}, 1, 0) <= 0) {
        unlinkat(bbv_staging_fd(agent->staging), agent->name, 0);
        uv_stop(tending->timer.loop);
    }
    bbv_staging_unlock(lock);
}

static void hurry(uv_signal_t *termination, int signal)
{
    (void)signal;
    struct bbv_tending *tending = termination->data;
    tending->terminated = true;
    bbv_tending_wake(tending);
}

int bbv_agent_serve(struct bbv_staging *staging, const char *name, int socket)
{
    static struct agent agent;
    char threads[8];
    snprintf(threads, sizeof threads, "%d", BBV_TENDING_THREADS + BBV_PORT_THREADS);
    setenv("UV_THREADPOOL_SIZE", threads, 1);
    uv_loop_t *loop = uv_default_loop();
    agent = (struct agent){.tending = {.catch_up = catch_up, .idle = leave_if_alone},
                           .staging = staging,
                           .name = name,
                           .socket = socket,
                           .door.data = &agent,
                           .termination.data = &agent};
    if (!loop || uv_poll_init(loop, &agent.door, socket) ||
        uv_signal_init(loop, &agent.termination))
        return -ENOMEM;
    bbv_tending_start(&agent.tending, loop);
    bbv_ports_start(&agent.ports, &agent.tending);
    uv_poll_start(&agent.door, UV_READABLE, hear_door);
    uv_signal_start(&agent.termination, hurry, SIGTERM);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    catch_up(&agent.tending);
    bbv_tending_wake(&agent.tending);
    uv_run(loop, UV_RUN_DEFAULT);
    return 0;
}
