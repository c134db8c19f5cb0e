/* A set of byte ranges of fixed size. When it is full it closes its smallest gap, so it may
 * claim bytes that were never added and never loses one that was. */
#ifndef BBV_RANGES_H
#define BBV_RANGES_H

#include "base/base.h"

#define BBV_RANGES 100

struct bbv_ranges {
    int64_t count;
    struct bbv_span spans[BBV_RANGES + 1]; /* ascending and apart; the last is working room */
};

void bbv_ranges_add(struct bbv_ranges *ranges, struct bbv_span span);
void bbv_ranges_add_all(struct bbv_ranges *ranges, const struct bbv_ranges *more);
bool bbv_ranges_meet(const struct bbv_ranges *ranges, struct bbv_span span);

static inline int64_t bbv_ranges_end(const struct bbv_ranges *ranges)
{
    return ranges->count ? ranges->spans[ranges->count - 1].hi : 0;
}

#endif
