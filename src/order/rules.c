#include "order/rules.h"

/* Long enough to land at full speed, and short enough to spread a small file over the nodes. */
#define HOME_STRIPE (2 * BBV_MIB)

enum bbv_reason bbv_obstacle(const struct bbv_sharing *sharing, bool spans_nodes)
{
    if (sharing->rivals || (sharing->members && !spans_nodes))
        return BBV_OTHER_GROUP;
    if (sharing->descriptors)
        return BBV_POSIX_DESCRIPTOR;
    return sharing->contested ? BBV_OTHER_NODE : BBV_STAGED;
}

struct bbv_duties bbv_before_access(const struct bbv_sharing *sharing,
                                    const struct bbv_pending *pending)
{
    /* What is held lands as crumbs unless it is forwarded, even if the access does not meet it. */
    bool forward = pending->touches_held || (pending->touches && sharing->holding);
    bool recall = pending->touches_held || pending->touches_homed || sharing->homes_open;
    return (struct bbv_duties){.forward = forward, .recall = recall};
}

struct bbv_duties bbv_before_unordered(const struct bbv_sharing *sharing,
                                       const struct bbv_pending *pending)
{
    bool elsewhere =
        !sharing->stopped || sharing->homes_open || pending->held_end || pending->homed.hi;
    return (struct bbv_duties){.stop = sharing->members && elsewhere};
}

struct bbv_duties bbv_before_homing(const struct bbv_pending *pending)
{
    return (struct bbv_duties){.forward = pending->touches_held};
}

struct bbv_span bbv_span_to_read(struct bbv_span span, int64_t real_size)
{
    return real_size < span.hi ? (struct bbv_span){span.lo, BBV_LIMIT} : span;
}

bool bbv_read_may_fall_short(const struct bbv_sharing *sharing, const struct bbv_pending *pending,
                             struct bbv_span span, int64_t known_size)
{
    int64_t end = sharing->homes_open
                      ? BBV_LIMIT
                      : bbv_max(bbv_max(pending->end, pending->held_end), pending->homed.hi);
    /* Another node may have cut the file short without this one hearing of it. */
    return !bbv_span_empty(span) && span.hi < end && (sharing->members || known_size < span.hi);
}

enum bbv_route bbv_choose_route(struct bbv_meeting meeting)
{
    if (!meeting.homes_serve)
        return meeting.held || meeting.homed ? BBV_REPLAY_THEN_HOLD : BBV_HOLD;
    if (meeting.held)
        return BBV_FORWARD_THEN_SEND_HOME;
    return meeting.homed || meeting.likely_met ? BBV_SEND_HOME : BBV_HOLD;
}

struct bbv_homes bbv_choose_homes(int64_t nodes, int64_t stripe, int64_t window, int64_t targets,
                                  int64_t writers)
{
    int64_t count = writers > 0 ? bbv_min(nodes, writers) : nodes;
    if (targets < 2 || stripe <= 0)
        return (struct bbv_homes){bbv_min(bbv_round_up(HOME_STRIPE, bbv_max(stripe, 1)), window),
                                  count};
    /* Each target is written by the same few nodes, which keeps its locks from bouncing. */
    while (count % targets && targets % count)
        count--;
    return (struct bbv_homes){stripe, count};
}
