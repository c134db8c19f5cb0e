/* The program's own POSIX descriptors on a destination, which keep it from being staged. The ledger
 * hears of those that are opened later from the wrapped calls. */
#ifndef BBV_DESCRIPTORS_H
#define BBV_DESCRIPTORS_H

#include "mpi/file.h"

/* Tells the ledger if this process has one already. Returns whether it has. */
bool bbv_descriptors_find(struct bbv_file *file, bool may_be_mapped);
/* Takes that back if they have all been closed. Needs the file's mutex. */
void bbv_descriptors_review(struct bbv_file *file);

/* As MPI starts: deals with every descriptor and shared mapping as if it had just been opened. */
void bbv_descriptors_inherit(void);

#endif
