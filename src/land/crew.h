/* The processes that land a file together, as the landing sees them. mpi/team.h provides one. */
#ifndef BBV_CREW_H
#define BBV_CREW_H

#include "base/base.h"

/* Takes messages that come while a process waits. */
struct bbv_inbox {
    char *buffer;
    size_t room;
    void (*take)(struct bbv_inbox *inbox, size_t bytes);
};

struct bbv_crew {
    int node, nodes;
    int lane, node_size; /* this process's place on its node, and how many are there */
    /* Those who write when the nodes exchange data, and this process's place among them, or -1. */
    int writers, place;

    void *team;
    /* An allreduce: maxima of the first `maxima` words, sums of the rest. If it fails, so does
     * every later one, and the words are this process's own. */
    int (*reduce)(void *team, int64_t *words, size_t maxima, size_t count);
    bool (*on_this_node)(void *team, int writer);
    /* Returns when the writer has taken the message. */
    void (*send)(void *team, int writer, const void *data, size_t bytes, struct bbv_inbox *inbox);
    /* Returns when no process has more to send. */
    void (*finish)(void *team, struct bbv_inbox *inbox);
};

#endif
