/* Random nested datatypes: decode, clip, gather and scatter agree with MPI_Pack and MPI_Unpack. */
#include "mpi/decode.h"
#include "layout/copy.h"
#include "support/check.h"
#include "support/random.h"

#include <string.h>

#define MOST_REACH (1 << 20)
#define BLOCKS 5

static uint64_t seed;

static MPI_Datatype random_predefined(void)
{
    MPI_Datatype types[] = {
        MPI_BYTE,          MPI_SHORT,         MPI_INT,          MPI_DOUBLE,    MPI_SHORT_INT,
        MPI_DOUBLE_INT,    MPI_LONG_INT,      MPI_2INT,         MPI_FLOAT_INT, MPI_C_DOUBLE_COMPLEX,
        MPI_DATATYPE_NULL, MPI_DATATYPE_NULL, MPI_DATATYPE_NULL};
    MPI_Type_create_f90_real(6, 30, &types[10]);
    MPI_Type_create_f90_integer(9, &types[11]);
    MPI_Type_create_f90_complex(6, 30, &types[12]);
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION >= 5
    /* Its MPI_Pack misplaces complex numbers whose stride is no multiple of their size. */
    types[9] = types[12] = MPI_DOUBLE;
#endif
    MPI_Datatype type;
    MPI_Type_dup(types[random_in(&seed, 0, 12)], &type);
    return type;
}

/* The same random arguments in each width that a constructor may want. */
struct arguments {
    int ints[BLOCKS];
    MPI_Aint addresses[BLOCKS];
    MPI_Count counts[BLOCKS];
};

static void set(struct arguments *arguments, int index, long value)
{
    arguments->ints[index] = (int)value;
    arguments->addresses[index] = value;
    arguments->counts[index] = value;
}

#if MPI_VERSION >= 4
#define MAKE(name, small, large) (random_chance(&seed, 40) ? name##_c large : name small)
#else
#define MAKE(name, small, large) name small
#endif

static MPI_Datatype random_array(MPI_Datatype old)
{
    int dimensions = random_in(&seed, 1, 3);
    int order = random_chance(&seed, 50) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    struct arguments sizes;
    struct arguments subsizes;
    struct arguments starts;
    int kinds[3];
    int blocks[3];
    int grid[3];
    int processes = 1;
    for (int d = 0; d < dimensions; d++) {
        set(&sizes, d, random_in(&seed, 1, 9));
        set(&subsizes, d, random_in(&seed, 1, sizes.ints[d]));
        set(&starts, d, random_in(&seed, 0, sizes.ints[d] - subsizes.ints[d]));
        kinds[d] = (int[]){MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC,
                           MPI_DISTRIBUTE_NONE}[random_in(&seed, 0, 2)];
        grid[d] = kinds[d] == MPI_DISTRIBUTE_NONE ? 1 : random_in(&seed, 1, 3);
        int least = kinds[d] == MPI_DISTRIBUTE_BLOCK ? (sizes.ints[d] + grid[d] - 1) / grid[d] : 1;
        blocks[d] = kinds[d] == MPI_DISTRIBUTE_NONE || random_chance(&seed, 50)
                        ? MPI_DISTRIBUTE_DFLT_DARG
                        : least + random_in(&seed, 0, 2);
        processes *= grid[d];
    }
    int rank = random_in(&seed, 0, processes - 1);
    MPI_Datatype type;
    if (random_chance(&seed, 50))
        MAKE(MPI_Type_create_subarray,
             (dimensions, sizes.ints, subsizes.ints, starts.ints, order, old, &type),
             (dimensions, sizes.counts, subsizes.counts, starts.counts, order, old, &type));
    else
        MAKE(MPI_Type_create_darray,
             (processes, rank, dimensions, sizes.ints, kinds, blocks, grid, order, old, &type),
             (processes, rank, dimensions, sizes.counts, kinds, blocks, grid, order, old, &type));
    return type;
}

static MPI_Datatype random_type(int depth);

