/* The file view and the individual file pointer. */
#ifndef BBV_VIEW_H
#define BBV_VIEW_H

#include "mpi/file.h"

struct bbv_view bbv_default_view(void);

/* These need the file's mutex. Staged writes move the pointer without telling MPI, because a seek
 * in a large view is slow. */
MPI_Offset bbv_position(struct bbv_file *file);
void bbv_position_set(struct bbv_file *file, MPI_Offset position);
/* Hands the pointer to `file->viewer`, for a call that will move it there. */
void bbv_position_yield(struct bbv_file *file);

#endif
