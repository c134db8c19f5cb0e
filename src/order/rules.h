/* The ordering rules: why no access sees stale bytes. They are decisions about snapshots, with no
 * I/O and no MPI; the rooms above carry them out.
 *
 * 1. Within a node, the ledger's counter is the order.
 * 2. Two nodes never hold the same byte from different calls. So any node may land at any time
 *    without asking, also after a crash. A write keeps this in one of two ways: it goes to the
 * homes of its stripes, or it is held, which a collective write may be if it meets nothing pending.
 *    Held bytes are forwarded to their homes before another write may meet them.
 * 3. What is not staged waits for what is. A read or a passed write settles its first-to-last span,
 *    because MPI sieves.
 * 4. Nothing is staged while the file can be reached in a way that does not settle: through a POSIX
 *    descriptor, or by ranks that the ledger does not know. Whoever opens such a way stops the
 *    staging first, and settles everything. */
#ifndef BBV_RULES_H
#define BBV_RULES_H

#include "base/tally.h"
#include "store/pending.h"
#include "store/sharing.h"

/* Rule 4: why a handle may not stage now, or BBV_STAGED. */
enum bbv_reason bbv_obstacle(const struct bbv_sharing *sharing, bool spans_nodes);

/* What one process must see to, in this order, before its own node lands. */
struct bbv_duties {
    bool stop;    /* all nodes stop staging, and land */
    bool forward; /* all nodes forward what they hold */
    bool recall;  /* the homes of the span land */
};

/* Rule 3, for a span that `pending` was asked about. */
struct bbv_duties bbv_before_access(const struct bbv_sharing *sharing,
                                    const struct bbv_pending *pending);
/* Rule 4. */
struct bbv_duties bbv_before_unordered(const struct bbv_sharing *sharing,
                                       const struct bbv_pending *pending);
/* Rule 2, for a write that goes to its homes. */
struct bbv_duties bbv_before_homing(const struct bbv_pending *pending);

/* Rule 3: a read that ends past the destination's real end would come up short of staged data that
 * lies further on. Returns the span to settle. */
struct bbv_span bbv_span_to_read(struct bbv_span span, int64_t real_size);
/* Whether that can be, so that the real size must be known. */
bool bbv_read_may_fall_short(const struct bbv_sharing *sharing, const struct bbv_pending *pending,
                             struct bbv_span span, int64_t known_size);

/* Rule 2, for a collective write across nodes. Every rank has the same facts. */
struct bbv_meeting {
    bool held, homed; /* it meets bytes that are held, or that are at their homes */
    bool homes_serve; /* this handle's writes may go to their homes */
    bool likely_met;  /* later writes will probably meet this one */
};

enum bbv_route {
    BBV_HOLD,
    BBV_SEND_HOME,
    BBV_FORWARD_THEN_SEND_HOME,
    BBV_REPLAY_THEN_HOLD,
};

enum bbv_route bbv_choose_route(struct bbv_meeting meeting);

static inline int64_t bbv_home_of(struct bbv_homes homes, int64_t offset)
{
    return offset / homes.stripe % homes.count;
}

/* Where the bytes from an offset on cease to have its home. */
static inline int64_t bbv_home_end(struct bbv_homes homes, int64_t offset)
{
    return homes.count == 1 ? BBV_LIMIT : bbv_round_down(offset, homes.stripe) + homes.stripe;
}

/* Homes for a file's nodes. `targets` is its stripe count and `writers` the most nodes that should
 * write; either may be 0. */
struct bbv_homes bbv_choose_homes(int64_t nodes, int64_t stripe, int64_t window, int64_t targets,
                                  int64_t writers);

#endif
