/* Fills windows with the data of all nodes, for files whose nodes hold only short extents.
 *
 * A round is a row of windows, one for each writer. A node's processes share out the windows of the
 * other nodes' writers, and send what their merge has for each; for an empty one they send nothing.
 * No two nodes hold a byte from different calls, so the order of arrival is irrelevant. */
#ifndef BBV_EXCHANGE_H
#define BBV_EXCHANGE_H

#include "land/crew.h"
#include "land/merge.h"
#include "land/window.h"

struct bbv_exchange {
    struct bbv_inbox inbox;
    const struct bbv_crew *crew;
    struct bbv_window *window;
    char *out;
    size_t used;
    int to;
};

int bbv_exchange_create(struct bbv_exchange *exchange, const struct bbv_crew *crew,
                        struct bbv_window *window);
void bbv_exchange_destroy(struct bbv_exchange *exchange);

/* Window number n of the file belongs to writer n % writers. This process's is in place. */
void bbv_exchange_round(struct bbv_exchange *exchange, struct bbv_merge *merge, int64_t at,
                        int64_t size);

#endif
