/* The end of a file's time in the library. */
#ifndef BBV_CLOSE_H
#define BBV_CLOSE_H

#include "mpi/file.h"

/* Collective: lands the data, or leaves it to the agents, and reports. The MPI handle stays open;
 * if `closing`, its view is lost. The file has to be freed next. */
int bbv_file_finish(struct bbv_file *file, bool closing);

/* Local. The file must not be registered. */
void bbv_file_free(struct bbv_file *file);

#endif
