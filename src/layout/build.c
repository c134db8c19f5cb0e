#include "layout/build.h"

#include "base/memory.h"

#include <stdlib.h>
#include <string.h>

/* A repeated shape of this few runs is listed, so that one piece covers all its copies. */
#define FEW_RUNS 8

static const struct bbv_shape EMPTY;

struct bbv_shape bbv_build_fail(struct bbv_builder *builder, int error)
{
    builder->error = bbv_first_error(builder->error, error);
    return EMPTY;
}

int64_t bbv_build_product(struct bbv_builder *builder, int64_t count, int64_t step)
{
    int64_t product;
    return bbv_advance(0, count, step, &product) ? product
                                                 : bbv_build_fail(builder, -EOVERFLOW).size;
}

/* Makes room for a node with this many words of members, and returns where the members go. */
static int64_t *reserve(struct bbv_builder *builder, int64_t member_words)
{
    int64_t used = bbv_max(builder->count, 1);
    int64_t needed = used + BBV_NODE_WORDS + member_words;
    if (needed > BBV_LAYOUT_MAX_WORDS)
        bbv_build_fail(builder, -E2BIG);
    if (!builder->error && needed > builder->capacity) {
        int64_t capacity = bbv_max(needed + 4 * BBV_NODE_WORDS, 2 * builder->capacity);
        size_t bytes = (size_t)capacity * sizeof(int64_t);
        int64_t *words = bytes < BBV_MIB ? malloc(bytes) : bbv_allocate((int64_t)bytes);
        if (!words) {
            bbv_build_fail(builder, -ENOMEM);
            return NULL;
        }
        words[0] = 0;
        if (builder->words)
            memcpy(words, builder->words, (size_t)used * sizeof *words);
        free(builder->words);
        builder->words = words;
        builder->capacity = capacity;
        builder->count = used;
    }
    return builder->error ? NULL : builder->words + used + BBV_NODE_WORDS;
}

/* Completes the node that reserve() made room for. */
static struct bbv_shape finish(struct bbv_builder *builder, struct bbv_node node, int64_t offset)
{
    int64_t name = builder->count;
    int error = bbv_node_summarise(builder->words, builder->words + name + BBV_NODE_WORDS, &node);
    if (error || builder->error)
        return bbv_build_fail(builder, error);
    memcpy(builder->words + name, &node, sizeof node);
    builder->count += bbv_node_words(&node);
    return (struct bbv_shape){offset, node.size, name};
}

struct bbv_shape bbv_build_shift(struct bbv_builder *builder, struct bbv_shape shape, int64_t count,
                                 int64_t step)
{
    if (shape.size && !bbv_advance(shape.offset, count, step, &shape.offset))
        return bbv_build_fail(builder, -EOVERFLOW);
    return shape;
}

static void add_piece(void *context, const struct bbv_piece *piece)
{
    for (int64_t i = 0; i < piece->count; i++) {
        int64_t offset = piece->offset + i * piece->stride;
        int64_t start = piece->start;
        if (!piece->run_count)
            bbv_build_run(context, offset, piece->bytes);
        for (int64_t k = 0; k < piece->run_count; start = piece->runs[k++].end)
            bbv_build_run(context, offset + piece->runs[k].offset, piece->runs[k].end - start);
    }
}

/* The runs added so far as a node of their own, or as less if there are fewer than two. */
static struct bbv_shape list_runs(struct bbv_builder *builder)
{
    if (builder->error || !builder->run_count)
        return EMPTY;
    if (builder->run_count == 1)
        return (struct bbv_shape){builder->runs[0].offset, builder->run_bytes, 0};
    struct bbv_node node = {
        .kind = BBV_NODE_RUNS, .count = builder->run_count, .size = builder->run_bytes};
    return finish(builder, node, 0);
}

