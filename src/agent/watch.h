/* One ledger in the agent's care: when to write it back, and the thread that does. */
#ifndef BBV_AGENT_WATCH_H
#define BBV_AGENT_WATCH_H

#include "store/ledger.h"

enum bbv_task {
    BBV_TASK_NONE,
    BBV_TASK_LONG_EXTENTS, /* if they are long, and for as long as nobody appends */
    BBV_TASK_FINISH,       /* a closed file, giving way to appends for a while */
    BBV_TASK_URGENT,       /* recalled, awaited or too old */
    BBV_TASK_RECOVER,      /* a dead job's, found by its path */
};

struct bbv_watch {
    struct bbv_watch *next;
    struct bbv_ledger ledger;
    int destination; /* -1 for a ledger found by a sweep */
    int done_signal; /* an eventfd, written when a task ends */

    /* Recalls are numbered. Those up to `served` have the answer `answer`. */
    int64_t recalled, served;
    int answer;

    enum bbv_task task;
    pthread_t thread;
    _Atomic bool task_done;
    int result;
    int64_t serving, wanted;
    bool aged;

    int64_t job_gone_at, closed_at, marked_at, stamped_at, failed_at, failures, declined_bytes;
};

/* NULL if the ledger is gone or, given a nonce, another one by now. Takes the descriptor. */
struct bbv_watch *bbv_watch_open(const struct bbv_staging *staging, const char *name, int64_t nonce,
                                 int destination, int done_signal);
void bbv_watch_close(struct bbv_watch *watch);

#define BBV_WATCH_OVER INT64_C(-1)

/* Does what is due. `*tasks` counts the agent's running tasks. Returns the time until the next
 * look, BBV_LIMIT if a rank will call, or BBV_WATCH_OVER. */
int64_t bbv_watch_tend(struct bbv_watch *watch, int *tasks, bool job_lives);

#endif
