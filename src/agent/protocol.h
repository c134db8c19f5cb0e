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
    BBV_AGENT_WATCH,   /* this ledger; its destination's descriptor comes along */
    BBV_AGENT_LISTEN,  /* for recalls of this ledger, on the socket that comes along */
    BBV_AGENT_DISPOSE, /* of the deleted log that comes along: freeing its pages takes time */
    BBV_AGENT_SWEEP,   /* finish what dead jobs left */
};

struct bbv_message {
    int64_t order, nonce;
    char ledger[BBV_NAME_BYTES];
};

/* `passed` is a descriptor, or negative for none. Receiving gives -EPIPE once the peer is gone. */
int bbv_message_send(int socket, const struct bbv_message *message, int passed, int flags);
int bbv_message_receive(int socket, struct bbv_message *message, int *passed);

/* A socket that is connected to, or listens on, a name in the staging directory. */
int bbv_agent_socket(const struct bbv_staging *staging, const char *name, bool listens);

#endif
