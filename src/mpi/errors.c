#include "mpi/errors.h"

#include "base/base.h"

#include <mpi.h>

static const struct {
    int error, class;
} CLASSES[] = {{ENOSPC, MPI_ERR_NO_SPACE}, {EDQUOT, MPI_ERR_QUOTA},    {EACCES, MPI_ERR_ACCESS},
               {EPERM, MPI_ERR_ACCESS},    {EROFS, MPI_ERR_READ_ONLY}, {ENOMEM, MPI_ERR_NO_MEM}};

int bbv_error_class(int error)
{
    for (size_t i = 0; i < BBV_COUNT(CLASSES); i++)
        if (CLASSES[i].error == -error)
            return CLASSES[i].class;
    return error ? MPI_ERR_IO : MPI_SUCCESS;
}

int bbv_error_of_code(int code)
{
    int class = MPI_SUCCESS;
    if (code <= 0)
        return code;
    PMPI_Error_class(code, &class);
    for (size_t i = 0; i < BBV_COUNT(CLASSES); i++)
        if (CLASSES[i].class == class)
            return -CLASSES[i].error;
    return -EIO;
}
