/* A seeded generator that gives the same numbers on every rank and platform. */
#ifndef TEST_RANDOM_H
#define TEST_RANDOM_H

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t random_next(uint64_t *state)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
    value = (value ^ value >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return value ^ value >> 32;
}

/* From lo to hi, both included. */
static inline int random_in(uint64_t *state, int lo, int hi)
{
    return lo + (int)(random_next(state) % (uint64_t)(hi - lo + 1));
}

static inline bool random_chance(uint64_t *state, int percent)
{
    return random_in(state, 1, 100) <= percent;
}

static inline void random_fill(uint64_t *state, void *bytes, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)(random_next(state) % 255 + 1);
}

#endif
