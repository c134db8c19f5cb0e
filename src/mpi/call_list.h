/* The MPI calls that the library stands in front of. The list is the same for every MPI. */
#ifndef BBV_CALL_LIST_H
#define BBV_CALL_LIST_H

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

/* X(name, nothing) for each of the rest. */
#define BBV_OTHER_CALLS(X)                                                                         \
    X(Init, )                                                                                      \
    X(Init_thread, )                                                                               \
    X(Finalize, )                                                                                  \
    X(Abort, )                                                                                     \
    X(Session_init, )                                                                              \
    X(Session_finalize, )                                                                          \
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

#endif
