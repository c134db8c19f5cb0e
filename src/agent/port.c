#include "agent/port.h"

#include "agent/client.h"
#include "agent/network.h"

#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#define TICK_MILLISECONDS 500
#define STRANGER_PATIENCE (2 * BBV_SECOND)
#define MOST_STRANGERS 256
#define MOST_CALLERS 4096
/* A thread waits this long for a connection's next request, which spares that a turn of the loop.
 */
#define LINGER (5 * BBV_MILLISECOND)

static const int THREADS[BBV_LANES] = {7, 3, 2, 2};

enum state {
    LISTENING,
    READING, /* a header */
    QUEUED,
    SERVED,
};

struct bbv_caller {
    uv_poll_t poll;
    uv_work_t work;
    struct bbv_ports *ports;
    struct bbv_caller *next, *previous, *next_in_lane;
    int fd;
    enum state state;
    enum bbv_lane lane;
    bool stranger, broken;
    int64_t since;
    struct bbv_watch *watch;

    struct bbv_request request;
    size_t length; /* of the header so far */
    int64_t *words;
    struct bbv_layout layout;
    XXH128_hash_t digest;
    int error; /* of a request that got no answer */
};

static enum bbv_lane lane_of(const struct bbv_request *request)
{
    return request->question < BBV_ASK_SETTLE     ? BBV_LANE_APPEND
           : request->question < BBV_ASK_FORWARD  ? BBV_LANE_LAND
           : request->question == BBV_ASK_FORWARD ? BBV_LANE_FORWARD
                                                  : BBV_LANE_LEAD;
}

