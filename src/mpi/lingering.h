/* The files that this process has closed before they had landed. */
#ifndef BBV_LINGERING_H
#define BBV_LINGERING_H

#include "mpi/process.h"

int bbv_linger(struct bbv_area *area, const struct bbv_ledger *ledger, bool awaited_at_end);
/* Waits for this node's part of them. `at_end` it forgets them, and waits only for those so marked.
 */
int bbv_await_lingering(bool at_end);

#endif
