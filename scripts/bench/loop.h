/* A simulation's output loop, and what it needs of a library. Each library's program has one file
 * that implements these calls. They end the job if they fail. */
#ifndef BENCH_LOOP_H
#define BENCH_LOOP_H

#include "bench.h"

#include <stddef.h>

#define VARIABLES 12

/* Of a variable. The ranks divide the rows. */
enum {
    STEP,
    ROW,
    COLUMN,
    DIMENSIONS
};

struct loop {
    const char *path;
    const char *names[VARIABLES];
    size_t whole[DIMENSIONS];
    bool growing; /* by a step at a time */
    bool chunked;
    bool collective;
    bool batched; /* nonblocking writes, with one collective wait for each step */
};

struct slab {
    size_t start[DIMENSIONS], count[DIMENSIONS];
};

/* Collective. The data stays as it is until the last variable of its step has been put. */
void library_create(const struct loop *loop);
void library_put(const struct loop *loop, int variable, struct slab slab, const uint64_t *data);

/* For one rank. */
void library_open(const struct loop *loop);
void library_get(int variable, uint64_t *data);

void library_close(void);

#endif
