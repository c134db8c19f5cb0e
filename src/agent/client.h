/* A process's connection to its job's agent on this node, which it starts if there is none. */
#ifndef BBV_AGENT_CLIENT_H
#define BBV_AGENT_CLIENT_H

#include "agent/protocol.h"
#include "store/log.h"
#include "store/sharing.h"

#include <pthread.h>

/* The agent keeps its ports for this long after the last file that spans nodes. */
#define BBV_PORT_LINGERS (2 * BBV_SECOND)

struct bbv_client {
    struct bbv_staging *staging;
    pthread_mutex_t mutex;
    struct bbv_kept socket;
    _Atomic int64_t agents; /* grows when an agent was lost and another is reached */
    int64_t failures;

    union bbv_address port; /* the last that this process gave to agent number `port_agent` */
    int64_t port_agent, port_users, port_left_at;
};

void bbv_client_start(struct bbv_client *client, struct bbv_staging *staging);
void bbv_client_close(struct bbv_client *client);

/* Sends an order that is about no ledger. */
int bbv_agent_tell(struct bbv_client *client, enum bbv_order order);

/* What one handle has told which agent. It starts as zeros. */
struct bbv_told {
    int64_t agent;
    uint64_t files[2][2]; /* the inodes of its held and other logs' files */
};

/* Whether the agent that was told of a ledger is at work on it. It makes no system call. */
bool bbv_agent_awake(const struct bbv_client *client, struct bbv_ledger *ledger,
                     const struct bbv_told *told);
/* Sees to it that a live agent watches the ledger and is awake. */
int bbv_agent_attend(struct bbv_client *client, struct bbv_ledger *ledger, int destination,
                     struct bbv_told *told);
/* Has the agent hold the files that a log has made since the last call. */
void bbv_agent_hold(struct bbv_client *client, const struct bbv_log *log, struct bbv_told *told);

/* Where the agent answers other nodes. It must have been told of the group's ledger just before.
 * The port is good until each call that succeeded has had its bbv_agent_leave_port(). */
int bbv_agent_port(struct bbv_client *client, const char *interface, union bbv_address *address);
void bbv_agent_leave_port(struct bbv_client *client);

#endif
