#include "order/policy.h"

#include <stdatomic.h>
#include <string.h>

/* The requests that staging must merge to make up for the fixed cost of a flush. */
#define ENOUGH_REQUESTS 16
#define ENOUGH_LOCAL_REQUESTS 2048
#define THIN_SPANS_BORNE 2

/* A request to a file server costs about as much as moving this many bytes. */
#define REQUEST_WORTH (64 * BBV_KIB)
#define LEAST_LONG_RUN (512 * BBV_KIB)
#define MOST_LONG_RUN (4 * BBV_MIB)

/* Against a page cache staging wins on small calls and on the shortest runs. On other strided
 * writes an MPI that gathers is as fast, and writes that lie far apart have nothing to merge. */
#define SHORT_LOCAL_RUN INT64_C(64)
#define LONG_LOCAL_RUN INT64_C(1536)
#define FAR BBV_MIB
#define FAR_WRITES_BORNE 2
/* A file server is slow enough to wait and see whether a program comes back to its variables. */
#define LONELY_WRITES_BORNE INT64_C(32)

#define USUAL_NANOSECONDS_PER_BYTE 2
#define SHORTEST_PAUSE (10 * BBV_MILLISECOND)

static _Atomic int64_t last_pause, last_thin_spans;

void bbv_policy_start(struct bbv_policy *policy, const struct bbv_terms *terms)
{
    *policy = (struct bbv_policy){.terms = terms,
                                  .pause = last_pause,
                                  .thin_spans =
                                      terms->waits_at_close || terms->local ? last_thin_spans : 0};
    /* Beside a page cache, a file counts as thin until its close shows otherwise. */
    last_thin_spans += terms->local;
}

/* From here on the destination takes a run at full speed. */
static int64_t long_run(const struct bbv_policy *policy)
{
    return bbv_min(bbv_max(policy->terms->stripe * 3 / 4, LEAST_LONG_RUN), MOST_LONG_RUN);
}

int64_t bbv_requests_of(const struct bbv_terms *terms, int64_t bytes, int64_t runs)
{
    int64_t gathered = 1 + bytes / (terms->local ? BBV_KIB : REQUEST_WORTH);
    return terms->gathers ? bbv_min(runs, gathered) : runs;
}

static int64_t enough_requests(const struct bbv_policy *policy)
{
    return policy->terms->local ? ENOUGH_LOCAL_REQUESTS : ENOUGH_REQUESTS;
}

static void note_pause(struct bbv_policy *policy, int64_t now)
{
    if (policy->last_write && now - policy->last_write >= SHORTEST_PAUSE) {
        policy->pause = now - policy->last_write;
        policy->paused = true;
        policy->burst_bytes = 0;
    }
}

/* Whether a pause like the last would land what has been written since. */
static bool pause_hides(const struct bbv_policy *policy)
{
    double per_byte = policy->passed_bytes
                          ? (double)policy->passed_time / (double)policy->passed_bytes
                          : USUAL_NANOSECONDS_PER_BYTE;
    return !policy->terms->local && policy->pause &&
           (double)policy->pause >= per_byte * (double)policy->burst_bytes;
}

/* Whether a small write is the first in its part of the file. */
static bool lonely(struct bbv_policy *policy, struct bbv_span span)
{
    uint64_t place = (uint64_t)(span.lo / FAR) * UINT64_C(0x9e3779b97f4a7c15) >> 52;
    uint64_t bit = UINT64_C(1) << place % 64;
    bool first = !(policy->visited[place / 64] & bit);
    policy->visited[place / 64] |= bit;
    /* A map that filled up would take every place for a known one. */
    if (first && ++policy->places % 1024 == 0)
        memset(policy->visited, 0, sizeof policy->visited);
    return first && span.hi - span.lo < REQUEST_WORTH;
}

