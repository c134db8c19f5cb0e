#include "order/vote.h"

#define COAST 32
#define HOMEWARD 16
/* From here on, holding a rank's write saves more than forwarding it later would cost. */
#define LARGE_SHARE (256 * BBV_KIB)

enum bbv_reason bbv_verdict(const struct bbv_terms *terms, const struct bbv_vote *vote)
{
    if (vote->problem || !vote->bytes)
        return (enum bbv_reason)vote->problem;
    if (vote->willing_bytes < vote->bytes - vote->willing_bytes)
        return (enum bbv_reason)vote->opinion;
    int64_t reach = bbv_min(vote->reach, vote->census.hi + vote->census.negated_lo);
    return bbv_fears_gaps(terms, vote->bytes, vote->runs, reach, vote->writers) ? BBV_GAPS
                                                                                : BBV_STAGED;
}

void bbv_history_note(struct bbv_history *history, const struct bbv_terms *terms,
                      const struct bbv_vote *vote, enum bbv_reason verdict)
{
    if (!vote->bytes)
        return;
    history->verdict = verdict;
    history->any = true;
    /* Voting keeps the ranks in step, which shows against a destination as fast as memory. */
    if (terms->local && !vote->census.pending && verdict && verdict <= BBV_GAPS)
        history->coast = COAST;
}

bool bbv_history_likely_met(struct bbv_history *history, const struct bbv_vote *vote, bool met)
{
    history->homeward = met || vote->wrote_alone ? HOMEWARD : bbv_max(history->homeward - 1, 0);
    return history->homeward && vote->bytes < vote->writers * LARGE_SHARE;
}
