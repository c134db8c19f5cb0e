#include "base/ranges.h"

#include <string.h>

/* Replaces the spans from `first` up to `after` with one. */
static void replace(struct bbv_ranges *ranges, int64_t first, int64_t after, struct bbv_span span)
{
    memmove(ranges->spans + first + 1, ranges->spans + after,
            (size_t)(ranges->count - after) * sizeof span);
    ranges->spans[first] = span;
    ranges->count += first + 1 - after;
}

void bbv_ranges_add(struct bbv_ranges *ranges, struct bbv_span span)
{
    if (bbv_span_empty(span))
        return;
    const struct bbv_span *spans = ranges->spans;
    int64_t after = ranges->count;
    while (after > 0 && spans[after - 1].lo > span.hi)
        after--;
    int64_t first = after;
    while (first > 0 && spans[first - 1].hi >= span.lo)
        span = bbv_span_hull(span, spans[--first]);
    /* Processes share a set, and one that is only read stays in all their caches. */
    if (after == first + 1 && span.lo == spans[first].lo && span.hi == spans[first].hi)
        return;
    replace(ranges, first, after, span);
    if (ranges->count <= BBV_RANGES)
        return;

    /* Of equal gaps the last is closed, which moves the least. */
    int64_t closest = 0;
    int64_t smallest = INT64_MAX;
    for (int64_t i = 0; i < BBV_RANGES; i++)
        if (spans[i + 1].lo - spans[i].hi <= smallest) {
            smallest = spans[i + 1].lo - spans[i].hi;
            closest = i;
        }
    replace(ranges, closest, closest + 2, bbv_span_hull(spans[closest], spans[closest + 1]));
}

void bbv_ranges_add_all(struct bbv_ranges *ranges, const struct bbv_ranges *more)
{
    for (int64_t i = 0; i < more->count; i++)
        bbv_ranges_add(ranges, more->spans[i]);
}

bool bbv_ranges_meet(const struct bbv_ranges *ranges, struct bbv_span span)
{
    for (int64_t i = ranges->count - 1; i >= 0 && ranges->spans[i].hi > span.lo; i--)
        if (bbv_spans_meet(ranges->spans[i], span))
            return true;
    return false;
}
