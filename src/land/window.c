#include "land/window.h"

#include "base/memory.h"
#include "layout/copy.h"

#include <string.h>

#define ALL_BITS (~UINT64_C(0))

static int64_t map_bytes(int64_t bytes)
{
    return (bytes / 64 + 2) * (int64_t)sizeof(uint64_t);
}

static int64_t room_for(int64_t capacity)
{
    return bbv_round_up(capacity, 64) + map_bytes(capacity);
}

int bbv_window_create(struct bbv_window *window, int64_t capacity)
{
    *window = (struct bbv_window){.capacity = capacity, .data = bbv_pages(room_for(capacity))};
    if (!window->data)
        return -ENOMEM;
    window->covered = (uint64_t *)(window->data + bbv_round_up(capacity, 64));
    return 0;
}

void bbv_window_destroy(struct bbv_window *window)
{
    bbv_pages_free(window->data, room_for(window->capacity));
    *window = (struct bbv_window){0};
}

void bbv_window_move(struct bbv_window *window, struct bbv_span span)
{
    BBV_REQUIRE(span.hi - span.lo <= window->capacity);
    if (!bbv_span_empty(window->painted)) {
        int64_t first = (window->painted.lo - window->span.lo) / 64;
        int64_t last = (window->painted.hi - window->span.lo) / 64;
        memset(window->covered + first, 0, (size_t)(last + 1 - first) * sizeof *window->covered);
    }
    window->span = span;
    window->painted = BBV_NOTHING;
}

static struct bbv_span span_of(const struct bbv_piece *piece)
{
    int64_t last = piece->offset + (piece->count - 1) * piece->stride;
    int64_t count = piece->run_count;
    if (!count)
        return (struct bbv_span){piece->offset, last + piece->bytes};
    const struct bbv_run *runs = piece->runs;
    int64_t length = runs[count - 1].end - (count > 1 ? runs[count - 2].end : piece->start);
    return (struct bbv_span){piece->offset + runs[0].offset,
                             last + runs[count - 1].offset + length};
}

static inline void cover(uint64_t *map, uint64_t from, uint64_t bytes)
{
    uint64_t first = from / 64;
    uint64_t last = (from + bytes - 1) / 64;
    uint64_t head = ALL_BITS << from % 64;
    uint64_t tail = ALL_BITS >> (63 - (from + bytes - 1) % 64);
    if (first == last) {
        map[first] |= head & tail;
        return;
    }
    map[first] |= head;
    for (uint64_t i = first + 1; i < last; i++)
        map[i] = ALL_BITS;
    map[last] |= tail;
}

/* Short runs make a pattern that repeats every `stride` words at most, so whole words are set. */
static void cover_short_runs(uint64_t *map, uint64_t from, uint64_t bytes, uint64_t stride,
                             uint64_t count)
{
    uint64_t pattern[2 * 64 + 2] = {0};
    for (uint64_t i = 0; i < 128; i++)
        cover(pattern, from % 64 + i * stride, bytes);
    const uint64_t *period = pattern + 1;

    uint64_t first = from / 64;
    uint64_t last = (from + (count - 1) * stride + bytes - 1) / 64;
    map[first] |= pattern[0];
    uint64_t phase = 0;
    for (uint64_t i = first + 1; i < last; i++) {
        map[i] |= period[phase];
        phase = phase + 1 == stride ? 0 : phase + 1;
    }
    map[last] |= period[phase] & ALL_BITS >> (63 - (from + (count - 1) * stride + bytes - 1) % 64);
}

void bbv_window_paint(void *window, const struct bbv_piece *piece, const char *data)
{
    struct bbv_window *self = window;
    self->painted = bbv_span_hull(self->painted, span_of(piece));
    BBV_REQUIRE(self->painted.lo >= self->span.lo && self->painted.hi <= self->span.hi);
    bbv_scatter(piece, (intptr_t)self->data - self->span.lo, data);

    const struct bbv_piece runs = *piece;
    uint64_t *map = self->covered;
    int64_t from = runs.offset - self->span.lo;
    if (!runs.run_count && runs.stride <= 64 && runs.count > 512) {
        cover_short_runs(map, (uint64_t)from, (uint64_t)runs.bytes, (uint64_t)runs.stride,
                         (uint64_t)runs.count);
        return;
    }
    for (int64_t i = 0; i < runs.count; i++) {
        int64_t copy = from + i * runs.stride;
        int64_t start = runs.start;
        if (!runs.run_count)
            cover(map, (uint64_t)copy, (uint64_t)runs.bytes);
        for (int64_t k = 0; k < runs.run_count; start = runs.runs[k++].end)
            cover(map, (uint64_t)(copy + runs.runs[k].offset),
                  (uint64_t)(runs.runs[k].end - start));
    }
}

/* The first bit at or after `from` that is set once it is flipped, or `limit`. */
static int64_t find_bit(const uint64_t *map, int64_t from, int64_t limit, uint64_t flip)
{
    if (from >= limit)
        return limit;
    int64_t index = from / 64;
    uint64_t word = (map[index] ^ flip) & ALL_BITS << from % 64;
    while (!word && ++index * 64 < limit)
        word = map[index] ^ flip;
    return word ? bbv_min(index * 64 + __builtin_ctzll(word), limit) : limit;
}

struct bbv_span bbv_window_extent(const struct bbv_window *window, int64_t from)
{
    int64_t base = window->span.lo;
    int64_t limit = bbv_max(window->painted.hi - base, 0);
    int64_t lo =
        find_bit(window->covered, bbv_max(bbv_max(from, window->painted.lo) - base, 0), limit, 0);
    return (struct bbv_span){base + lo, base + find_bit(window->covered, lo, limit, ALL_BITS)};
}
