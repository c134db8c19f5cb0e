/* The agent's side of the wire. The loop reads a request's header, and a thread of the pool the
 * rest, once the header has shown its group's secret. */
#ifndef BBV_AGENT_PORT_H
#define BBV_AGENT_PORT_H

#include "agent/tending.h"

/* A question waits only for answers to questions of earlier lanes, so full lanes cannot deadlock.
 */
enum bbv_lane {
    BBV_LANE_APPEND,
    BBV_LANE_LAND,
    BBV_LANE_FORWARD,
    BBV_LANE_LEAD,
    BBV_LANES,
};

#define BBV_PORT_THREADS 14

struct bbv_caller;

struct bbv_ports {
    uv_timer_t timer;
    struct bbv_tending *tending;
    struct bbv_caller *callers; /* the listeners too */
    int64_t count, strangers;
    struct {
        struct bbv_caller *first, *last;
        _Atomic int running;
    } lanes[BBV_LANES];
};

void bbv_ports_start(struct bbv_ports *ports, struct bbv_tending *tending);
/* Takes a listening socket, and closes it when no file has spanned nodes for a while. */
void bbv_ports_add(struct bbv_ports *ports, int listener);

#endif
