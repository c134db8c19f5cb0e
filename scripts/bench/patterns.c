/* The ways in which simulations write, and some in which staging cannot win. */
#include "patterns.h"

#include <stdio.h>
#include <stdlib.h>

#define STEPS 4 /* of a pattern that has none of its own */

/* How many times all ranks write `each` words to make a file of this size. */
static int64_t rounds(const struct bench *bench, double mebibytes, int64_t each)
{
    return at_least_one(mebibytes * bench->scale * (double)MIB_WORDS /
                        (double)(each * bench->ranks));
}

static int64_t run_words(const struct bench *bench, int64_t bytes)
{
    return at_least_one((double)bytes * bench->stretch / 8);
}

/* Fills in `count` runs that lie `stride` apart in the file. */
static void fill(const struct bench *bench, uint64_t *data, int64_t first, int64_t run,
                 int64_t stride, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        for (int64_t k = 0; k < run; k++)
            *data++ = bench_value(bench, first + i * stride + k);
}

static void step_after(struct bench *bench, int64_t index, int64_t count, int64_t steps)
{
    if ((index + 1) * steps / count != index * steps / count)
        bench_step(bench);
}

enum {
    COLLECTIVE = 1,
    SYNCED = 2,
    READ_BACK = 4,
    GAPS = 8,
};

/* Each call writes one record, and the ranks take turns through the file. */
static void records(struct bench *bench, double mebibytes, int64_t bytes, int flags)
{
    int64_t run = run_words(bench, bytes);
    int64_t count = rounds(bench, mebibytes, run);
    uint64_t *data = bench_allocate(run);
    for (int64_t i = 0; i < count; i++) {
        int64_t at = (i * bench->ranks + bench->rank) * run;
        fill(bench, data, at, run, 0, 1);
        bench_write(bench, at, data, (int)run, MPI_UINT64_T, flags & COLLECTIVE);
        if (flags & SYNCED)
            bench_sync(bench);
        if (flags & READ_BACK)
            bench_read_back(bench, at, (int)run);
        step_after(bench, i, count, STEPS);
    }
    bench->words = count * bench->ranks * run;
    free(data);
}

/* One view deals runs out to the ranks, and each step writes many of them. */
static void strided(struct bench *bench, double mebibytes, int64_t bytes, int64_t steps, int flags)
{
    int64_t run = run_words(bench, bytes);
    int64_t period = run * bench->ranks * (flags & GAPS ? 2 : 1);
    int64_t count = rounds(bench, mebibytes, run * steps);
    MPI_Datatype runs;
    MPI_Datatype view;
    MPI_Type_vector((int)count, (int)run, (int)period, MPI_UINT64_T, &runs);
    MPI_Type_create_resized(runs, 0, count * period * 8, &view);
    MPI_Type_commit(&view);
    bench_view(bench, bench->rank * run, view);
    uint64_t *data = bench_allocate(count * run);
    for (int64_t step = 0; step < steps; step++) {
        fill(bench, data, step * count * period + bench->rank * run, run, period, count);
        bench_write(bench, step * count * run, data, (int)(count * run), MPI_UINT64_T,
                    flags & COLLECTIVE);
        step_after(bench, step, steps, steps > 10 ? 10 : steps);
    }
    bench->words = (steps * count - 1) * period + run * bench->ranks;
    free(data);
    MPI_Type_free(&view);
    MPI_Type_free(&runs);
}