static bool answer(const struct bbv_caller *caller, int64_t value)
{
    return send(caller->fd, &value, sizeof value, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof value;
}

static int receive_layout(struct bbv_caller *caller)
{
    size_t bytes = (size_t)caller->request.word_count * sizeof *caller->words;
    free(caller->words);
    caller->layout = (struct bbv_layout){0};
    int error = (caller->words = malloc(bytes + 1))
                    ? bbv_receive_all(caller->fd, caller->words, bytes)
                    : -ENOMEM;
    if (!error && !(error = bbv_request_layout(&caller->request, caller->words, &caller->layout)))
        caller->digest = bbv_log_digest(&caller->layout);
    return error;
}

/* A failure here leaves the stream out of step; one to append is only the answer. */
static int receive_piece(struct bbv_caller *caller, const struct bbv_group *group)
{
    static _Thread_local char *data;
    const struct bbv_request *request = &caller->request;
    struct bbv_write piece;
    int error = !data && !(data = malloc(BBV_WIRE_DATA)) ? -ENOMEM
                : request->has_layout                    ? receive_layout(caller)
                                                         : 0;
    if (error || (error = bbv_request_write(request, &caller->layout, group, &piece)) ||
        (error = bbv_receive_all(caller->fd, data, (size_t)request->bytes)))
        return error;
    piece.buffer = (struct bbv_buffer){&BBV_LAYOUT_BYTES, (intptr_t)data};
    piece.view_digest = caller->digest;
    if (!caller->error)
        caller->error = bbv_watch_take(caller->watch, request, &piece, caller->fd);
    return 0;
}

/* Reads on, and says whether the header is whole. */
static bool read_header(struct bbv_caller *caller)
{
    ssize_t got = recv(caller->fd, (char *)&caller->request + caller->length,
                       sizeof caller->request - caller->length, MSG_DONTWAIT);
    caller->length += got > 0 ? (size_t)got : 0;
    bool whole = caller->length == sizeof caller->request;
    caller->broken =
        !got || (got < 0 && errno != EAGAIN) || (whole && !bbv_request_sound(&caller->request));
    caller->since = whole ? bbv_now() : caller->since;
    return whole && !caller->broken;
}

static void serve(uv_work_t *work)
{
    struct bbv_caller *caller = work->data;
    const struct bbv_request *request = &caller->request;
    struct bbv_group group = bbv_ledger_group(caller->watch->ledger);
    do {
        int64_t result = bbv_request_has_piece(request) ? receive_piece(caller, &group)
                         : caller->error                ? 0
                                         : bbv_watch_answer(caller->watch, request, caller->since);
        caller->broken =
            (bbv_request_has_piece(request) && result) ||
            (!request->unanswered && !answer(caller, caller->error ? caller->error : result));
        caller->length = 0;
        /* A lane's last thread must keep turning to the others. */
    } while (!caller->broken && caller->lane <= BBV_LANE_LAND &&
             caller->ports->lanes[caller->lane].running < THREADS[caller->lane] &&
             !bbv_await_socket(caller->fd, POLLIN, LINGER) && read_header(caller) &&
             lane_of(request) == caller->lane && bbv_request_admitted(request, &group));
}

static void forget(uv_handle_t *handle)
{
    struct bbv_caller *caller = (struct bbv_caller *)handle;
    free(caller->words);
    free(caller);
}

static void drop(struct bbv_caller *caller)
{
    struct bbv_ports *ports = caller->ports;
    *(caller->previous ? &caller->previous->next : &ports->callers) = caller->next;
    if (caller->next)
        caller->next->previous = caller->previous;
    ports->count--;
    ports->strangers -= caller->stranger;
    uv_close((uv_handle_t *)&caller->poll, forget);
    close(caller->fd);
}

static void hear(uv_poll_t *poll, int status, int events);
static void served(uv_work_t *work, int status);

static void fill_lane(struct bbv_ports *ports, enum bbv_lane lane)
{
    for (struct bbv_caller *caller;
         ports->lanes[lane].running < THREADS[lane] && (caller = ports->lanes[lane].first);) {
        ports->lanes[lane].first = caller->next_in_lane;
        ports->lanes[lane].running++;
        caller->state = SERVED;
        uv_queue_work(ports->timer.loop, &caller->work, serve, served);
    }
}

static void admit(struct bbv_caller *caller)
{
    struct bbv_ports *ports = caller->ports;
    /* A rank tells its agent of a group before any other node hears of the agent. */
    if (!(caller->watch = bbv_tending_lend(ports->tending, &caller->request))) {
        ports->tending->catch_up(ports->tending);
        caller->watch = bbv_tending_lend(ports->tending, &caller->request);
    }
    if (!caller->watch) {
        drop(caller);
        return;
    }
    uv_poll_stop(&caller->poll);
    ports->strangers -= caller->stranger;
    caller->stranger = false;
    caller->state = QUEUED;
    caller->lane = lane_of(&caller->request);
    caller->next_in_lane = NULL;
    *(ports->lanes[caller->lane].first ? &ports->lanes[caller->lane].last->next_in_lane
                                       : &ports->lanes[caller->lane].first) = caller;
    ports->lanes[caller->lane].last = caller;
    fill_lane(ports, caller->lane);
}

static void go_on(struct bbv_caller *caller)
{
    caller->state = READING;
    if (caller->broken)
        drop(caller);
    else if (caller->length == sizeof caller->request)
        admit(caller);
    else
        uv_poll_start(&caller->poll, UV_READABLE, hear);
}

static void served(uv_work_t *work, int status)
{
    (void)status;
    struct bbv_caller *caller = work->data;
    caller->ports->lanes[caller->lane].running--;
    bbv_tending_give_back(caller->watch);
    fill_lane(caller->ports, caller->lane);
    go_on(caller);
}

static struct bbv_caller *add(struct bbv_ports *ports, int fd, enum state state)
{
    struct bbv_caller *caller = malloc(sizeof *caller);
    if (caller)
        *caller = (struct bbv_caller){.work.data = caller,
                                      .ports = ports,
                                      .next = ports->callers,
                                      .fd = fd,
                                      .state = state,
                                      .stranger = state != LISTENING,
                                      .since = bbv_now()};
    if (!caller || uv_poll_init(ports->timer.loop, &caller->poll, fd)) {
        free(caller);
        close(fd);
        return NULL;
    }
    if (caller->next)
        caller->next->previous = caller;
    ports->callers = caller;
    ports->count++;
    ports->strangers += caller->stranger;
    uv_poll_start(&caller->poll, UV_READABLE, hear);
    return caller;
}

static void drop_oldest_stranger(struct bbv_ports *ports)
{
    struct bbv_caller *oldest = NULL;
    for (struct bbv_caller *caller = ports->callers; caller; caller = caller->next)
        oldest = caller->stranger ? caller : oldest;
    if (oldest)
        drop(oldest);
}

static void hear(uv_poll_t *poll, int status, int events)
{
    (void)status, (void)events;
    struct bbv_caller *caller = (struct bbv_caller *)poll;
    struct bbv_ports *ports = caller->ports;
    if (caller->state == LISTENING) {
        int fd = accept4(caller->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        /* Without descriptors, the next tick tries again. */
        if (fd < 0 && errno != EAGAIN)
            uv_poll_stop(poll);
        if (fd >= 0 && ports->strangers >= MOST_STRANGERS)
            drop_oldest_stranger(ports);
        if (fd < 0 || !(caller = add(ports, fd, READING)))
            return;
    }
    read_header(caller);
    go_on(caller);
}

static void tick(uv_timer_t *timer)
{
    struct bbv_ports *ports = (struct bbv_ports *)timer;
    struct bbv_tending *tending = ports->tending;
    int64_t now = bbv_now();
    tending->catch_up(tending);
    bool needed = bbv_tending_has_group(tending) || now - tending->group_seen_at < BBV_PORT_LINGERS;
    for (struct bbv_caller *caller = ports->callers, *next; caller; caller = next) {
        next = caller->next;
        if (caller->state >= QUEUED)
            answer(caller, BBV_STILL_WORKING);
        else if (!needed ||
                 (caller->state == READING && (caller->stranger || ports->count > MOST_CALLERS) &&
                  now - caller->since > STRANGER_PATIENCE))
            drop(caller);
        else if (caller->state == LISTENING)
            uv_poll_start(&caller->poll, UV_READABLE, hear);
    }
    if (!ports->callers)
        uv_timer_stop(timer);
}

void bbv_ports_start(struct bbv_ports *ports, struct bbv_tending *tending)
{
    *ports = (struct bbv_ports){.tending = tending};
    uv_timer_init(tending->timer.loop, &ports->timer);
}

void bbv_ports_add(struct bbv_ports *ports, int listener)
{
    ports->tending->group_seen_at = bbv_now();
    if (add(ports, listener, LISTENING) && !uv_is_active((uv_handle_t *)&ports->timer))
        uv_timer_start(&ports->timer, tick, TICK_MILLISECONDS, TICK_MILLISECONDS);
}
