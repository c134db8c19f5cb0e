#include "agent/server.h"

#include "agent/protocol.h"
#include "agent/recall.h"
#include "agent/watch.h"
#include "base/system.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define REQUEST_PATIENCE BBV_SECOND
#define MOST_STRANGERS 256
/* Long enough for the rank to close its own descriptor first. */
#define DISPOSE_DELAY (2 * BBV_MILLISECOND)

enum role {
    GONE,
    TASK_SIGNAL,
    DOOR, /* where ranks connect */
    RANK,
    PORT,     /* where other nodes connect about one ledger */
    STRANGER, /* has not yet shown the token */
    RECALLER, /* waits for a landing */
    RUBBISH,  /* a deleted log */
};

struct party {
    enum role role;
    int fd;
    struct bbv_watch *watch;
    int64_t due; /* when to drop it or, for a recaller, to show life */
    int64_t recall;
    size_t length;
    char received[sizeof(struct bbv_request) + 1];
};

struct agent {
    const struct bbv_staging *staging;
    struct bbv_watch *watches;
    struct party *parties;
    struct pollfd *polled;
    size_t count, capacity, polled_capacity;
    int tasks, done_signal;
    int64_t next_look, rested_at;
};

static void drop(struct party *party)
{
    close(party->fd);
    *party = (struct party){.role = GONE, .fd = -1};
}

static size_t count_role(const struct agent *agent, enum role role)
{
    size_t count = 0;
    for (size_t i = 0; i < agent->count; i++)
        count += agent->parties[i].role == role;
    return count;
}

/* Takes the descriptor. Earlier pointers to parties may no longer be good afterwards. */
static bool admit(struct agent *agent, struct party party)
{
    struct party *parties =
        bbv_grow(agent->parties, agent->count, &agent->capacity, sizeof *parties);
    agent->parties = parties ? parties : agent->parties;
    struct pollfd *polled =
        bbv_grow(agent->polled, agent->count, &agent->polled_capacity, sizeof *polled);
    agent->polled = polled ? polled : agent->polled;
    if (!parties || !polled) {
        close(party.fd);
        return false;
    }
    polled[agent->count] = (struct pollfd){.fd = -1};
    parties[agent->count++] = party;
    return true;
}

static struct bbv_watch *find_watch(const struct agent *agent, int64_t nonce)
{
    struct bbv_watch *watch = agent->watches;
    while (watch && (watch->destination < 0 || watch->ledger.file->nonce != nonce))
        watch = watch->next;
    return watch;
}

static void add_watch(struct agent *agent, const char *name, int64_t nonce, int destination)
{
    struct bbv_watch *watch =
        bbv_watch_open(agent->staging, name, nonce, destination, agent->done_signal);
    if (watch) {
        watch->next = agent->watches;
        agent->watches = watch;
    }
}

static int sweep_ledger(void *context, const char *name)
{
    add_watch(context, name, 0, -1);
    return 0;
}

static int clear_socket(void *context, const char *name)
{
    const struct bbv_staging *staging = context;
    int fd = bbv_agent_socket(staging, name, false);
    if (fd >= 0)
        close(fd);
    else if (fd == -ECONNREFUSED)
        unlinkat(staging->fd, name, 0);
    return 0;
}

void bbv_agent_clear_sockets(const struct bbv_staging *staging)
{
    if (bbv_staging_lock_agents(staging, F_WRLCK))
        return;
    bbv_staging_each(staging, BBV_AGENT_SUFFIX, clear_socket, (void *)staging);
    bbv_staging_lock_agents(staging, F_UNLCK);
}

static void obey(struct agent *agent, const struct bbv_message *message, int passed)
{
    struct bbv_watch *watch = find_watch(agent, message->nonce);
    if (message->order == BBV_AGENT_SWEEP) {
        bbv_staging_each(agent->staging, BBV_LEDGER_SUFFIX, sweep_ledger, agent);
        bbv_agent_clear_sockets(agent->staging);
    }
    if (passed < 0)
        return;
    if (message->order == BBV_AGENT_WATCH && !watch)
        add_watch(agent, message->ledger, message->nonce, passed);
    else if (message->order == BBV_AGENT_LISTEN && watch)
        admit(agent, (struct party){.role = PORT, .fd = passed, .watch = watch});
    else
        admit(agent,
              (struct party){.role = RUBBISH, .fd = passed, .due = bbv_now() + DISPOSE_DELAY});
}

static void hear_rank(struct agent *agent, size_t index)
{
    struct bbv_message message;
    int passed;
    int error;
    while (!(error = bbv_message_receive(agent->parties[index].fd, &message, &passed)))
        obey(agent, &message, passed);
    if (error != -EAGAIN)
        drop(&agent->parties[index]);
}