/* Arrays of planes, rows and columns, with the columns split among the ranks and a view each. */
static void arrays(struct bench *bench, int64_t count, int planes, int rows, int columns,
                   int ghosts)
{
    int whole[] = {planes, rows, columns * bench->ranks};
    int own[] = {planes, rows, columns};
    int padded[] = {planes + 2 * ghosts, rows + 2 * ghosts, columns + 2 * ghosts};
    MPI_Datatype view;
    MPI_Datatype memory;
    MPI_Type_create_subarray(3, whole, own, (int[]){0, 0, columns * bench->rank}, MPI_ORDER_C,
                             MPI_UINT64_T, &view);
    MPI_Type_create_subarray(3, padded, own, (int[]){ghosts, ghosts, ghosts}, MPI_ORDER_C,
                             MPI_UINT64_T, &memory);
    MPI_Type_commit(&view);
    MPI_Type_commit(&memory);
    uint64_t *data = bench_allocate((int64_t)padded[0] * padded[1] * padded[2]);
    for (int64_t i = 0; i < count; i++) {
        for (int64_t plane = 0; plane < planes; plane++)
            for (int64_t row = 0; row < rows; row++)
                fill(bench,
                     data + ((plane + ghosts) * padded[1] + row + ghosts) * padded[2] + ghosts,
                     bench->words + (plane * rows + row) * whole[2] +
                         (int64_t)columns * bench->rank,
                     columns, 0, 1);
        bench_view(bench, bench->words, view);
        if (ghosts)
            bench_write(bench, 0, data, 1, memory, true);
        else
            bench_write(bench, 0, data, planes * rows * columns, MPI_UINT64_T, true);
        bench->words += (int64_t)planes * rows * whole[2];
        step_after(bench, i, count, STEPS);
    }
    free(data);
    MPI_Type_free(&memory);
    MPI_Type_free(&view);
}

static void contiguous(struct bench *bench)
{
    records(bench, 64, 8 << 20, COLLECTIVE);
}

static void interleaved(struct bench *bench)
{
    records(bench, 64, 37 << 10, COLLECTIVE);
}

static void small_collective(struct bench *bench)
{
    records(bench, 12, 744, COLLECTIVE);
}

static void small_independent(struct bench *bench)
{
    records(bench, 12, 744, 0);
}

static void cyclic(struct bench *bench)
{
    strided(bench, 16, 8, STEPS, COLLECTIVE);
}

static void steps(struct bench *bench)
{
    strided(bench, 48, 280, 40, COLLECTIVE);
}

static void strided_independent(struct bench *bench)
{
    strided(bench, 8, 280, STEPS, 0);
}

static void blocks(struct bench *bench)
{
    int columns = (int)run_words(bench, 480);
    arrays(bench, STEPS, (int)rounds(bench, 48, (int64_t)STEPS * 110 * columns), 110, columns, 2);
}

static void variables(struct bench *bench)
{
    arrays(bench, at_least_one(600 * bench->scale), 1, 90, (int)run_words(bench, 312), 0);
}

/* Cells belong to ranks at random, and each step sets the same view again. */
static void unstructured(struct bench *bench, int64_t run, int64_t cells_each, int64_t steps)
{
    int64_t cells = cells_each * bench->ranks;
    int *places = (int *)bench_allocate(cells);
    int count = 0;
    uint64_t state = 1;
    for (int64_t cell = 0; cell < cells; cell++) {
        state = state * UINT64_C(6364136223846793005) + 1;
        if ((int)((state >> 33) % (uint64_t)bench->ranks) == bench->rank)
            places[count++] = (int)(cell * run);
    }
    MPI_Datatype view;
    MPI_Type_create_indexed_block(count, (int)run, places, MPI_UINT64_T, &view);
    MPI_Type_commit(&view);
    uint64_t *data = bench_allocate(count * run);
    for (int64_t step = 0; step < steps; step++) {
        for (int i = 0; i < count; i++)
            fill(bench, data + i * run, bench->words + places[i], run, 0, 1);
        bench_view(bench, bench->words, view);
        bench_write(bench, 0, data, (int)(count * run), MPI_UINT64_T, true);
        bench->words += cells * run;
        bench_step(bench);
    }
    free(data);
    free(places);
    MPI_Type_free(&view);
}

static void mesh(struct bench *bench)
{
    int64_t run = run_words(bench, 24);
    unstructured(bench, run, rounds(bench, 16, run * STEPS), STEPS);
}

static void mesh_series(struct bench *bench)
{
    int64_t run = run_words(bench, 8);
    unstructured(bench, run, 24000, rounds(bench, 16, run * 24000));
}

static void fine(struct bench *bench)
{
    strided(bench, 4, 64, 1, COLLECTIVE);
}

