/* BBVIEW_STAGE=auto: whether staging a write will pay, from its layout and from what this process
 * has seen so far. It only ever gives opinions; the results are the same either way.
 *
 * Staging pays when it turns many requests into few, or when the program computes while the data
 * lands. It costs two more copies of every byte, and about a millisecond for each flush. */
#ifndef BBV_POLICY_H
#define BBV_POLICY_H

#include "base/tally.h"

/* What the ranks of a file agree on when they open it. It never changes. */
struct bbv_terms {
    bool always, waits_at_close;
    bool local;   /* the destination is a page cache on every node */
    bool gathers; /* MPI merges the runs of a call; else each may be a request of its own */
    int64_t stripe;
};

/* One rank's experience. */
struct bbv_policy {
    const struct bbv_terms *terms;

    /* Since the last flush. */
    int64_t requests, burst_bytes, last_write;
    struct bbv_span written;
    bool paused;

    int64_t pause;                /* how long the program last computed after a write */
    int64_t thin_spans;           /* flushes in a row that came after only a few requests */
    int64_t last_end, far_writes; /* how many in a row lay far from the one before */
    uint64_t visited[64];         /* a hashed map of the places that have been written */
    int64_t places, lonely_writes;
    int64_t passed_bytes, passed_time;
};

/* A new handle starts from the history of the last one. */
void bbv_policy_start(struct bbv_policy *policy, const struct bbv_terms *terms);
void bbv_policy_close(struct bbv_policy *policy, int64_t now);

/* Judges a write of one rank, and counts it. */
enum bbv_reason bbv_policy_judge(struct bbv_policy *policy, struct bbv_span span, int64_t bytes,
                                 int64_t runs, int64_t now);
/* A write has returned, after passing this many bytes through in this time. */
void bbv_policy_wrote(struct bbv_policy *policy, int64_t passed_bytes, int64_t began, int64_t now);
/* Something needs the writes so far at the destination, or those in a span. */
void bbv_policy_flush(struct bbv_policy *policy, struct bbv_span span);

/* The requests that MPI would make of a write. */
int64_t bbv_requests_of(const struct bbv_terms *terms, int64_t bytes, int64_t runs);
/* Whether runs that cover `bytes` of `reach` leave so many gaps that sieving beats landing them. */
bool bbv_fears_gaps(const struct bbv_terms *terms, int64_t bytes, int64_t runs, int64_t reach,
                    int64_t writers);
/* Whether this many bytes land within half a second, at the rate seen so far. */
bool bbv_lands_in_time(int64_t bytes, int64_t landed_bytes, int64_t landing_time);

#endif
