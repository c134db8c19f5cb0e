/* Random trees against a plain list of their bytes' offsets. */
#include "land/window.h"
#include "layout/build.h"
#include "layout/probe.h"
#include "support/random.h"
#include "support/unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MOST_BYTES 40000

struct sample {
    struct bbv_shape shape;
    int64_t count, end;
    int64_t offsets[MOST_BYTES];
};

static void append(struct sample *to, const struct sample *part, int64_t shift)
{
    for (int64_t i = 0; i < part->count; i++)
        to->offsets[to->count++] = part->offsets[i] + shift;
    to->end = part->end + shift;
}

/* An ascending shape of at most `room` bytes. */
static struct sample *random_sample(uint64_t *seed, struct bbv_builder *builder, int depth,
                                    int room)
{
    struct sample *sample = malloc(sizeof *sample);
    sample->count = sample->end = 0;
    int parts = random_in(seed, 2, random_chance(seed, 20) ? 700 : 6);
    if (!depth || room < parts) {
        sample->end = random_in(seed, 1, (int)bbv_min(room, random_chance(seed, 80) ? 16 : 600));
        for (; sample->count < sample->end; sample->count++)
            sample->offsets[sample->count] = sample->count;
        sample->shape = (struct bbv_shape){0, sample->count, 0};
    } else if (random_chance(seed, 60)) {
        struct sample *part = random_sample(seed, builder, depth - 1, room / parts);
        int64_t stride = part->end + random_in(seed, 0, 20);
        for (int i = 0; i < parts; i++)
            append(sample, part, i * stride);
        sample->shape = bbv_build_repeat(builder, part->shape, parts, stride);
        free(part);
    } else {
        struct bbv_shape shapes[6];
        parts = parts % 5 + 2;
        for (int i = 0; i < parts; i++) {
            struct sample *part =
                random_sample(seed, builder, depth - 1, (int)bbv_max(room / parts, 1));
            int64_t shift = sample->end + random_in(seed, 0, 9);
            append(sample, part, shift);
            shapes[i] = bbv_build_shift(builder, part->shape, 1, shift);
            free(part);
        }
        sample->shape = bbv_build_list(builder, shapes, parts);
    }
    return sample;
}

struct painter {
    struct bbv_window window;
    const char *data;
};

static void paint(void *context, const struct bbv_piece *piece)
{
    struct painter *painter = context;
    bbv_window_paint(&painter->window, piece, painter->data);
    painter->data += piece->bytes * piece->count;
}

static void check_stretch(uint64_t *seed, const struct sample *sample,
                          const struct bbv_layout *layout)
{
    int position = random_in(seed, 0, (int)sample->count * 2);
    int bytes = random_in(seed, 1, (int)sample->count * 2);
    int64_t origin = sample->shape.offset;
    struct bbv_span span;
    assert_true(bbv_layout_span(layout, origin, position, bytes, &span));
    char *packed = malloc((size_t)bytes * 2);
    random_fill(seed, packed, bytes);
    struct painter painter = {.data = packed};
    assert_int_equal(bbv_window_create(&painter.window, span.hi - span.lo), 0);
    bbv_window_move(&painter.window, span);
    bbv_layout_walk(layout, origin, position, bytes, paint, &painter);

    struct bbv_span extent = {span.lo, span.lo};
    for (int64_t i = position, last = span.lo - 1; i < position + bytes; i++) {
        int64_t offset = sample->offsets[i % sample->count] + i / sample->count * layout->extent;
        assert_int_equal(origin + bbv_layout_offset(layout, i), offset);
        assert_int_equal(bbv_layout_position(layout, last + 1 - origin), i);
        assert_int_equal(*bbv_window_data(&painter.window, offset), packed[i - position]);
        if (offset != last + 1 || i == position) {
            assert_int_equal(extent.hi, last + 1);
            extent = bbv_window_extent(&painter.window, extent.hi);
            assert_int_equal(extent.lo, offset);
        }
        last = offset;
    }
    assert_int_equal(extent.hi, span.hi);
    bbv_gather((struct bbv_buffer){layout, (intptr_t)painter.window.data - span.lo + origin},
               position, bytes, packed + bytes);
    assert_memory_equal(packed, packed + bytes, (size_t)bytes);
    bbv_window_destroy(&painter.window);
    free(packed);
}

