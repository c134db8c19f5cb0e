/* The individual file pointer. Staged writes move it without telling MPI, because a seek in a large
 * view is slow. These need the file's mutex. */
#ifndef BBV_POSITION_H
#define BBV_POSITION_H

#include "mpi/file.h"

MPI_Offset bbv_position(struct bbv_file *file);
void bbv_position_set(struct bbv_file *file, MPI_Offset position);
/* Hands the pointer to MPI, for a call that will move it there. */
void bbv_position_yield(struct bbv_file *file);

#endif
