/* The ranks of one open file, and how they talk.
 *
 * MPICH has only about 2,000 communicators, so files that share their ranks share a private one,
 * each with its own tag. That is why these collectives are made of point-to-point messages, which
 * also lets a waiting rank give its core to the agent or the file system's client. */
#ifndef BBV_TEAM_H
#define BBV_TEAM_H

#include "base/base.h"

#include <mpi.h>

/* Reductions of up to this many words need no preparation. */
#define BBV_TEAM_WORDS 64

struct bbv_channel;

struct bbv_team {
    struct bbv_channel *channel; /* NULL for one rank */
    int64_t id;                  /* the same for all open files of these ranks on these nodes */
    int rank, size, tag;
    int node, nodes;
    int lane, node_size; /* this rank's place on its node, and how many are there */
    int lanes;           /* the fewest ranks on any node */
    int *lane_ranks;     /* the rank in this one's lane on each node */
    int64_t *scratch;
    int64_t messages;
    bool wakeful; /* no file system client needs the core, so a nap would only make a rank late */
};

/* What each rank brings to the forming of a team. The ranks reduce it by maximum, as words, over
 * the program's communicator, together with whatever else they have to agree on. */
struct bbv_team_bid {
    int64_t node_key, negated_node_key, channel, negated_channel, tag, fresh_id;
    int64_t no_memory, no_channel;
};

/* An allreduce of maxima over the program's communicator, for use before there is a team. */
void bbv_comm_agree(MPI_Comm comm, int64_t *words, size_t count);

/* Ranks with the same key are a node. */
struct bbv_team_bid bbv_team_bid(struct bbv_team *team, MPI_Comm comm, int64_t node_key);
/* Collective. Succeeds or fails on every rank. */
int bbv_team_form(struct bbv_team *team, MPI_Comm comm, int64_t node_key,
                  const struct bbv_team_bid *agreed);
void bbv_team_leave(struct bbv_team *team);

/* Whether MPI_Init has been called, and promised that no two threads call MPI at once. */
bool bbv_calls_serialized(void);

/* A communicator of the team's ranks on which no other file's collective call can be under way;
 * else MPI_COMM_NULL. */
MPI_Comm bbv_team_comm(const struct bbv_team *team);

/* An allreduce: maxima of the first `maxima` words, sums of the rest. It is also a barrier.
 * Beyond BBV_TEAM_WORDS it can take BBV_TEAM_NODE_WORDS for each node. */
#define BBV_TEAM_NODE_WORDS 8
void bbv_team_reduce(struct bbv_team *team, int64_t *words, size_t maxima, size_t count);

/* Reduces a struct of words; its sums start at a field. */
#define BBV_AGREE(team, pointer)                                                                   \
    bbv_team_reduce(team, (int64_t *)(pointer), sizeof *(pointer) / 8, sizeof *(pointer) / 8)
#define BBV_AGREE_AND_SUM(team, pointer, first_sum)                                                \
    bbv_team_reduce(team, (int64_t *)(pointer), offsetof(__typeof__(*(pointer)), first_sum) / 8,   \
                    sizeof *(pointer) / 8)

/* One rank's error, if any has one. */
int bbv_team_error(struct bbv_team *team, int error);

/* The sum of `value` over the lower ranks. */
int64_t bbv_team_sum_before(struct bbv_team *team, int64_t value);

/* Sends and receives at once; either rank may be MPI_PROC_NULL. */
void bbv_team_swap(struct bbv_team *team, int to, const void *out, size_t out_bytes, int from,
                   void *in, size_t in_room);

#endif
