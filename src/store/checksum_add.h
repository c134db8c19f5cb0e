/* The body of bbv_checksum_add(), which is compiled once for each instruction set. */
#ifndef BBV_CHECKSUM_ADD_H
#define BBV_CHECKSUM_ADD_H

#include "store/checksum.h"

void bbv_checksum_add_avx2(struct bbv_checksum *checksum, const void *slice, int64_t bytes);

static inline void checksum_add(struct bbv_checksum *checksum, const void *slice, int64_t bytes)
{
    if (bytes == checksum->total) {
        checksum->value = XXH3_64bits(slice, (size_t)bytes);
        return;
    }
    if (!checksum->done) {
        XXH3_INITSTATE(&checksum->state);
        XXH3_64bits_reset(&checksum->state);
    }
    XXH3_64bits_update(&checksum->state, slice, (size_t)bytes);
    if ((checksum->done += bytes) == checksum->total)
        checksum->value = XXH3_64bits_digest(&checksum->state);
}

#endif