static struct bbv_shape flatten_if_small(struct bbv_builder *builder, struct bbv_shape shape)
{
    struct bbv_node node = bbv_node_at(builder->words, shape.node, shape.size);
    if (!shape.node || node.kind == BBV_NODE_RUNS || node.runs > FEW_RUNS)
        return shape;
    if (!bbv_build_runs_begin(builder, FEW_RUNS))
        return EMPTY;
    struct bbv_layout layout = bbv_build_layout(builder, shape, 0);
    bbv_layout_walk(&layout, 0, 0, shape.size, add_piece, builder);
    return bbv_build_shift(builder, list_runs(builder), 1, shape.offset);
}

struct bbv_shape bbv_build_repeat(struct bbv_builder *builder, struct bbv_shape shape,
                                  int64_t count, int64_t stride)
{
    int64_t size = count > 0 ? bbv_build_product(builder, count, shape.size) : 0;
    if (builder->error || !size)
        return EMPTY;
    if (count == 1)
        return shape;

    struct bbv_node node = {
        .kind = BBV_NODE_REPEAT, .count = count, .stride = stride, .size = size};
    struct bbv_node inner = bbv_node_at(builder->words, shape.node, shape.size);
    int64_t period;
    if (inner.kind == BBV_NODE_REPEAT && bbv_advance(0, inner.count, inner.stride, &period) &&
        period == stride) {
        node.count *= inner.count;
        node.stride = inner.stride;
        node.child = inner.child;
    } else {
        shape = flatten_if_small(builder, shape);
        if (!shape.node && stride == shape.size)
            return (struct bbv_shape){shape.offset, size, 0};
        node.child = shape.node;
    }
    return reserve(builder, 0) ? finish(builder, node, shape.offset) : EMPTY;
}

bool bbv_build_runs_begin(struct bbv_builder *builder, int64_t most)
{
    builder->runs = (struct bbv_run *)reserve(builder, 2 * bbv_min(most, BBV_LAYOUT_MAX_WORDS));
    builder->run_count = builder->run_bytes = 0;
    return builder->runs;
}

struct bbv_shape bbv_build_runs_end(struct bbv_builder *builder)
{
    const struct bbv_run *runs = builder->runs;
    if (builder->error || builder->run_count < 2)
        return list_runs(builder);
    int64_t stride = runs[1].offset - runs[0].offset;
    for (int64_t i = 1; i < builder->run_count; i++)
        if (runs[i].offset - runs[i - 1].offset != stride ||
            runs[i].end - runs[i - 1].end != runs[0].end)
            return list_runs(builder);
    return bbv_build_repeat(builder, (struct bbv_shape){runs[0].offset, runs[0].end, 0},
                            builder->run_count, stride);
}

struct bbv_shape bbv_build_list(struct bbv_builder *builder, const struct bbv_shape *shapes,
                                int64_t count)
{
    struct bbv_shape only = EMPTY;
    int64_t used = 0;
    bool plain = true;
    for (int64_t i = 0; i < count; i++)
        if (shapes[i].size) {
            only = shapes[i];
            plain &= !only.node;
            used++;
        }
    if (used < 2)
        return only;
    if (plain) {
        if (!bbv_build_runs_begin(builder, used))
            return EMPTY;
        for (int64_t i = 0; i < count; i++)
            bbv_build_run(builder, shapes[i].offset, shapes[i].size);
        return bbv_build_runs_end(builder);
    }

    struct bbv_part *part = (struct bbv_part *)reserve(builder, 3 * used);
    if (!part)
        return EMPTY;
    struct bbv_node node = {.kind = BBV_NODE_LIST, .count = used};
    for (int64_t i = 0; i < count; i++) {
        if (!bbv_advance(node.size, 1, shapes[i].size, &node.size))
            return bbv_build_fail(builder, -EOVERFLOW);
        if (shapes[i].size)
            *part++ = (struct bbv_part){{shapes[i].offset, node.size}, shapes[i].node};
    }
    return finish(builder, node, 0);
}

struct bbv_layout bbv_build_layout(const struct bbv_builder *builder, struct bbv_shape shape,
                                   int64_t extent)
{
    return (struct bbv_layout){builder->words, shape.node ? builder->count : 0, shape.node,
                               shape.size, extent};
}
