/* What both fuzz targets need. They work in the current directory. */
#ifndef TEST_FUZZ_H
#define TEST_FUZZ_H

#include "layout/build.h"

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define MUST(condition) ((condition) ? (void)0 : abort())

struct input {
    const uint8_t *data;
    size_t size;
};

/* The next bytes of the input as a number; zeros once it has run out. */
static inline uint64_t take(struct input *input, size_t bytes)
{
    uint64_t value = 0;
    bytes = bytes < input->size ? bytes : input->size;
    memcpy(&value, input->data, bytes);
    input->data += bytes;
    input->size -= bytes;
    return value;
}

static inline struct bbv_shape take_shape(struct input *input, struct bbv_builder *builder,
                                          int depth)
{
    uint64_t kind = depth ? take(input, 1) % 3 : 0;
    int64_t number = (int64_t)take(input, 1);
    if (!kind)
        return (struct bbv_shape){0, number + 1, 0};
    struct bbv_shape parts[3];
    for (int i = 0; i < (kind == 1 ? 1 : 3); i++)
        parts[i] = bbv_build_shift(builder, take_shape(input, builder, depth - 1), i, number * 64);
    return kind == 1 ? bbv_build_repeat(builder, parts[0], number + 1, (int64_t)take(input, 2))
                     : bbv_build_list(builder, parts, 3);
}

/* It is good unless the builder has an error. */
static inline struct bbv_layout take_layout(struct input *input, struct bbv_builder *builder)
{
    struct bbv_shape shape = take_shape(input, builder, 3);
    return bbv_build_layout(builder, shape, (int64_t)take(input, 3));
}

#endif
