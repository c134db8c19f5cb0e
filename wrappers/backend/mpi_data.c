/* Every call that reads or writes. Each only describes itself. */
#include "wrap.h"

#define BUFFER_READ void *buf
#define BUFFER_WRITE const void *buf

#define AT_EXPLICIT MPI_Offset offset,
#define AT_INDIVIDUAL
#define AT_SHARED
#define AT_FIELD_EXPLICIT .at = offset,
#define AT_FIELD_INDIVIDUAL
#define AT_FIELD_SHARED

#define END_BLOCKING , MPI_Status *status
#define END_NONBLOCKING , MPI_Request *request
#define END_SPLIT
#define END_FIELD_BLOCKING .status = status
#define END_FIELD_NONBLOCKING .request = request
#define END_FIELD_SPLIT

#define DEFINE(name, Count, DIRECTION, POINTER, SCOPE, FORM)                                       \
    int bbv_on_##name(MPI_File fh, AT_##POINTER BUFFER_##DIRECTION, Count count,                   \
                      MPI_Datatype datatype END_##FORM)                                            \
    {                                                                                              \
        return bbv_access(fh, &(struct bbv_access){.direction = BBV_##DIRECTION,                   \
                                                   .pointer = BBV_##POINTER,                       \
                                                   .scope = BBV_##SCOPE,                           \
                                                   .form = BBV_##FORM,                             \
                                                   .large = sizeof count > sizeof(int),            \
                                                   .buf = buf,                                     \
                                                   .count = count,                                 \
                                                   .type = datatype,                               \
                                                   AT_FIELD_##POINTER END_FIELD_##FORM});          \
    }

#define DEFINE_BOTH(name, ...)                                                                     \
    DEFINE(name, int, __VA_ARGS__) BBV_IF_MPI4(DEFINE(name##_c, MPI_Count, __VA_ARGS__))

BBV_DATA_CALLS(DEFINE_BOTH)

#define DEFINE_END(name, DIRECTION)                                                                \
    int bbv_on_##name(MPI_File fh, BUFFER_##DIRECTION, MPI_Status *status)                         \
    {                                                                                              \
        if (bbv_end_split(fh, status))                                                             \
            return MPI_SUCCESS;                                                                    \
        const struct bbv_calls *mpi = bbv_descend();                                               \
        return bbv_ascend(mpi, mpi->name(fh, buf, status));                                        \
    }

BBV_END_CALLS(DEFINE_END)