static bool reply(const struct party *party, int64_t answer)
{
    return send(party->fd, &answer, sizeof answer, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof answer;
}

static void hear_stranger(struct agent *agent, struct party *party)
{
    struct bbv_ledger *ledger = &party->watch->ledger;
    ssize_t got = recv(party->fd, party->received + party->length,
                       sizeof party->received - party->length, MSG_DONTWAIT);
    if (got < 0 && errno == EAGAIN)
        return;
    party->length += got > 0 ? (size_t)got : 0;
    int question = got <= 0 ? -EACCES
                            : bbv_request_parse(party->received, party->length, ledger->file->nonce,
                                                ledger->live->token);
    if (question == BBV_ASK_LAND) {
        party->role = RECALLER;
        party->recall = ++party->watch->recalled;
        agent->next_look = 0;
        return;
    }
    if (question == BBV_ASK_END)
        reply(party, bbv_ledger_pending(ledger, BBV_NOTHING).end);
    if (question)
        drop(party);
}

/* False if connections cannot be accepted. */
static bool accept_all(struct agent *agent, struct party listener)
{
    /* A flood of connections gets only so much of each turn. */
    for (int i = 0; i < MOST_STRANGERS; i++) {
        int fd = accept4(listener.fd, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0) {
            bool drained = errno == EAGAIN;
            if (!drained)
                bbv_sleep(BBV_MILLISECOND);
            return drained;
        }
        if (listener.role == DOOR) {
            admit(agent, (struct party){.role = RANK, .fd = fd});
            continue;
        }
        if (count_role(agent, STRANGER) >= MOST_STRANGERS) {
            struct party *oldest = agent->parties;
            while (oldest->role != STRANGER)
                oldest++;
            drop(oldest);
        }
        if (admit(agent, (struct party){.role = STRANGER,
                                        .fd = fd,
                                        .watch = listener.watch,
                                        .due = bbv_now() + REQUEST_PATIENCE}))
            hear_stranger(agent, &agent->parties[agent->count - 1]);
    }
    return true;
}

static void hear(struct agent *agent, size_t index)
{
    struct party *party = &agent->parties[index];
    eventfd_t ended;
    if (party->role == TASK_SIGNAL || party->role == RANK)
        agent->next_look = 0;
    if (party->role == TASK_SIGNAL)
        eventfd_read(party->fd, &ended);
    else if (party->role == DOOR || party->role == PORT)
        accept_all(agent, *party);
    else if (party->role == RANK)
        hear_rank(agent, index);
    else if (party->role == STRANGER)
        hear_stranger(agent, party);
}

/* Answers the recalls that have been served, and lets go of what has had its time. */
static void tend_party(struct party *party, int64_t now)
{
    if (party->role == RECALLER && party->recall <= party->watch->served) {
        reply(party, party->watch->answer);
        drop(party);
    } else if (party->role == RECALLER && now >= party->due) {
        party->due = now + BBV_SECOND;
        reply(party, BBV_STILL_LANDING);
    } else if ((party->role == PORT && !party->watch->ledger.live->group_ranks) ||
               (party->due && now >= party->due)) {
        drop(party);
    }
}

static void tend_watches(struct agent *agent)
{
    int64_t began = bbv_now();
    int64_t pause = BBV_LIMIT;
    bool job_lives = count_role(agent, RANK);
    for (struct bbv_watch **link = &agent->watches; *link;) {
        struct bbv_watch *watch = *link;
        int64_t next = bbv_watch_tend(watch, &agent->tasks, job_lives);
        if (next != BBV_WATCH_OVER) {
            pause = bbv_min(pause, next);
            link = &watch->next;
            continue;
        }
        for (size_t i = 0; i < agent->count; i++) {
            struct party *party = &agent->parties[i];
            if (party->watch == watch && party->role == RECALLER)
                reply(party, bbv_ledger_holds_data(&watch->ledger) ? -EIO : 0);
            if (party->watch == watch)
                drop(party);
        }
        *link = watch->next;
        bbv_watch_close(watch);
    }
    /* With many files, looking at them must not become the agent's main work. */
    int64_t now = bbv_now();
    agent->next_look = now + pause;
    agent->rested_at = now + bbv_min(8 * (now - began), 20 * BBV_MILLISECOND);
}

static void take_turn(struct agent *agent)
{
    if (bbv_now() >= bbv_max(agent->next_look, agent->rested_at))
        tend_watches(agent);
    int64_t now = bbv_now();
    int64_t wake_at = bbv_max(agent->next_look, agent->rested_at);
    size_t kept = 0;
    for (size_t i = 0; i < agent->count; i++) {
        struct party *party = &agent->parties[i];
        tend_party(party, now);
        if (party->role == GONE)
            continue;
        wake_at = party->due ? bbv_min(wake_at, party->due) : wake_at;
        agent->polled[kept] = (struct pollfd){party->role < RECALLER ? party->fd : -1, POLLIN, 0};
        agent->parties[kept++] = *party;
    }
    agent->count = kept;
    int64_t pause = bbv_min(bbv_max(wake_at - now, 0), 3600 * BBV_SECOND);
    if (!agent->watches && !count_role(agent, RANK))
        return;
    if (ppoll(agent->polled, kept, &(struct timespec){pause / BBV_SECOND, pause % BBV_SECOND},
              NULL) < 0)
        bbv_sleep(BBV_MILLISECOND);
    for (size_t i = 0; i < kept; i++)
        if (agent->polled[i].revents)
            hear(agent, i);
}

int bbv_agent_serve(const struct bbv_staging *staging, const char *name, int socket)
{
    struct agent agent = {.staging = staging, .done_signal = eventfd(0, EFD_NONBLOCK)};
    struct party door = {.role = DOOR, .fd = socket};
    bool ready = agent.done_signal >= 0 && admit(&agent, door) &&
                 admit(&agent, (struct party){.role = TASK_SIGNAL, .fd = agent.done_signal});
    for (bool named = true; named;) {
        ready = ready && accept_all(&agent, door);
        while (agent.watches || count_role(&agent, RANK))
            take_turn(&agent);
        /* Ranks connect under this lock, so none is left with a socket that nobody serves. */
        bbv_staging_lock_agents(staging, F_WRLCK);
        named = ready && poll(&(struct pollfd){socket, POLLIN, 0}, 1, 0) > 0;
        if (!named)
            unlinkat(staging->fd, name, 0);
        bbv_staging_lock_agents(staging, F_UNLCK);
    }
    free(agent.parties);
    free(agent.polled);
    return ready ? 0 : -ENOMEM;
}
