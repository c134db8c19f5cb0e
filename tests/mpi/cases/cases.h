/* Small MPI programs, one for each behaviour: `cases NAME FILE`. They link the library. */
#ifndef TEST_CASES_H
#define TEST_CASES_H

#include "bbview.h"
#include "support/check.h"

#include <stdbool.h>

struct test_case {
    const char *name;
    void (*run)(void);
    bool starts_mpi; /* itself */
};

#define CASE(name)                                                                                 \
    {                                                                                              \
#name, name, false                                                                         \
    }

/* Each file lists its cases; the linker puts the lists side by side. */
#define CASES                                                                                      \
    static const struct test_case LISTED[] __attribute__((used, section("cases"), aligned(8)))

extern const char *path;
extern int rank, ranks;

#define NEW (MPI_MODE_CREATE | MPI_MODE_RDWR)
#define IGNORE MPI_STATUS_IGNORE

MPI_File open_on(MPI_Comm comm, const char *name, int amode);
MPI_File open_new(void);
struct bbview_counters counters_of(MPI_File file);

/* The file's model is a sequence of ints, each `first` more than its index. */
int *sequence(int first, int count);
/* Writes this rank's share of `count` ints per rank, dealt out `run` at a time, collectively. */
int write_dealt(MPI_File file, int first, int count, int run);
/* Reads the file through stdio. */
void check_sequence(const char *name, int first, int count);

void barrier(void);
void pause_for(int milliseconds);

/* Tells the test that drives this program where it is, and waits to be told to go on. */
void checkpoint(const char *name);

#endif
