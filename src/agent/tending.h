/* When the agent does what to its ledgers. This runs on the loop, and hands all that can wait on a
 * file system to the pool. */
#ifndef BBV_AGENT_TENDING_H
#define BBV_AGENT_TENDING_H

#include "agent/watch.h"

#include <uv.h>

/* Each landing has a window, and one place is kept for the urgent. */
#define BBV_MOST_LANDINGS 3
#define BBV_MOST_CHORES 2
#define BBV_TENDING_THREADS (BBV_MOST_LANDINGS + BBV_MOST_CHORES + 1)

struct bbv_charge;
struct bbv_errand;

struct bbv_tending {
    uv_timer_t timer;
    struct bbv_charge *charges;
    struct bbv_queue {
        struct bbv_errand *first, *last;
        int running;
    } queues[2]; /* of landings and of chores */
    int ending;
    bool job_lives, terminated;
    int64_t job_gone_at, due_at, rested_at, caught_up_at;
    int64_t group_seen_at;
    /* Reads what the ranks have sent so far, and says that there is nothing left to tend. */
    void (*catch_up)(struct bbv_tending *tending);
    void (*idle)(struct bbv_tending *tending);
};

void bbv_tending_start(struct bbv_tending *tending, uv_loop_t *loop);
/* Has the ledgers looked at soon. */
void bbv_tending_wake(struct bbv_tending *tending);

bool bbv_tending_has(const struct bbv_tending *tending, int64_t nonce);
bool bbv_tending_has_group(const struct bbv_tending *tending);
/* These two take what they are given. */
void bbv_tending_add(struct bbv_tending *tending, struct bbv_ledger *ledger, int found);
void bbv_tending_hold(struct bbv_tending *tending, int64_t nonce, int64_t serial, int fd);

/* The watch that admits a request, which stays until it is given back; or NULL. */
struct bbv_watch *bbv_tending_lend(struct bbv_tending *tending, const struct bbv_request *request);
void bbv_tending_give_back(struct bbv_watch *watch);

#endif
