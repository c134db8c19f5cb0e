#include "mpi/decode.h"

#include "base/memory.h"
#include "layout/build.h"

#include <assert.h>
#include <stdlib.h>

static_assert(sizeof(MPI_Aint) == 8 && sizeof(MPI_Count) == 8, "addresses and counts are 64-bit");

/* Types share their parts, so a shallow one can still stand for a tree without end. */
#define MOST_VISITS (INT64_C(1) << 22)

/* Some of a constructor's arguments. */
struct numbers {
    const char *at;
    bool wide;
};

/* What a constructor was given. The large-count forms put counts and addresses in one array. */
struct contents {
    int combiner;
    MPI_Count integer_count, address_count, large_count, type_count;
    struct numbers integers, addresses, large;
    MPI_Datatype *types;
};

struct decoder {
    struct bbv_builder builder;
    int64_t visits;
};

/* A decoded type, and how far apart its copies lie. */
struct element {
    struct bbv_shape shape;
    int64_t extent;
};

static inline int64_t number(struct numbers numbers, int64_t index)
{
    return numbers.wide ? ((const MPI_Count *)numbers.at)[index] : ((const int *)numbers.at)[index];
}

static struct numbers take(struct numbers *from, int64_t count)
{
    struct numbers taken = *from;
    from->at += count * (from->wide ? 8 : (int64_t)sizeof(int));
    return taken;
}

static struct numbers take_counts(struct contents *contents, int64_t count)
{
    return take(contents->large_count ? &contents->large : &contents->integers, count);
}

static struct numbers take_addresses(struct contents *contents, int64_t count)
{
    return take(contents->large_count ? &contents->large : &contents->addresses, count);
}

static int64_t next_integer(struct contents *contents)
{
    return number(take(&contents->integers, 1), 0);
}

static int64_t next_count(struct contents *contents)
{
    return number(take_counts(contents, 1), 0);
}

