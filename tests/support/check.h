/* Assertions for test programs that run under MPI. A failure ends the job. */
#ifndef TEST_CHECK_H
#define TEST_CHECK_H

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* What a failure adds to its message; a program may set it as it goes. */
__attribute__((weak)) char check_context[200];

static inline void check_equal(long long got, long long wanted, const char *what, const char *file,
                               int line)
{
    if (got == wanted)
        return;
    fprintf(stderr, "CHECK FAILED %s:%d: %s is %lld, not %lld %s\n", file, line, what, got, wanted,
            check_context);
    _Exit(1);
}

#define EQUAL(got, wanted)                                                                         \
    check_equal((long long)(got), (long long)(wanted), #got, __FILE__, __LINE__)
#define CHECK(condition) check_equal(!!(condition), 1, #condition, __FILE__, __LINE__)
#define OK(call) check_equal(call, 0, #call, __FILE__, __LINE__)

static inline int error_class(int code)
{
    int class = MPI_SUCCESS;
    MPI_Error_class(code, &class);
    return class;
}

static inline int world_rank(void)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static inline int world_size(void)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

#endif
