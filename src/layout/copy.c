#include "layout/copy.h"

#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* From here on libc's memcpy, with its wider registers, makes up for the call. */
#define LONG_RUN 512

/* Copies between `step` and twice as many bytes with two moves that may overlap. */
ALWAYS_INLINE void move_ends(char *to, const char *from, size_t bytes, size_t step)
{
    memcpy(to, from, step);
    memcpy(to + bytes - step, from + bytes - step, step);
}

ALWAYS_INLINE void move(char *to, const char *from, size_t bytes)
{
    if (bytes <= 16) {
        if (bytes >= 8)
            move_ends(to, from, bytes, 8);
        else if (bytes >= 4)
            move_ends(to, from, bytes, 4);
        else if (bytes >= 2)
            move_ends(to, from, bytes, 2);
        else
            *to = *from;
    } else if (bytes <= 32) {
        move_ends(to, from, bytes, 16);
    } else if (bytes < LONG_RUN) {
        for (size_t done = 0; done < bytes - 32; done += 32)
            memcpy(to + done, from + done, 32);
        memcpy(to + bytes - 32, from + bytes - 32, 32);
    } else {
        memcpy(to, from, bytes);
    }
}

ALWAYS_INLINE void move_strided(char *to, int64_t to_step, const char *from, int64_t from_step,
                                size_t bytes, int64_t count, bool fixed)
{
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; i++) {
        if (fixed)
            memcpy(to + i * to_step, from + i * from_step, bytes);
        else
            move(to + i * to_step, from + i * from_step, bytes);
    }
}

static void copy_strided(char *to, int64_t to_step, const char *from, int64_t from_step,
                         int64_t bytes, int64_t count)
{
#define FIXED(size)                                                                                \
    case size:                                                                                     \
        move_strided(to, to_step, from, from_step, size, count, true);                             \
        break
    switch (bytes) {
        FIXED(1);
        FIXED(2);
        FIXED(4);
        FIXED(8);
        FIXED(12);
        FIXED(16);
        FIXED(24);
        FIXED(32);
        FIXED(64);
        FIXED(128);
    default:
        move_strided(to, to_step, from, from_step, (size_t)bytes, count, false);
    }
#undef FIXED
}

ALWAYS_INLINE void copy_piece(const struct bbv_piece *described, intptr_t address, char *packed,
                              bool gather)
{
    const struct bbv_piece piece = *described;
    address += piece.offset;
    if (!piece.run_count && gather)
        copy_strided(packed, piece.bytes, (char *)address, piece.stride, piece.bytes, piece.count);
    else if (!piece.run_count)
        copy_strided((char *)address, piece.stride, packed, piece.bytes, piece.bytes, piece.count);
    for (int64_t i = 0; piece.run_count && i < piece.count; i++) {
        int64_t start = piece.start;
        for (int64_t k = 0; k < piece.run_count; k++) {
            struct bbv_run run = piece.runs[k];
            char *spread = (char *)(address + i * piece.stride + run.offset);
            move(gather ? packed : spread, gather ? spread : packed, (size_t)(run.end - start));
            packed += run.end - start;
            start = run.end;
        }
    }
}

static void gather_piece(void *context, const struct bbv_piece *piece)
{
    char **packed = context;
    copy_piece(piece, 0, *packed, true);
    *packed += piece->bytes * piece->count;
}

void bbv_gather(struct bbv_buffer buffer, int64_t position, int64_t bytes, void *packed)
{
    char *next = packed;
    bbv_layout_walk(buffer.layout, buffer.address, position, bytes, gather_piece, &next);
}

void bbv_scatter(const struct bbv_piece *piece, intptr_t address, const void *packed)
{
    copy_piece(piece, address, (char *)packed, false);
}
