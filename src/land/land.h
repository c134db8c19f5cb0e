/* The landing: merges a ledger's cut records into windows, writes them, and lets go of them. One
 * process does so alone for write-back, settling and recovery; a crew does for replay. */
#ifndef BBV_LAND_H
#define BBV_LAND_H

#include "land/crew.h"
#include "land/outlet.h"
#include "store/ledger.h"

struct bbv_landing {
    struct bbv_outlet outlet;
    const struct bbv_crew *crew;
    bool durably;
    bool only_if_long; /* -EAGAIN, and nothing done, if the extents are short */
    bool skip_damaged;
    bool copy;     /* the outlet is not the destination: the data stays pending */
    bool dry_run;  /* only checks the logs */
    bool reported; /* the program will hear of a failure from the caller */
    /* Called after each window. Returning false stops the landing with -EINTR; the next one takes
     * up from there. */
    bool (*proceed)(void *context, int64_t bytes);
    void *context;
    /* Told on each node, with the outlet's `permit_context`, before the first write; and when all
     * are flushed or have failed, before any record is let go of. */
    void (*begins)(void *context);
    void (*ends)(void *context, bool flushed);
};

/* One process needs the writer's lock. A crew needs it on each node, with the cut made, and
 * releases the space itself. On failure the data stays pending and the ledger keeps the error. */
int bbv_land(struct bbv_ledger *ledger, const struct bbv_landing *landing);

/* 1 if landing the cut records would take long writes, else 0; or an error. */
int bbv_cut_is_long(struct bbv_ledger *ledger);

/* Windows are `size` long and start at multiples of `unit`, which divides it. */
struct bbv_tiling {
    int64_t size, unit;
};

/* The windows in which `writers` share out a span: whole stripes, and at most `most` bytes. */
struct bbv_tiling bbv_tile(struct bbv_span span, int64_t writers, int64_t stripe, int64_t most);

#endif