/* Parts never overlap, which unpacking needs; their order and their places are free. */
static MPI_Datatype random_struct(int depth, int count, struct arguments *lengths)
{
    MPI_Datatype parts[BLOCKS];
    struct arguments places;
    long next = random_in(&seed, -40, 40);
    bool backwards = random_chance(&seed, 30);
    for (int i = 0; i < count; i++) {
        int k = backwards ? count - 1 - i : i;
        MPI_Aint lower;
        MPI_Aint extent;
        parts[k] = random_type(depth - 1);
        MPI_Type_get_extent(parts[k], &lower, &extent);
        set(&places, k, next - lower);
        next += lengths->ints[k] * extent + random_in(&seed, 0, 9);
    }
    MPI_Datatype type;
    MAKE(MPI_Type_create_struct, (count, lengths->ints, places.addresses, parts, &type),
         (count, lengths->counts, places.counts, parts, &type));
    for (int i = 0; i < count; i++)
        MPI_Type_free(&parts[i]);
    return type;
}

static MPI_Datatype random_type(int depth)
{
    if (!depth)
        return random_predefined();
    int kind = random_in(&seed, 0, 10);
    int count = random_in(&seed, 1, BLOCKS);
    struct arguments lengths;
    for (int i = 0; i < count; i++)
        set(&lengths, i, random_in(&seed, i ? 0 : 1, 3));
    if (kind == 10)
        return random_struct(depth, count, &lengths);

    MPI_Datatype old = random_type(depth - 1);
    MPI_Datatype type;
    MPI_Aint lower;
    MPI_Aint extent;
    MPI_Type_get_extent(old, &lower, &extent);
    int length = lengths.ints[0];
    int size;
    MPI_Type_size(old, &size);
    /* Open MPI refuses an array of empty elements. */
    kind = size || kind < 8 ? kind : 0;
    int stride = (3 + random_in(&seed, 0, 2)) * (random_chance(&seed, 20) ? -1 : 1);
    MPI_Aint gap = stride * (extent + random_in(&seed, 0, 3));
    struct arguments at;
    for (int i = 0; i < count; i++)
        set(&at, i, (i + 1) * (kind % 2 ? gap : stride) + (kind % 2 ? 0 : -(i == 0 && stride > 3)));
    if (kind == 0)
        MAKE(MPI_Type_contiguous, (count, old, &type), (count, old, &type));
    else if (kind == 1)
        MAKE(MPI_Type_create_hvector, (count, length, gap, old, &type),
             (count, length, gap, old, &type));
    else if (kind == 2)
        MAKE(MPI_Type_vector, (count, length, stride, old, &type),
             (count, length, stride, old, &type));
    else if (kind == 3)
        MAKE(MPI_Type_create_hindexed, (count, lengths.ints, at.addresses, old, &type),
             (count, lengths.counts, at.counts, old, &type));
    else if (kind == 4)
        MAKE(MPI_Type_indexed, (count, lengths.ints, at.ints, old, &type),
             (count, lengths.counts, at.counts, old, &type));
    else if (kind == 5)
        MAKE(MPI_Type_create_hindexed_block, (count, length, at.addresses, old, &type),
             (count, length, at.counts, old, &type));
    else if (kind == 6)
        MAKE(MPI_Type_create_indexed_block, (count, length, at.ints, old, &type),
             (count, length, at.counts, old, &type));
    else if (kind == 7)
        MAKE(MPI_Type_create_resized, (old, lower - count, extent + count + length, &type),
             (old, lower - count, extent + count + length, &type));
    else
        type = random_array(old);
    MPI_Type_free(&old);
    return type;
}

static void scatter_piece(void *context, const struct bbv_piece *piece)
{
    const char **packed = context;
    bbv_scatter(piece, 0, *packed);
    *packed += piece->bytes * piece->count;
}