static int read_envelope(MPI_Datatype type, struct contents *contents)
{
    *contents = (struct contents){0};
#if MPI_VERSION >= 4
    return PMPI_Type_get_envelope_c(type, &contents->integer_count, &contents->address_count,
                                    &contents->large_count, &contents->type_count,
                                    &contents->combiner);
#else
    int counts[3] = {0};
    int code = PMPI_Type_get_envelope(type, counts, counts + 1, counts + 2, &contents->combiner);
    contents->integer_count = counts[0];
    contents->address_count = counts[1];
    contents->type_count = counts[2];
    return code;
#endif
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

/* On success the caller frees `types`, which holds the other arrays too. */
static int read_contents(MPI_Datatype type, struct contents *contents)
{
    int64_t words = contents->type_count + contents->address_count + contents->large_count +
                    contents->integer_count / 2 + 1;
    if (words > BBV_LAYOUT_MAX_WORDS)
        return -E2BIG;
    int64_t *memory = words < BBV_MIB / 8 ? malloc((size_t)words * 8) : bbv_allocate(words * 8);
    if (!memory)
        return -ENOMEM;
    MPI_Aint *addresses = (MPI_Aint *)(memory + contents->type_count);
    MPI_Count *large = (MPI_Count *)(addresses + contents->address_count);
    int *integers = (int *)(large + contents->large_count);
    contents->types = (MPI_Datatype *)memory;
    contents->integers = (struct numbers){(const char *)integers, false};
    contents->addresses = (struct numbers){(const char *)addresses, true};
    contents->large = (struct numbers){(const char *)large, true};
#if MPI_VERSION >= 4
    int code = PMPI_Type_get_contents_c(type, contents->integer_count, contents->address_count,
                                        contents->large_count, contents->type_count, integers,
                                        addresses, large, contents->types);
#else
    int code =
        PMPI_Type_get_contents(type, (int)contents->integer_count, (int)contents->address_count,
                               (int)contents->type_count, integers, addresses, contents->types);
#endif
    if (code == MPI_SUCCESS)
        return 0;
    free(memory);
    return -EINVAL;
}

void bbv_datatype_release(MPI_Datatype datatype)
{
    struct contents contents;
    if (!read_envelope(datatype, &contents) && !is_predefined(contents.combiner))
        PMPI_Type_free(&datatype);
}

MPI_Datatype bbv_datatype_within(MPI_Datatype contiguous)
{
    MPI_Datatype inner = MPI_DATATYPE_NULL;
    if (!PMPI_Type_get_contents(contiguous, 1, 0, 1, &(int){0}, NULL, &inner))
        PMPI_Type_commit(&inner);
    return inner;
}

static void free_contents(struct contents *contents)
{
    for (MPI_Count i = 0; i < contents->type_count; i++)
        bbv_datatype_release(contents->types[i]);
    free(contents->types);
}

/* The only predefined types with a hole are pairs of a value and an int. */
static struct bbv_shape decode_predefined(struct decoder *decoder, MPI_Datatype type, int64_t size)
{
    MPI_Count lower = 0;
    MPI_Count reach = size;
    PMPI_Type_get_true_extent_x(type, &lower, &reach);
    int64_t value = size - (int64_t)sizeof(int);
    if (reach == size || value <= 0)
        return (struct bbv_shape){0, size, 0};
    struct bbv_shape pair[] = {{0, value, 0}, {bbv_round_up(value, _Alignof(int)), sizeof(int), 0}};
    return bbv_build_list(&decoder->builder, pair, 2);
}

static struct bbv_shape block_of(struct bbv_builder *builder, struct element element, int64_t count)
{
    return bbv_build_repeat(builder, element.shape, count, element.extent);
}

static struct element decode(struct decoder *decoder, MPI_Datatype type, int depth);

/* Indexed types and structs. A `same` length or type serves for every block. */
static struct bbv_shape decode_blocks(struct decoder *decoder, struct contents *contents, int depth,
                                      struct element element, bool same_length, bool in_bytes)
{
    struct bbv_builder *builder = &decoder->builder;
    bool same_type = contents->combiner != MPI_COMBINER_STRUCT;
    int64_t count = next_count(contents);
    struct numbers lengths = take_counts(contents, same_length ? 1 : count);
    struct numbers places =
        in_bytes ? take_addresses(contents, count) : take_counts(contents, count);
    int64_t unit = in_bytes ? 1 : element.extent;

    if (same_type && !element.shape.node &&
        (element.shape.size == element.extent || (same_length && number(lengths, 0) == 1))) {
        if (!bbv_build_runs_begin(builder, count))
            return bbv_build_fail(builder, 0);
        for (int64_t i = 0; i < count; i++) {
            int64_t offset;
            int64_t size;
            if (!bbv_advance(element.shape.offset, number(places, i), unit, &offset) ||
                !bbv_advance(0, number(lengths, same_length ? 0 : i), element.shape.size, &size))
                return bbv_build_fail(builder, -EOVERFLOW);
            bbv_build_run(builder, offset, size);
        }
        return bbv_build_runs_end(builder);
    }

    struct bbv_shape *shapes = calloc((size_t)count + 1, sizeof *shapes);
    if (!shapes)
        return bbv_build_fail(builder, -ENOMEM);
    struct bbv_shape block = {0};
    for (int64_t i = 0; i < count && !builder->error; i++) {
        bool new_type = !same_type && (!i || contents->types[i] != contents->types[i - 1]);
        if (new_type)
            element = decode(decoder, contents->types[i], depth + 1);
        if (!i || new_type || (!same_length && number(lengths, i) != number(lengths, i - 1)))
            block = block_of(builder, element, number(lengths, same_length ? 0 : i));
        shapes[i] = bbv_build_shift(builder, block, number(places, i), unit);
    }
    struct bbv_shape list = bbv_build_list(builder, shapes, count);
    free(shapes);
    return list;
}

static struct bbv_shape decode_subarray(struct bbv_builder *builder, struct contents *contents,
                                        struct element element)
{
    int64_t dimensions = next_integer(contents);
    struct numbers sizes = take_counts(contents, dimensions);
    struct numbers subsizes = take_counts(contents, dimensions);
    struct numbers starts = take_counts(contents, dimensions);
    bool row_major = next_integer(contents) == MPI_ORDER_C;
    for (int64_t i = 0; i < dimensions; i++) {
        int64_t d = row_major ? dimensions - 1 - i : i;
        element.shape = bbv_build_shift(builder, block_of(builder, element, number(subsizes, d)),
                                        number(starts, d), element.extent);
        element.extent = bbv_build_product(builder, number(sizes, d), element.extent);
    }
    return element.shape;
}

/* One process's share of a dimension that is dealt out in blocks; the last may be short. */
static struct bbv_shape deal(struct bbv_builder *builder, struct element element, int64_t size,
                             int64_t block, int64_t processes, int64_t coordinate)
{
    int64_t period = bbv_build_product(builder, block, processes);
    int64_t first = bbv_build_product(builder, block, coordinate);
    if (period <= 0 || first >= size)
        return (struct bbv_shape){0};
    int64_t whole = (size - first + period - block) / period;
    int64_t rest = first + whole * period;
    struct bbv_shape parts[2] = {{0}, {0}};
    if (whole)
        parts[0] =
            bbv_build_repeat(builder, block_of(builder, element, block), whole,
                             whole > 1 ? bbv_build_product(builder, period, element.extent) : 0);
    parts[0] = bbv_build_shift(builder, parts[0], first, element.extent);
    parts[1] =
        bbv_build_shift(builder, block_of(builder, element, size - rest), rest, element.extent);
    return bbv_build_list(builder, parts, 2);
}

static struct bbv_shape decode_darray(struct bbv_builder *builder, struct contents *contents,
                                      struct element element)
{
    next_integer(contents);
    int64_t rank = next_integer(contents);
    int64_t dimensions = next_integer(contents);
    struct numbers sizes = take_counts(contents, dimensions);
    struct numbers distributions = take(&contents->integers, dimensions);
    struct numbers blocks = take(&contents->integers, dimensions);
    struct numbers grid = take(&contents->integers, dimensions);
    bool row_major = next_integer(contents) == MPI_ORDER_C;
    for (int64_t i = 0; i < dimensions; i++) {
        int64_t d = row_major ? dimensions - 1 - i : i;
        /* The process grid is row-major whatever the array's order. */
        int64_t coordinate = rank;
        for (int64_t later = dimensions - 1; later > d; later--)
            coordinate /= number(grid, later);
        int64_t size = number(sizes, d);
        int64_t processes = number(grid, d);
        int64_t block = number(blocks, d);
        if (block == MPI_DISTRIBUTE_DFLT_DARG || number(distributions, d) == MPI_DISTRIBUTE_NONE)
            block = number(distributions, d) == MPI_DISTRIBUTE_CYCLIC
                        ? 1
                        : (size + processes - 1) / processes;
        element.shape = deal(builder, element, size, block, processes, coordinate % processes);
        element.extent = bbv_build_product(builder, size, element.extent);
    }
    return element.shape;
}

static struct bbv_shape decode_derived(struct decoder *decoder, struct contents *contents,
                                       int depth)
{
    struct bbv_builder *builder = &decoder->builder;
    int combiner = contents->combiner;
    if (combiner == MPI_COMBINER_STRUCT)
        return decode_blocks(decoder, contents, depth, (struct element){{0}, 0}, false, true);
    if (contents->type_count != 1)
        return bbv_build_fail(builder, -ENOTSUP);
    struct element element = decode(decoder, contents->types[0], depth + 1);
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        return element.shape;
    case MPI_COMBINER_CONTIGUOUS:
        return block_of(builder, element, next_count(contents));
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR: {
        int64_t count = next_count(contents);
        struct bbv_shape block = block_of(builder, element, next_count(contents));
        int64_t stride = combiner == MPI_COMBINER_HVECTOR
                             ? number(take_addresses(contents, 1), 0)
                             : bbv_build_product(builder, next_count(contents), element.extent);
        return bbv_build_repeat(builder, block, count, stride);
    }
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_HINDEXED:
        return decode_blocks(decoder, contents, depth, element, false,
                             combiner == MPI_COMBINER_HINDEXED);
    case MPI_COMBINER_INDEXED_BLOCK:
    case MPI_COMBINER_HINDEXED_BLOCK:
        return decode_blocks(decoder, contents, depth, element, true,
                             combiner == MPI_COMBINER_HINDEXED_BLOCK);
    case MPI_COMBINER_SUBARRAY:
        return decode_subarray(builder, contents, element);
    case MPI_COMBINER_DARRAY:
        return decode_darray(builder, contents, element);
    default:
        return bbv_build_fail(builder, -ENOTSUP);
    }
}