enum bbv_reason bbv_policy_judge(struct bbv_policy *policy, struct bbv_span span, int64_t bytes,
                                 int64_t runs, int64_t now)
{
    if (policy->terms->always)
        return BBV_STAGED;
    int64_t run = bytes / runs;
    /* No history changes this, and left out of it such writes cost later reads nothing. */
    if (policy->terms->local && run >= LONG_LOCAL_RUN)
        return BBV_LONG_RUNS;
    bool far = runs == 1 && (span.lo - policy->last_end > FAR || policy->last_end - span.lo > FAR);
    policy->far_writes = far ? policy->far_writes + 1 : 0;
    policy->last_end = span.hi;
    if (policy->terms->local && policy->far_writes >= FAR_WRITES_BORNE)
        return BBV_GAPS;
    policy->lonely_writes = lonely(policy, span)
                                ? bbv_min(policy->lonely_writes + 1, 2 * LONELY_WRITES_BORNE)
                                : bbv_max(policy->lonely_writes - 2, 0);
    note_pause(policy, now);
    policy->burst_bytes += bytes;
    policy->written = bbv_span_hull(policy->written, span);
    policy->requests += bbv_requests_of(policy->terms, bytes, runs);

    if (pause_hides(policy))
        return BBV_STAGED;
    if (policy->terms->waits_at_close && run >= long_run(policy))
        return BBV_LONG_RUNS;
    if (policy->terms->waits_at_close && policy->lonely_writes > LONELY_WRITES_BORNE && far)
        return BBV_GAPS;
    if (policy->terms->local && policy->terms->waits_at_close && policy->terms->gathers &&
        runs > 1 && run >= SHORT_LOCAL_RUN)
        return BBV_FAST_DESTINATION;
    if (policy->thin_spans >= THIN_SPANS_BORNE && policy->requests < enough_requests(policy))
        return BBV_FREQUENT_FLUSHES;
    return BBV_STAGED;
}

bool bbv_fears_gaps(const struct bbv_terms *terms, int64_t bytes, int64_t runs, int64_t reach,
                    int64_t writers)
{
    if (terms->always || bytes >= reach)
        return false;
    double extents = (double)runs * (1 - (double)bytes / (double)reach);
    int64_t requests = writers + reach / (terms->local ? LONG_LOCAL_RUN : REQUEST_WORTH);
    return extents > (double)requests;
}

bool bbv_lands_in_time(int64_t bytes, int64_t landed_bytes, int64_t landing_time)
{
    /* Until much has landed, the first few requests say little of the rate. */
    double per_byte =
        (double)(landing_time + 100 * BBV_MILLISECOND) / (double)(landed_bytes + 16 * BBV_MIB);
    return (double)bytes * per_byte < (double)BBV_SECOND / 2;
}

void bbv_policy_wrote(struct bbv_policy *policy, int64_t passed_bytes, int64_t began, int64_t now)
{
    policy->last_write = now;
    if (!passed_bytes)
        return;
    policy->passed_bytes += passed_bytes;
    policy->passed_time += now - began;
}

void bbv_policy_flush(struct bbv_policy *policy, struct bbv_span span)
{
    if (!bbv_spans_meet(policy->written, span))
        return;
    policy->thin_spans = policy->requests < enough_requests(policy) ? policy->thin_spans + 1 : 0;
    if (!policy->paused)
        policy->pause = 0;
    policy->requests = policy->burst_bytes = policy->last_write = 0;
    policy->written = BBV_NOTHING;
    policy->paused = false;
}

void bbv_policy_close(struct bbv_policy *policy, int64_t now)
{
    if (policy->terms->always || (bbv_span_empty(policy->written) && !policy->thin_spans))
        return;
    note_pause(policy, now);
    if (policy->terms->waits_at_close || policy->terms->local)
        bbv_policy_flush(policy, BBV_EVERYTHING);
    last_pause = policy->pause;
    last_thin_spans = policy->thin_spans;
}
