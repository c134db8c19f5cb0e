/* The builds of the library that are installed beside this command, one for each MPI. */
#ifndef BBV_CLI_BUILDS_H
#define BBV_CLI_BUILDS_H

#include "base/base.h"

#include <limits.h>

#define CLI_MOST_BUILDS 8

struct cli_build {
    char mpi[NAME_MAX + 1]; /* the soname of its MPI */
    char path[PATH_MAX];
};

struct cli_builds {
    struct cli_build each[CLI_MOST_BUILDS];
    size_t count;
};

void cli_find_builds(struct cli_builds *builds);

/* "Open MPI" or "MPICH". */
const char *cli_build_kind(const struct cli_build *build);

/* The build for a program, by what it links or else by the launcher. `program` may be NULL. */
const struct cli_build *cli_pick_build(const struct cli_builds *builds, const char *program);

/* Runs a command and keeps the start of what it prints. */
void cli_capture(char *const arguments[], char *output, size_t room);

#endif
