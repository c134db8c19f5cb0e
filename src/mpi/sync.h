/* What sync and close owe the program. */
#ifndef BBV_SYNC_H
#define BBV_SYNC_H

#include "mpi/file.h"

/* A failure that the agent was told of in the program's place. One rank of the node gets it, once.
 */
static inline int bbv_take_owed_error(struct bbv_file *file)
{
    return bbv_file_leads(file)
               ? atomic_exchange(&bbv_ledger_signals(file->own.ledger)->owed_error, 0)
               : 0;
}

#endif
