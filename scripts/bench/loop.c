/* bbview-bench-LIBRARY LAYOUT-ACCESS FILE [NAME=VALUE...] writes a dozen variables in each of many
 * steps, verifies them, and prints the slowest rank's time in the library, as JSON. The layout is
 * contiguous, chunked or growing, and the access collective, independent or, in PnetCDF, batched.
 */
#include "loop.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define STEPS 40
#define ROWS 50 /* of one rank */
#define COLUMNS 50

static int64_t variable_words(const struct loop *loop)
{
    return (int64_t)(loop->whole[STEP] * loop->whole[ROW] * loop->whole[COLUMN]);
}

static void write_steps(struct bench *bench, const struct loop *loop)
{
    struct slab slab = {{0, (size_t)bench->rank * ROWS, 0}, {1, ROWS, loop->whole[COLUMN]}};
    int64_t words = ROWS * (int64_t)loop->whole[COLUMN];
    uint64_t *all = bench_allocate(VARIABLES * words);
    TIMED(bench, (library_create(loop), 0));
    for (; slab.start[STEP] < loop->whole[STEP]; slab.start[STEP]++) {
        int64_t first = ((int64_t)slab.start[STEP] * bench->ranks + bench->rank) * words;
        for (int variable = 0; variable < VARIABLES; variable++) {
            uint64_t *data = all + variable * words;
            for (int64_t i = 0; i < words; i++)
                data[i] = bench_value(bench, variable * variable_words(loop) + first + i);
            TIMED(bench, (library_put(loop, variable, slab, data), 0));
        }
        bench_step(bench);
    }
    TIMED(bench, (library_close(), 0));
    free(all);
}

static void verify(const struct bench *bench, const struct loop *loop)
{
    int64_t words = variable_words(loop);
    uint64_t *data = bench_allocate(words);
    library_open(loop);
    for (int variable = 0; variable < VARIABLES; variable++) {
        library_get(variable, data);
        for (int64_t i = 0; i < words; i++)
            require(data[i] == bench_value(bench, variable * words + i), "the file has its values");
    }
    library_close();
    free(data);
}

int main(int argc, char **argv)
{
    struct bench bench = bench_start(argc, argv);
    struct loop loop = {
        .path = bench.path,
        .names = {"u", "v", "w", "p", "t", "q", "rho", "e", "nu", "bx", "by", "bz"},
        .whole = {(size_t)at_least_one(STEPS * bench.scale), (size_t)bench.ranks * ROWS,
                  (size_t)at_least_one(COLUMNS * bench.stretch)},
        .growing = strstr(argv[1], "growing"),
        .chunked = !strstr(argv[1], "contiguous"),
        .collective = strstr(argv[1], "collective"),
        .batched = strstr(argv[1], "batched"),
    };
    write_steps(&bench, &loop);
    MPI_Allreduce(MPI_IN_PLACE, &bench.seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (!bench.rank) {
        verify(&bench, &loop);
        printf("{\"seconds\": %.6f, \"bytes\": %lld}\n", bench.seconds,
               (long long)variable_words(&loop) * VARIABLES * WORD);
    }
    bench_rest();
    return MPI_Finalize();
}
