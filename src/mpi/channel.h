/* A private communicator and a map of its ranks' nodes. MPICH has only about 2,000 communicators,
 * and a map takes an allgather, so files of the same ranks share a channel, and it outlasts them.
 */
#ifndef BBV_CHANNEL_H
#define BBV_CHANNEL_H

#include "base/base.h"

#include <mpi.h>

/* Makes an MPI call that has done nothing if it fails, and tries again a few times. */
#define BBV_INSIST(call) ((call) && (call) && (call) ? -EIO : 0)

struct bbv_channel {
    struct bbv_channel *next;
    MPI_Comm comm;
    int64_t id, node_key;
    int rank, size, users;

    int node, nodes; /* numbered by their lowest ranks */
    int lane, node_size;
    int *mates, *leaders;                      /* the ranks of this node, and the first of each */
    int *writers, *writer_nodes, writer_count; /* a few of each node, all first ones first */
    _Atomic(void *) note; /* for its files to leave to each other; it is freed with free() */
};

/* An allreduce of maxima over the program's communicator. */
int bbv_comm_agree(MPI_Comm comm, int64_t *words, size_t count);
/* Waits for a request, and gives way to other processes ever more. Calls `meanwhile` if not NULL.
 */
int bbv_complete(MPI_Request *request, bool wakeful, void (*meanwhile)(void *), void *context);

/* One that this process has for the same ranks in the same order, or NULL. */
struct bbv_channel *bbv_channel_find(MPI_Comm comm, int64_t node_key);
bool bbv_channels_exhausted(void);
/* Collective; NULL on every rank or on none. Ranks with the same key are a node. */
struct bbv_channel *bbv_channel_create(MPI_Comm comm, int64_t id, int64_t node_key, bool one_node);
void bbv_channel_release(struct bbv_channel *channel);

/* Frees the channels that no file uses, before MPI ends. */
void bbv_channels_forget(void);

#endif
