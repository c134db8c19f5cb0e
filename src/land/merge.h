/* The merge: given a ledger's cut records, hands out what they hold for a window of the file,
 * earliest first, so that the later record wins. Replay, write-back and recovery all use it.
 * Someone on the node must hold the writer's lock for as long as it is open. */
#ifndef BBV_MERGE_H
#define BBV_MERGE_H

#include "store/reader.h"

/* No piece that a merge hands out holds more bytes than this. */
#define BBV_MERGE_SLICE (64 * BBV_KIB)

typedef void bbv_data_sink(void *context, const struct bbv_piece *piece, const char *data);

struct bbv_merge_options {
    /* Checks the data of every `shares`th log, from log number `share`; 0 checks headers only. */
    int64_t share, shares;
    bool skip_damaged;
};

struct bbv_merge {
    int64_t bytes;
    int64_t extents; /* an estimate of how many writes it takes to land */
    struct bbv_span span;
    char problem[320];

    struct bbv_reader *sources;
    size_t source_count;
    int64_t source_capacity;
    struct bbv_chunk *chunks;
    size_t chunk_count, chunk_capacity;
    const struct bbv_chunk **sorted; /* by first byte; those before `started` have been reached */
    const struct bbv_chunk **active;
    size_t started, active_count;
    struct bbv_cursor *heap;
};

/* Close the merge whether or not it opened. */
int bbv_merge_open(struct bbv_merge *merge, struct bbv_ledger *ledger,
                   struct bbv_merge_options options);
void bbv_merge_close(struct bbv_merge *merge);

/* The first multiple of `unit`, from `from` on, that has data within a unit; else BBV_LIMIT.
 * The merge forgets what lies before `from`. */
int64_t bbv_merge_next(struct bbv_merge *merge, int64_t from, int64_t unit);

void bbv_merge_visit(struct bbv_merge *merge, struct bbv_span window, bbv_data_sink *sink,
                     void *context);

#define BBV_LONG_EXTENT (256 * BBV_KIB)

/* Whether landing this many bytes in this many writes runs near the destination's full speed. */
bool bbv_extents_long(int64_t bytes, int64_t extents);

#endif
