/* Lands a ledger's pending data with plain POSIX writes, by one process. This is the agent's
 * write-back, a rank's drain and recovery; replay shares its beginning and its end. */
#ifndef BBV_LAND_H
#define BBV_LAND_H

#include "land/merge.h"
#include "land/window.h"

struct bbv_landing {
    int fd;
    bool durably;
    bool only_if_long; /* -EAGAIN, and nothing done, if the extents are short */
    bool skip_damaged;
    bool copy; /* `fd` is not the destination: the data stays pending */
    /* Called after each window. Returning false stops the landing with -EINTR; the next one takes
     * up from there. */
    bool (*proceed)(void *context, int64_t bytes);
    void *context;
};

/* Needs the writer's lock. On failure the data stays pending and the ledger keeps the error. */
int bbv_land(struct bbv_ledger *ledger, const struct bbv_landing *landing);
/* Waits for the writer's lock, which the agent gives up after its window, and lands. */
int bbv_drain(struct bbv_ledger *ledger, const struct bbv_landing *landing);
int bbv_take_writer_lock(struct bbv_ledger *ledger, short type, bool wait);

/* Windows are `size` long and start at multiples of `unit`, which divides it. */
struct bbv_tiling {
    int64_t size, unit;
};

/* The windows in which `writers` share out a span: whole stripes, and at most `most` bytes. */
struct bbv_tiling bbv_tile(struct bbv_span span, int64_t writers, int64_t stripe, int64_t most);

/* A descriptor through which to land this many bytes: `fd` itself, or one for the caller to close.
 * If nothing else will write through `fd`, it is `disposable` and may be changed instead. */
int bbv_land_descriptor(int fd, int64_t bytes, bool disposable);
int bbv_land_write(int fd, const void *data, struct bbv_span extent);

/* Flushes what was written through `fd` and marks the cut records landed, or keeps the error. */
int bbv_land_finish(struct bbv_ledger *ledger, int fd, bool durably, int error,
                    const char *problem);

#endif
