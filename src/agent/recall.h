/* Questions to the agents of a ledger's group. Results are answers or errors. */
#ifndef BBV_RECALL_H
#define BBV_RECALL_H

#include "agent/connection.h"

void bbv_connect_to_node(struct bbv_connection *connection, struct bbv_ledger *ledger,
                         int64_t node);

/* Asks `count` nodes from `first` on, going round among the lowest `among`, and not `except`.
 * Returns the largest answer. */
struct bbv_nodes {
    int64_t first, count, among, except;
};

int64_t bbv_ask_nodes(struct bbv_ledger *ledger, struct bbv_nodes nodes, enum bbv_question question,
                      struct bbv_span span);
int64_t bbv_ask_node(struct bbv_ledger *ledger, int64_t node, enum bbv_question question);

/* One of the questions for all nodes. The ledger then knows what they have done. */
int64_t bbv_ask_all(struct bbv_ledger *ledger, enum bbv_question question);
/* Node 0's part in that. */
int64_t bbv_lead_all(struct bbv_ledger *ledger, enum bbv_question question);

#endif
