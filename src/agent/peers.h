/* The part of a ledger that knows the other nodes: who they are and what they may hold.
 *
 * One group of ranks at a time may stage a file across nodes. Any other group that spans nodes is
 * its rival, and while there is a rival nobody stages. */
#ifndef BBV_PEERS_H
#define BBV_PEERS_H

#include "store/ledger.h"

/* Counts one rank of a handle that spans nodes. Returns false if it joined as a rival. */
bool bbv_peers_join(struct bbv_ledger *ledger, int64_t group, bool loose);
void bbv_peers_leave(struct bbv_ledger *ledger, bool member);

/* Stores every node's address, this one's too. */
int bbv_peers_link(struct bbv_ledger *ledger, const struct bbv_address *addresses, int64_t count);

/* Notes the span that each other node staged in a call. Only the first rank to name it does. */
void bbv_peers_note(struct bbv_ledger *ledger, int64_t call, const struct bbv_span *spans,
                    int64_t own);
/* Forgets what other nodes held, unless something was noted since `news` was read. */
void bbv_peers_forget(struct bbv_ledger *ledger, int64_t news);

/* Has the nodes that may hold part of a span land their data. */
int bbv_peers_recall(struct bbv_ledger *ledger, struct bbv_span span);

/* The end of what other nodes still hold, if that is past `known`; else `known`. */
int64_t bbv_peers_end(struct bbv_ledger *ledger, int64_t known);

#endif