static struct element decode(struct decoder *decoder, MPI_Datatype type, int depth)
{
    struct bbv_builder *builder = &decoder->builder;
    struct contents contents;
    MPI_Count size = 0;
    MPI_Count lower = 0;
    MPI_Count extent = 0;
    if (depth > BBV_TYPE_MAX_DEPTH || ++decoder->visits > MOST_VISITS)
        bbv_build_fail(builder, -E2BIG);
    if (builder->error || read_envelope(type, &contents) || PMPI_Type_size_x(type, &size) ||
        PMPI_Type_get_extent_x(type, &lower, &extent) || size < 0)
        return (struct element){bbv_build_fail(builder, -EINVAL), 0};

    struct element element = {.extent = bbv_build_product(builder, 1, extent)};
    int error = 0;
    if (size && is_predefined(contents.combiner)) {
        element.shape = decode_predefined(decoder, type, size);
    } else if (size && !(error = read_contents(type, &contents))) {
        element.shape = decode_derived(decoder, &contents, depth);
        free_contents(&contents);
    }
    /* Where MPI reads a constructor differently, it is right by definition. */
    if (error || element.shape.size != size)
        element.shape = bbv_build_fail(builder, error ? error : -ENOTSUP);
    return element;
}

static struct bbv_type *create(MPI_Datatype datatype, bool named)
{
    struct bbv_type *type = malloc(sizeof *type);
    if (!type)
        return NULL;
    struct decoder decoder = {0};
    struct element element = decode(&decoder, datatype, 0);
    *type = (struct bbv_type){1, decoder.builder.error, named, element.shape.offset,
                              bbv_build_layout(&decoder.builder, element.shape, element.extent)};
    if (type->error) {
        MPI_Count size = -1;
        PMPI_Type_size_x(datatype, &size);
        free(decoder.builder.words);
        type->layout = (struct bbv_layout){.size = size};
    }
    return type;
}

