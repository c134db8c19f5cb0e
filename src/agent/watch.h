/* One ledger in the agent's care, and what can be done to it. Only the agent's own files include
 * this. Everything here may wait on a file system, and so runs off the loop. */
#ifndef BBV_AGENT_WATCH_H
#define BBV_AGENT_WATCH_H

#include "agent/wire.h"

#include <pthread.h>

/* A burst of writes is over when the node has appended nothing for this long. */
#define BBV_QUIET (10 * BBV_MILLISECOND)
/* How long a closed file gives way to the appends to others. */
#define BBV_COURTESY BBV_SECOND

enum bbv_task {
    BBV_NO_TASK,
    /* A ledger has one of these at a time, */
    BBV_TASK_LONG_EXTENTS, /* if they are long, and for as long as nobody appends */
    BBV_TASK_FINISH,       /* a closed file, giving way to appends for a while */
    BBV_TASK_URGENT,       /* awaited */
    BBV_TASK_AGED,
    BBV_TASK_RECOVER, /* a dead job's, found by its path */
    /* and one of these, which are short. */
    BBV_TASK_STAMP,
    BBV_TASK_NOTE, /* the contents, while others may write under a lease */
    BBV_TASK_SHOW_LIFE,
    BBV_TASK_YIELD, /* if a stranger has asked */
    BBV_TASK_GIVE_UP,
    BBV_TASK_RETIRE,
};

struct bbv_watch {
    struct bbv_ledger *ledger;
    int found; /* the destination, as a rank has passed it; -1 for a ledger from a sweep */
    _Atomic bool job_lives;
    _Atomic int64_t closed_at; /* or 0 */
    _Atomic int64_t abandoned; /* the bytes that were pending when its ranks died */

    pthread_mutex_t opening, appending, leading;
    int destination;
    struct bbv_log intake,
        kept; /* for what other nodes send, and what this one forwards to itself */
    struct {
        int64_t began, answer;
    } rounds[BBV_QUESTIONS];
};

/* Takes the ledger and the descriptor. */
void bbv_watch_start(struct bbv_watch *watch, struct bbv_ledger *ledger, int found);
void bbv_watch_end(struct bbv_watch *watch);

int64_t bbv_quiet_for(const struct bbv_watch *watch);
/* Whether this node, as a home, must still wait for what the others hold. */
bool bbv_awaits_crumbs(const struct bbv_watch *watch);

/* The first four give -EAGAIN or -EINTR if they chose not to land, or gave way. Retiring gives 1 if
 * the ledger is no more. `chosen_at` is when the loop last looked at the job. */
int bbv_watch_run(struct bbv_watch *watch, enum bbv_task task, int64_t chosen_at);

/* Answers an admitted request that has no piece, and that came at that time. */
int64_t bbv_watch_answer(struct bbv_watch *watch, const struct bbv_request *request,
                         int64_t came_at);
/* Appends a piece, unless the sender on that socket has given up on it. */
int bbv_watch_take(struct bbv_watch *watch, const struct bbv_request *request,
                   struct bbv_write *piece, int socket);

#endif
