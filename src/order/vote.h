/* What the ranks of a collective call tell each other, and what they all conclude from it. A
 * conclusion depends on the vote and on the agreed terms, and on nothing that is one rank's. */
#ifndef BBV_VOTE_H
#define BBV_VOTE_H

#include "order/policy.h"

/* Enough for a call that passes through. Reduced by maximum. */
struct bbv_census {
    int64_t bad, pending, negated_lo, hi;
};

/* The same size on any number of nodes. */
struct bbv_vote {
    /* Maxima. */
    struct bbv_census census;
    int64_t problem, opinion; /* reasons why it cannot, and why it should not, be staged */
    int64_t unprepared, no_room, overdue, stopped, meets_held, negated_homed_lo, homed_hi;
    int64_t wrote_alone; /* since the last vote */
    /* Sums. */
    int64_t bytes, willing_bytes, runs, reach, writers;
};

static inline struct bbv_span bbv_census_span(const struct bbv_census *census)
{
    return (struct bbv_span){-census->negated_lo, census->hi};
}

enum bbv_reason bbv_verdict(const struct bbv_terms *terms, const struct bbv_vote *vote);

/* What a handle's collective writes have come to. */
struct bbv_history {
    enum bbv_reason verdict; /* on the last one */
    bool any;
    int64_t coast;    /* so many more pass through for that reason, without a vote */
    int64_t homeward; /* so many more small ones are expected to be met by later writes */
};

void bbv_history_note(struct bbv_history *history, const struct bbv_terms *terms,
                      const struct bbv_vote *vote, enum bbv_reason verdict);
/* Notes whether a staged write met what is pending, and says whether later ones will meet it. */
bool bbv_history_likely_met(struct bbv_history *history, const struct bbv_vote *vote, bool met);

#endif
