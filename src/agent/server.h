/* The agent: a detached process that tends the ledgers of one job on one node. */
#ifndef BBV_AGENT_SERVER_H
#define BBV_AGENT_SERVER_H

#include "store/staging.h"

/* Serves on a listening socket of that name until the job has gone and its files are finished.
 * SIGTERM makes it land at once, from then on. */
int bbv_agent_serve(struct bbv_staging *staging, const char *name, int socket);

#endif
