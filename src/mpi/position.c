#include "mpi/position.h"

MPI_Offset bbv_position(struct bbv_file *file)
{
    if (!file->own.position_here)
        file->own.position_here = !bbv_pmpi.File_get_position(file->handle, &file->own.position);
    return file->own.position_here ? file->own.position : -1;
}

void bbv_position_set(struct bbv_file *file, MPI_Offset position)
{
    file->own.position = position;
    file->own.position_here = true;
    file->own.position_in_mpi = false;
}

void bbv_position_yield(struct bbv_file *file)
{
    if (!file->own.position_in_mpi)
        bbv_pmpi.File_seek(file->handle, file->own.position, MPI_SEEK_SET);
    file->own.position_in_mpi = true;
    file->own.position_here = false;
}
