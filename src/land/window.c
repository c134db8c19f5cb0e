#include "land/window.h"

#include "base/system.h"
#include "layout/copy.h"

#include <stdlib.h>
#include <string.h>

#define ALL_BITS (~UINT64_C(0))

static int64_t map_bytes(int64_t bytes)
{
    return (bytes / 64 + 2) * (int64_t)sizeof(uint64_t);
}

int bbv_window_create(struct bbv_window *window, int64_t capacity)
{
    int64_t data_bytes = bbv_round_up(capacity, 64);
    *window = (struct bbv_window){.capacity = capacity,
                                  .data = bbv_allocate(data_bytes + map_bytes(capacity))};
    if (!window->data)
        return -ENOMEM;
    window->covered = (uint64_t *)(window->data + data_bytes);
    return 0;
}

void bbv_window_destroy(struct bbv_window *window)
{
    free(window->data);
    *window = (struct bbv_window){0};
}

void bbv_window_move(struct bbv_window *window, struct bbv_span span)
{
    window->span = span;
    memset(window->covered, 0, (size_t)map_bytes(span.hi - span.lo));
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
    const struct bbv_window *self = window;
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
    int64_t limit = window->span.hi - base;
    int64_t lo = find_bit(window->covered, from - base, limit, 0);
    return (struct bbv_span){base + lo, base + find_bit(window->covered, lo, limit, ALL_BITS)};
}
