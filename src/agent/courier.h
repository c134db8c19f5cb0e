/* Takes bytes to the homes of their stripes. Pieces whose home is this node go into `own`, a log
 * that is not held. After a failure some pieces may have arrived. */
#ifndef BBV_COURIER_H
#define BBV_COURIER_H

#include "store/log.h"

int bbv_send_home(struct bbv_log *own, struct bbv_write *write);

/* Forwards what this node holds, and lets go of it once the homes have answered. */
int bbv_forward_held(struct bbv_log *own);

#endif