static void random_trees_match_their_bytes(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 400; round++) {
        uint64_t seed = round;
        struct bbv_builder builder = {0};
        struct sample *sample =
            random_sample(&seed, &builder, random_in(&seed, 0, 4), MOST_BYTES / 4);
        assert_int_equal(builder.error, 0);
        struct bbv_layout layout =
            bbv_build_layout(&builder, sample->shape, sample->end + random_in(&seed, 0, 3));
        assert_int_equal(layout.size, sample->count);
        assert_int_equal(bbv_layout_validate(&layout), 0);
        for (int i = 0; i < 3; i++)
            check_stretch(&seed, sample, &layout);
        free(sample);
        free(builder.words);
    }
}

static void a_large_array_is_a_few_nodes(void **state)
{
    (void)state;
    struct bbv_builder builder = {0};
    struct bbv_shape rows = bbv_build_repeat(&builder, (struct bbv_shape){0, 800, 0}, 100000, 1600);
    struct bbv_shape planes = bbv_build_repeat(&builder, rows, 100000, INT64_C(320000000));
    struct bbv_layout layout = bbv_build_layout(&builder, planes, 0);
    assert_true(layout.word_count < 32);
    assert_int_equal(bbv_layout_offset(&layout, layout.size - 1),
                     INT64_C(99999) * 320000000 + INT64_C(99999) * 1600 + 799);
    bbv_build_repeat(&builder, planes, INT64_C(1) << 40, 1);
    assert_int_equal(builder.error, -EOVERFLOW);
    free(builder.words);
}

static void a_view_that_does_not_ascend_has_no_span(void **state)
{
    (void)state;
    struct bbv_builder builder = {0};
    struct bbv_span span;
    struct bbv_shape backwards = bbv_build_repeat(&builder, (struct bbv_shape){0, 4, 0}, 3, -8);
    struct bbv_layout layout = bbv_build_layout(&builder, backwards, 64);
    assert_false(bbv_layout_span(&layout, 100, 0, 12, &span));
    struct bbv_layout overlapping = {.size = 8, .extent = 4};
    assert_true(bbv_layout_span(&overlapping, 0, 0, 8, &span));
    assert_false(bbv_layout_span(&overlapping, 0, 0, 9, &span));
    free(builder.words);
}

static void direct_io_needs_every_run_large(void **state)
{
    (void)state;
    struct bbv_layout aligned = {.size = 8192, .extent = 10000};
    struct bbv_layout odd = {.size = 6144, .extent = 8192};
    assert_true(bbv_layout_runs_large(&aligned, 0, 16384, 4096, 8192));
    assert_false(bbv_layout_runs_large(&aligned, 0, 12288, 4096, 8192));
    assert_false(bbv_layout_runs_large(&odd, 0, 12288, 4096, 4096));
    assert_true(bbv_layout_runs_large(&BBV_LAYOUT_BYTES, 5, 8192, 4096, 8192));
}

static bool readable(struct bbv_buffer buffer, int64_t bytes)
{
    return bbv_readable(&(struct bbv_probe){0}, buffer, bytes, 0);
}

static void unreadable_memory_is_found_without_a_fault(void **state)
{
    (void)state;
    char *pages = mmap(NULL, 8192, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct bbv_buffer buffer = {&BBV_LAYOUT_BYTES, (intptr_t)pages};
    assert_true(readable(buffer, 8192));
    mprotect(pages + 4096, 4096, PROT_NONE);
    assert_true(readable(buffer, 4096));
    assert_false(readable(buffer, 4097));
    assert_false(readable((struct bbv_buffer){&BBV_LAYOUT_BYTES, 0}, 1));
    munmap(pages, 8192);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_trees_match_their_bytes),
        cmocka_unit_test(a_large_array_is_a_few_nodes),
        cmocka_unit_test(a_view_that_does_not_ascend_has_no_span),
        cmocka_unit_test(direct_io_needs_every_run_large),
        cmocka_unit_test(unreadable_memory_is_found_without_a_fault)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
