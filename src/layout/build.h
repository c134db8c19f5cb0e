/* Builds a layout from the leaves up, and simplifies as it goes. For datatype decoding and tests.
 *
 * The first failure sticks in `error` and makes every later shape empty, so a caller checks once,
 * at the end. The caller frees `words`. */
#ifndef BBV_BUILD_H
#define BBV_BUILD_H

#include "layout/layout.h"

/* A node, or a plain run if node is 0, placed at an offset. It is empty if size is 0. */
struct bbv_shape {
    int64_t offset, size, node;
};

struct bbv_builder {
    int64_t *words;
    int64_t count, capacity;
    int error;
    /* The list of runs under construction. */
    struct bbv_run *runs;
    int64_t run_count, run_bytes, run_end;
};

struct bbv_shape bbv_build_fail(struct bbv_builder *builder, int error);
/* count * step, or 0 and a failure if that overflows. */
int64_t bbv_build_product(struct bbv_builder *builder, int64_t count, int64_t step);

struct bbv_shape bbv_build_shift(struct bbv_builder *builder, struct bbv_shape shape, int64_t count,
                                 int64_t step);
struct bbv_shape bbv_build_repeat(struct bbv_builder *builder, struct bbv_shape shape,
                                  int64_t count, int64_t stride);
struct bbv_shape bbv_build_list(struct bbv_builder *builder, const struct bbv_shape *shapes,
                                int64_t count);

/* A list of at most `most` plain runs, without an array of shapes. Nothing else may be built
 * between begin and end, and nothing may be added if begin returns false. */
bool bbv_build_runs_begin(struct bbv_builder *builder, int64_t most);
struct bbv_shape bbv_build_runs_end(struct bbv_builder *builder);

static inline void bbv_build_run(struct bbv_builder *builder, int64_t offset, int64_t size)
{
    if (size <= 0)
        return;
    if (size > BBV_LIMIT - builder->run_bytes || offset > BBV_LIMIT || offset < -BBV_LIMIT) {
        builder->error = -EOVERFLOW;
        return;
    }
    if (!builder->run_count || offset != builder->run_end)
        builder->runs[builder->run_count++].offset = offset;
    builder->run_bytes += size;
    builder->run_end = offset + size;
    builder->runs[builder->run_count - 1].end = builder->run_bytes;
}

/* The layout of a shape, less its offset. It borrows the builder's words. */
struct bbv_layout bbv_build_layout(const struct bbv_builder *builder, struct bbv_shape shape,
                                   int64_t extent);

#endif
