/* The checksum of a record's data: XXH3, with the widest instructions that the processor has. */
#ifndef BBV_CHECKSUM_H
#define BBV_CHECKSUM_H

#include "store/format.h"

/* Takes `total` bytes in slices; `value` is good after the last. */
struct bbv_checksum {
    XXH3_state_t state;
    int64_t total, done;
    uint64_t value;
};

/* The state is large, and data that comes in one slice leaves it untouched. */
static inline void bbv_checksum_start(struct bbv_checksum *checksum, int64_t total)
{
    checksum->total = total;
    checksum->done = 0;
    checksum->value = 0;
}

void bbv_checksum_add(struct bbv_checksum *checksum, const void *slice, int64_t bytes);

#endif
