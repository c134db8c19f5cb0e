/* The file's size. */
#ifndef BBV_SIZE_H
#define BBV_SIZE_H

#include "mpi/file.h"

/* Staged data included. */
int bbv_file_size(struct bbv_file *file, MPI_Offset *size);

#endif
