/* A connection to another node's agent. The process keeps a few idle ones. Nothing here allocates
 * or takes a lock, so a signal handler may call it. */
#ifndef BBV_CONNECTION_H
#define BBV_CONNECTION_H

#include "agent/wire.h"

struct bbv_connection {
    union bbv_address address;
    struct bbv_kept socket;
    XXH128_hash_t layout; /* the last that it has carried */
    int error;            /* the first; later requests are dropped */
    bool owed;            /* an answer is on its way */
};

void bbv_connection_open(struct bbv_connection *connection, const union bbv_address *address);
/* Sends a request, with the bytes and the layout of a piece if it has one. */
void bbv_connection_send(struct bbv_connection *connection, struct bbv_request request,
                         const struct bbv_write *piece);
/* Returns the answer to the last request, which must be one that gets an answer. After a failure
 * the agent will not act on a piece that it has not yet taken. */
int64_t bbv_connection_close(struct bbv_connection *connection);

void bbv_connections_forget(void);

#endif