/* Returns whether the type was small enough to try. */
static bool check_type(MPI_Datatype datatype, int count)
{
    static char memory[3][2 * MOST_REACH];
    static char packed[2][MOST_REACH];
    MPI_Aint lower;
    MPI_Aint reach;
    MPI_Aint extent;
    int size;
    MPI_Type_get_extent(datatype, &lower, &extent);
    MPI_Type_get_true_extent(datatype, &lower, &reach);
    MPI_Type_size(datatype, &size);
    reach += (count - 1) * extent;
    if (reach > MOST_REACH || reach < 0 || labs(lower) > MOST_REACH ||
        (long)size * count > MOST_REACH) {
        MPI_Type_free(&datatype);
        return false;
    }
    int bytes = size * count;
    struct bbv_type *type = bbv_type_get(datatype);
    EQUAL(type->error, 0);
    EQUAL(type->layout.size, size);
    random_fill(&seed, memory[0], reach);
    memset(memory[1], 0, (size_t)reach);
    memset(memory[2], 0, (size_t)reach);
    if (bytes) {
        EQUAL(bbv_layout_validate(&type->layout), 0);
        OK(MPI_Pack(memory[0] - lower, count, datatype, packed[0], bytes, &(int){0},
                    MPI_COMM_SELF));
        OK(MPI_Unpack(packed[0], bytes, &(int){0}, memory[1] - lower, count, datatype,
                      MPI_COMM_SELF));
    }
    MPI_Type_free(&datatype);

    const char *next = packed[0];
    for (int position = 0, part; position < bytes; position += part) {
        part = random_in(&seed, 1, bytes - position);
        intptr_t start = type->origin - lower;
        bbv_gather((struct bbv_buffer){&type->layout, (intptr_t)memory[0] + start}, position, part,
                   packed[1] + position);
        bbv_layout_walk(&type->layout, (intptr_t)memory[2] + start, position, part, scatter_piece,
                        &next);
    }
    CHECK(!memcmp(packed[0], packed[1], (size_t)bytes));
    CHECK(!memcmp(memory[1], memory[2], (size_t)reach));
    bbv_type_put(type);
    return true;
}

static void check_limits(void)
{
    MPI_Datatype deep;
    MPI_Type_dup(MPI_INT, &deep);
    for (int i = 0; i < BBV_TYPE_MAX_DEPTH; i++) {
        MPI_Datatype inner = deep;
        MPI_Type_create_hvector(1, 1, 4, inner, &deep);
        MPI_Type_free(&inner);
    }
    struct bbv_type *type = bbv_type_get(deep);
    EQUAL(type->error, -E2BIG);
    EQUAL(type->layout.size, sizeof(int));
    bbv_type_put(type);
    MPI_Type_free(&deep);

    MPI_Datatype row;
    MPI_Datatype huge;
    MPI_Type_contiguous(1 << 30, MPI_DOUBLE, &row);
    MPI_Type_vector(1 << 10, 1, 2, row, &huge);
    type = bbv_type_get(huge);
    MPI_Type_free(&huge);
    MPI_Type_free(&row);
    EQUAL(type->layout.size, INT64_C(1) << 43);
    EQUAL(bbv_layout_offset(&type->layout, INT64_C(1) << 42), INT64_C(1) << 43);
    bbv_type_put(type);

    type = bbv_type_get(MPI_LONG_DOUBLE_INT);
    EQUAL(type->layout.size, sizeof(long double) + sizeof(int));
    EQUAL(type->layout.extent, 2 * sizeof(long double));
    bbv_type_put(type);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    long rounds = strtol(argv[1], NULL, 10);
    long tried = 0;
    for (long round = argc > 2 ? strtol(argv[2], NULL, 10) : 0; round < rounds; round++) {
        snprintf(check_context, sizeof check_context, "(seed %ld)", round);
        seed = (uint64_t)round;
        MPI_Datatype type = random_type(random_in(&seed, 0, 4));
        MPI_Type_commit(&type);
        tried += check_type(type, random_in(&seed, 1, 3));
    }
    CHECK(tried > rounds / 2);
    check_limits();
    bbv_types_forget();
    return MPI_Finalize();
}
