/* Fills windows with the data of all nodes, for files whose nodes hold only short extents.
 *
 * A round is a row of windows, one for each lane of each node. The ranks of one lane send each
 * other what their own node's merge has for the other's window. Rule 2 makes the order in which
 * the nodes' data arrives irrelevant. */
#ifndef BBV_EXCHANGE_H
#define BBV_EXCHANGE_H

#include "land/merge.h"
#include "land/window.h"
#include "mpi/team.h"

struct bbv_exchange {
    struct bbv_team *team;
    struct bbv_window *window;
    char *out, *in;
    size_t used;
    int to, from;
};

int bbv_exchange_create(struct bbv_exchange *exchange, struct bbv_team *team,
                        struct bbv_window *window);
void bbv_exchange_destroy(struct bbv_exchange *exchange);

/* The lane's windows lie side by side in the order of the nodes, and this rank's is in place. */
void bbv_exchange_round(struct bbv_exchange *exchange, struct bbv_merge *merge);

#endif
