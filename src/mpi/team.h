/* The ranks of one open file, and how they talk.
 *
 * Files share a channel, each with its own tags. That is why these collectives are made of
 * point-to-point messages, which also lets a waiting rank give its core to the agent or to the file
 * system's client. */
#ifndef BBV_TEAM_H
#define BBV_TEAM_H

#include "land/crew.h"
#include "mpi/channel.h"

#define BBV_TEAM_WORDS 64

struct bbv_team {
    struct bbv_channel *channel; /* NULL for one rank */
    int64_t id;                  /* the same for all open files of these ranks on these nodes */
    int rank, size, tag;
    int node, nodes;
    int lane, node_size; /* this rank's place on its node, and how many are there */
    int64_t messages;
    bool wakeful; /* no file system client needs the core, so a nap would only make a rank late */
    bool broken;  /* MPI has failed it, and it agrees on nothing any more */
    struct bbv_inbox *inbox;
};

/* What each rank brings to the forming of a team. The ranks reduce it by maximum, as words, over
 * the program's communicator, together with whatever else they have to agree on. */
struct bbv_team_bid {
    int64_t node_key, negated_node_key, channel, negated_channel, tag, fresh_id;
    int64_t no_tag, no_channel;
};

/* Ranks with the same key are a node. */
struct bbv_team_bid bbv_team_bid(struct bbv_team *team, MPI_Comm comm, int64_t node_key);
/* Collective. Succeeds or fails on every rank. */
int bbv_team_form(struct bbv_team *team, MPI_Comm comm, int64_t node_key,
                  const struct bbv_team_bid *agreed);
void bbv_team_leave(struct bbv_team *team);

/* An allreduce of up to BBV_TEAM_WORDS: maxima of the first `maxima` words, sums of the rest. It is
 * also a barrier. Only one rank of a node talks to the other nodes. */
int bbv_team_reduce(struct bbv_team *team, int64_t *words, size_t maxima, size_t count);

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

/* For the first rank of each node alone: sums any number of words, with as much room to work in. */
int bbv_team_sum_leaders(struct bbv_team *team, int64_t *words, int64_t *room, size_t count);

/* The team as it lands, with at most so many writers in an exchange unless that is 0. */
struct bbv_crew bbv_team_crew(struct bbv_team *team, int64_t most_writers);

#endif
