/* How a handle joins and leaves its node's ledger, and what becomes of an earlier job's. */
#ifndef BBV_ATTACH_H
#define BBV_ATTACH_H

#include "store/ledger.h"

/* Joins the ledger of an open destination as a holder. What an earlier job left in it lands first,
 * or is set aside if in doubt. A failure to land is `*failure`, while a failure to join is the
 * result. */
int bbv_attach(struct bbv_ledger **ledger, struct bbv_staging *staging,
               struct bbv_identity identity, int fd, int *failure);
/* The last holder to leave removes a ledger with nothing pending. */
void bbv_detach(struct bbv_ledger *ledger, int fd);

#endif
