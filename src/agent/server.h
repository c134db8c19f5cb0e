/* The agent: a detached process that tends the ledgers of one job on one node. */
#ifndef BBV_AGENT_SERVER_H
#define BBV_AGENT_SERVER_H

#include "store/staging.h"

/* Serves on a listening socket of that name until the job has gone and its files are finished. */
int bbv_agent_serve(const struct bbv_staging *staging, const char *name, int socket);

/* Removes the sockets of agents that were killed. */
void bbv_agent_clear_sockets(const struct bbv_staging *staging);

#endif