void bbv_type_put(struct bbv_type *type)
{
    if (type && atomic_fetch_sub(&type->references, 1) == 1) {
        free((void *)type->layout.words);
        free(type);
    }
}

static _Atomic int keyval = MPI_KEYVAL_INVALID;

static int on_type_freed(MPI_Datatype datatype, int key, void *value, void *extra)
{
    (void)datatype, (void)key, (void)extra;
    bbv_type_put(value);
    return MPI_SUCCESS;
}

static struct bbv_type *remembered(MPI_Datatype datatype)
{
    struct bbv_type *type = NULL;
    int found = 0;
    if (keyval != MPI_KEYVAL_INVALID)
        PMPI_Type_get_attr(datatype, keyval, (void *)&type, &found);
    return found ? type : NULL;
}

static void remember(MPI_Datatype datatype, struct bbv_type *type)
{
    /* Replacing an attribute would free it under another thread. Who finds this taken goes on. */
    static atomic_flag busy = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&busy))
        return;
    int key = keyval;
    if (key == MPI_KEYVAL_INVALID &&
        !PMPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, on_type_freed, &key, NULL))
        keyval = key;
    type->references++;
    if (keyval == MPI_KEYVAL_INVALID || remembered(datatype) ||
        PMPI_Type_set_attr(datatype, keyval, type))
        type->references--;
    atomic_flag_clear(&busy);
}

struct bbv_type *bbv_type_get(MPI_Datatype datatype)
{
    struct bbv_type *type = remembered(datatype);
    if (type) {
        type->references++;
        return type;
    }
    struct contents contents;
    bool named = !read_envelope(datatype, &contents) && is_predefined(contents.combiner);
    type = create(datatype, named);
    if (type && !named && type->error != -ENOMEM)
        remember(datatype, type);
    return type;
}

void bbv_types_forget(void)
{
    int key = atomic_exchange(&keyval, MPI_KEYVAL_INVALID);
    if (key != MPI_KEYVAL_INVALID)
        PMPI_Type_free_keyval(&key);
}
