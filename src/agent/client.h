/* A process's connection to its job's agent on this node, which it starts if there is none. */
#ifndef BBV_AGENT_CLIENT_H
#define BBV_AGENT_CLIENT_H

#include "agent/protocol.h"
#include "store/ledger.h"

struct bbv_agent_link {
    const struct bbv_staging *staging;
    const char *program; /* the bbview command */
    pthread_mutex_t mutex;
    int socket;
    _Atomic int64_t connections; /* grows when an agent was lost and another is reached */
    int64_t failures;
};

void bbv_agent_link_start(struct bbv_agent_link *link, const struct bbv_staging *staging,
                          const char *program);
void bbv_agent_link_close(struct bbv_agent_link *link);

/* Sends an order, about a ledger if that is not NULL. `passed` is a descriptor, or -1. */
int bbv_agent_tell(struct bbv_agent_link *link, enum bbv_order order,
                   const struct bbv_ledger *ledger, int passed);

/* Sees to it that a live agent watches a ledger and is awake. `*told` remembers which one was
 * told of it, and starts as 0. It costs nothing if all is well. */
int bbv_agent_attend(struct bbv_agent_link *link, struct bbv_ledger *ledger, int destination,
                     int64_t *told);

/* Has the agent answer recalls of a ledger that it watches, and says how to reach it. */
int bbv_agent_listen(struct bbv_agent_link *link, struct bbv_ledger *ledger, const char *interface,
                     struct bbv_address *address);

#endif