/* Single words, far apart. */
static void scattered(struct bench *bench, bool collective)
{
    int64_t count = at_least_one(500 * bench->scale);
    bench->apart = 16 * MIB_WORDS;
    for (int64_t i = 0; i < count; i++) {
        int64_t at = (i * bench->ranks + bench->rank) * bench->apart;
        bench_write(bench, at, &(uint64_t){bench_value(bench, at)}, 1, MPI_UINT64_T, collective);
    }
    bench->words = (count * bench->ranks - 1) * bench->apart + 1;
}

static void sparse(struct bench *bench)
{
    scattered(bench, true);
}

static void sparse_independent(struct bench *bench)
{
    scattered(bench, false);
}

static void medium(struct bench *bench)
{
    records(bench, 64, 200 << 10, COLLECTIVE);
}

static void gaps(struct bench *bench)
{
    strided(bench, 6, 280, STEPS, COLLECTIVE | GAPS);
}

static void synced(struct bench *bench)
{
    records(bench, 2, 10 << 10, COLLECTIVE | SYNCED);
}

static void read_back(struct bench *bench)
{
    records(bench, 4, 2 << 10, READ_BACK);
}

static void reopened(struct bench *bench)
{
    for (int64_t i = at_least_one(50 * bench->scale); --i;)
        bench_reopen(bench, MPI_MODE_RDWR);
}

/* Only the reading is timed. */
static void reading(struct bench *bench)
{
    records(bench, 16, 1 << 20, COLLECTIVE);
    bench_reopen(bench, MPI_MODE_RDWR);
    bench_view(bench, 0, MPI_UINT64_T);
    bench_read_back(bench, 0, 1);
    bench->seconds = 0;
    int64_t run = run_words(bench, 4 << 10);
    for (int64_t at = bench->rank * run; at + run <= bench->words; at += bench->ranks * run)
        bench_read_back(bench, at, (int)run);
}

/* Records as small as they come. */
static void tiny(struct bench *bench)
{
    records(bench, 64e6 / (1 << 20), 64, 0);
}

/* Each of many files gets some records. The last is the benchmark's own. */
static void many_files(struct bench *bench, int64_t count, double mebibytes, bool at_once)
{
    struct bench *others = calloc((size_t)count, sizeof *others);
    bench->scale = 1;
    for (int64_t i = 0; i < count - 1; i++) {
        char *path = NULL;
        others[i] = *bench;
        others[i].path = asprintf(&path, "%s.%ld", bench->path, (long)i) < 0 ? "" : path;
        others[i].file = MPI_FILE_NULL;
        others[i].seconds = 0;
        bench_reopen(&others[i], MPI_MODE_CREATE | MPI_MODE_RDWR);
        bench_view(&others[i], 0, MPI_UINT64_T);
        records(&others[i], mebibytes, 744, COLLECTIVE);
        if (!at_once)
            bench_reopen(&others[i], 0);
    }
    records(bench, mebibytes, 744, COLLECTIVE);
    for (int64_t i = 0; i < count - 1; i++) {
        bench_reopen(&others[i], 0);
        bench->seconds += others[i].seconds;
    }
    for (int64_t i = 0; i < count - 1; i++)
        if (!bench->rank)
            bench_verify(&others[i], others[i].words);
    MPI_Barrier(MPI_COMM_WORLD);
    free(others);
}

static void files(struct bench *bench)
{
    many_files(bench, at_least_one(100 * bench->scale), 0.05, true);
}

static void small_files(struct bench *bench)
{
    many_files(bench, at_least_one(30 * bench->scale), 0.005, false);
}

const struct pattern PATTERNS[] = {{"contiguous", contiguous},
                                   {"interleaved", interleaved},
                                   {"records", small_collective},
                                   {"records-independent", small_independent},
                                   {"cyclic", cyclic},
                                   {"steps", steps},
                                   {"strided-independent", strided_independent},
                                   {"blocks", blocks},
                                   {"variables", variables},
                                   {"mesh", mesh},
                                   {"mesh-series", mesh_series},
                                   {"fine", fine},
                                   {"sparse", sparse},
                                   {"sparse-independent", sparse_independent},
                                   {"medium", medium},
                                   {"gaps", gaps},
                                   {"synced", synced},
                                   {"read-back", read_back},
                                   {"small-files", small_files},
                                   {"reopened", reopened},
                                   {"reading", reading},
                                   {"tiny", tiny},
                                   {"files", files},
                                   {NULL, NULL}};
