/* A layout is a datatype as a small tree of strided runs. It maps positions in the packed stream
 * to offsets, for file views and memory types alike, and repeats for ever at its extent.
 *
 * The tree is one array of 64-bit words in which children precede their parents, so it is stored
 * and read back as it is (docs/log-format.md). build.h makes one; this header reads one. */
#ifndef BBV_LAYOUT_H
#define BBV_LAYOUT_H

#include "base/base.h"

#define BBV_LAYOUT_MAX_DEPTH 128
#define BBV_LAYOUT_MAX_WORDS (INT64_C(1) << 27)

enum bbv_node_kind {
    BBV_NODE_REPEAT = 1, /* count copies of child, stride apart */
    BBV_NODE_RUNS,       /* followed by count bbv_run */
    BBV_NODE_LIST,       /* followed by count bbv_part */
};

/* Nodes are named by the index of their first word. The name 0 stands for one plain run. */
struct bbv_node {
    int64_t kind, count, stride, child, size;
    /* The rest follows from the above; see bbv_node_summarise(). */
    int64_t lo, hi, runs;
    int32_t depth, ascending;
};

#define BBV_NODE_WORDS ((int64_t)(sizeof(struct bbv_node) / sizeof(int64_t)))

struct bbv_run {
    int64_t offset;
    int64_t end; /* the stream position after this run */
};

struct bbv_part {
    struct bbv_run run;
    int64_t child;
};

struct bbv_layout {
    const int64_t *words;
    int64_t word_count, root, size, extent;
};

/* What a walk hands out: count repetitions, stride apart, of `bytes` bytes. These are one run
 * or, if run_count is not 0, the listed runs, the first of which starts at stream position start.
 */
struct bbv_piece {
    int64_t offset, bytes, stride, count;
    int64_t run_count, start;
    const struct bbv_run *runs;
};

typedef void bbv_piece_sink(void *context, const struct bbv_piece *piece);

#define BBV_LAYOUT_BYTES ((struct bbv_layout){.size = 1, .extent = 1})

static inline bool bbv_layout_contiguous(const struct bbv_layout *layout)
{
    return !layout->root && layout->size == layout->extent;
}

/* Whether the first `bytes` of the stream are one run, from offset 0. */
static inline bool bbv_layout_dense(const struct bbv_layout *layout, int64_t bytes)
{
    return !layout->root && (layout->extent == layout->size || bytes <= layout->size);
}

/* The node `name`, or the description of a plain run of `size` bytes. */
struct bbv_node bbv_node_at(const int64_t *words, int64_t name, int64_t size);
/* The words that a node and its members take. */
int64_t bbv_node_words(const struct bbv_node *node);
/* Fills in what follows from a node's shape and from the members after it. */
int bbv_node_summarise(const int64_t *words, const int64_t *members, struct bbv_node *node);

/* Checks a layout that was read back; afterwards no call on it can leave its words. */
int bbv_layout_validate(const struct bbv_layout *layout);

/* The first-to-last span of a stretch of the stream, with the layout placed at `origin`.
 * False unless the stretch is at ascending, non-negative offsets, as a write's must be. */
bool bbv_layout_span(const struct bbv_layout *layout, int64_t origin, int64_t position,
                     int64_t bytes, struct bbv_span *span);
/* Bounds on the offsets of `count` whole copies, in any order. False on overflow. */
bool bbv_layout_bounds(const struct bbv_layout *layout, int64_t count, struct bbv_span *bounds);

/* The offset of the byte at a stream position. */
int64_t bbv_layout_offset(const struct bbv_layout *layout, int64_t position);
/* The position of the first byte at or after an offset within a span from bbv_layout_span(). */
int64_t bbv_layout_position(const struct bbv_layout *layout, int64_t offset);

/* About how many runs a stretch of this length has. */
int64_t bbv_layout_runs(const struct bbv_layout *layout, int64_t bytes);

/* Visits a stretch of the stream in order, in time proportional to the pieces in it. */
void bbv_layout_walk(const struct bbv_layout *layout, int64_t origin, int64_t position,
                     int64_t bytes, bbv_piece_sink *sink, void *context);

/* Whether every run of the stretch is a multiple of `unit` and at least `least` bytes long. */
bool bbv_layout_runs_large(const struct bbv_layout *layout, int64_t position, int64_t bytes,
                           int64_t unit, int64_t least);

#endif
