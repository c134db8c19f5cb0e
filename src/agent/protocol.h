/* What a rank tells its agent, over a socket in the private staging directory. The connection
 * itself tells the agent that the rank lives. */
#ifndef BBV_AGENT_PROTOCOL_H
#define BBV_AGENT_PROTOCOL_H

#include "store/staging.h"

#define BBV_AGENT_SUFFIX ".agent"

/* The agent starts with its listening socket on this descriptor. */
#define BBV_AGENT_SOCKET_FD 3

enum bbv_order {
    BBV_AGENT_GREET = 1,
    BBV_AGENT_WAKE,
    BBV_AGENT_WATCH,  /* the ledger and the destination that come along */
    BBV_AGENT_LISTEN, /* for other nodes, on the socket that comes along */
    BBV_AGENT_HOLD,  /* a log's file, which so outlives its name and is freed in the agent's time */
    BBV_AGENT_SWEEP, /* finish what dead jobs left */
};

#define BBV_PASSED 2

struct bbv_message {
    int64_t order, nonce, serial;
    struct bbv_name ledger;
    int passed[BBV_PASSED]; /* descriptors, and then -1 */
};

/* Receiving gives -EPIPE once the peer is gone. */
int bbv_message_send(int socket, const struct bbv_message *message, int flags);
int bbv_message_receive(int socket, struct bbv_message *message);

/* A socket that is connected to, or listens on, a name in the staging directory. */
int bbv_agent_socket(struct bbv_staging *staging, const char *name, bool listens);
/* Removes the sockets of agents that were killed. */
void bbv_agent_clear_sockets(struct bbv_staging *staging);

#endif
