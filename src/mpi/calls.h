/* The MPI calls that the library stands in front of, and the way to what is behind it. */
#ifndef BBV_CALLS_H
#define BBV_CALLS_H

#include <mpi.h>
#include <stdbool.h>

/* X(name, direction, pointer, scope, form) for each call that moves data. */
#define BBV_DATA_CALLS_OF(X, verb, DIRECTION)                                                      \
    X(File_##verb, DIRECTION, INDIVIDUAL, ALONE, BLOCKING)                                         \
    X(File_##verb##_at, DIRECTION, EXPLICIT, ALONE, BLOCKING)                                      \
    X(File_##verb##_shared, DIRECTION, SHARED, ALONE, BLOCKING)                                    \
    X(File_##verb##_all, DIRECTION, INDIVIDUAL, TOGETHER, BLOCKING)                                \
    X(File_##verb##_at_all, DIRECTION, EXPLICIT, TOGETHER, BLOCKING)                               \
    X(File_##verb##_ordered, DIRECTION, SHARED, TOGETHER, BLOCKING)                                \
    X(File_i##verb, DIRECTION, INDIVIDUAL, ALONE, NONBLOCKING)                                     \
    X(File_i##verb##_at, DIRECTION, EXPLICIT, ALONE, NONBLOCKING)                                  \
    X(File_i##verb##_shared, DIRECTION, SHARED, ALONE, NONBLOCKING)                                \
    X(File_i##verb##_all, DIRECTION, INDIVIDUAL, TOGETHER, NONBLOCKING)                            \
    X(File_i##verb##_at_all, DIRECTION, EXPLICIT, TOGETHER, NONBLOCKING)                           \
    X(File_##verb##_all_begin, DIRECTION, INDIVIDUAL, TOGETHER, SPLIT)                             \
    X(File_##verb##_at_all_begin, DIRECTION, EXPLICIT, TOGETHER, SPLIT)                            \
    X(File_##verb##_ordered_begin, DIRECTION, SHARED, TOGETHER, SPLIT)
#define BBV_DATA_CALLS(X) BBV_DATA_CALLS_OF(X, read, READ) BBV_DATA_CALLS_OF(X, write, WRITE)

/* X(name, direction) for each call that ends a split collective. */
#define BBV_END_CALLS(X)                                                                           \
    X(File_read_all_end, READ)                                                                     \
    X(File_read_at_all_end, READ)                                                                  \
    X(File_read_ordered_end, READ)                                                                 \
    X(File_write_all_end, WRITE)                                                                   \
    X(File_write_at_all_end, WRITE)                                                                \
    X(File_write_ordered_end, WRITE)

#if MPI_VERSION >= 4
#define BBV_IF_MPI4(...) __VA_ARGS__
#else
#define BBV_IF_MPI4(...)
#endif

/* Open MPI 5 has sessions, but no large counts, and so still calls itself MPI 3.1. */
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
#define BBV_SESSIONS 1
#define BBV_IF_SESSIONS(...) __VA_ARGS__
#else
#define BBV_IF_SESSIONS(...)
#endif

/* X(name, nothing) for each of the rest. */
#define BBV_OTHER_CALLS(X)                                                                         \
    X(Init, )                                                                                      \
    X(Init_thread, )                                                                               \
    X(Finalize, )                                                                                  \
    BBV_IF_SESSIONS(X(Session_init, ) X(Session_finalize, ))                                       \
    X(File_open, )                                                                                 \
    X(File_close, )                                                                                \
    X(File_delete, )                                                                               \
    X(File_sync, )                                                                                 \
    X(File_set_view, )                                                                             \
    X(File_get_view, )                                                                             \
    X(File_set_atomicity, )                                                                        \
    X(File_set_size, )                                                                             \
    X(File_preallocate, )                                                                          \
    X(File_get_size, )                                                                             \
    X(File_get_info, )                                                                             \
    X(File_seek, )                                                                                 \
    X(File_seek_shared, )                                                                          \
    X(File_get_position, )                                                                         \
    X(File_get_byte_offset, )

#define BBV_CALL_FIELD(name, ...) __typeof__(MPI_##name) *name;
#define BBV_CALL_FIELDS(name, ...) BBV_CALL_FIELD(name, ) BBV_IF_MPI4(BBV_CALL_FIELD(name##_c, ))

struct bbv_calls {
    BBV_DATA_CALLS(BBV_CALL_FIELDS)
    BBV_END_CALLS(BBV_CALL_FIELD)
    BBV_OTHER_CALLS(BBV_CALL_FIELD)
};

/* The wrappers fill these in. What is done for the program goes to `bbv_next`, where a tool that
 * was loaded later sees it; questions of our own, and that tool's PMPI calls, go to `bbv_pmpi`. */
extern struct bbv_calls bbv_next, bbv_pmpi;

/* True while this thread is in the library, so that the calls it makes are not taken for the
 * program's. */
extern _Thread_local bool bbv_inside;

#endif
