/* What bbview-bench does to its file between open and close. */
#ifndef BENCH_PATTERNS_H
#define BENCH_PATTERNS_H

#include "bench.h"

struct pattern {
    const char *name;
    void (*write)(struct bench *bench);
};

extern const struct pattern PATTERNS[];

/* Collective. Does what the option `then` names, to a file that has no gaps. */
void act_afterwards(struct bench *bench);

#endif
