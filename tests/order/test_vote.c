#include "order/vote.h"
#include "support/unit.h"

static const struct bbv_terms SHARED = {.waits_at_close = true, .gathers = true};
static const struct bbv_terms LOCAL = {.waits_at_close = true, .gathers = true, .local = true};

/* Four ranks, whose short runs interleave to fill the second MiB. */
static const struct bbv_vote DENSE = {.census = {.negated_lo = -BBV_MIB, .hi = 2 * BBV_MIB},
                                      .bytes = BBV_MIB,
                                      .willing_bytes = BBV_MIB,
                                      .runs = 4096,
                                      .reach = 4 * BBV_MIB,
                                      .writers = 4};

static void one_ranks_problem_passes_the_call_through(void **state)
{
    (void)state;
    struct bbv_vote vote = DENSE;
    assert_int_equal(bbv_verdict(&SHARED, &vote), BBV_STAGED);
    vote.problem = BBV_DATATYPE;
    assert_int_equal(bbv_verdict(&(struct bbv_terms){.always = true}, &vote), BBV_DATATYPE);
    assert_int_equal(bbv_verdict(&SHARED, &(struct bbv_vote){.problem = BBV_ATOMIC}), BBV_ATOMIC);
    assert_int_equal(bbv_verdict(&SHARED, &(struct bbv_vote){.opinion = BBV_GAPS}), BBV_STAGED);
}

static void opinions_are_weighed_by_bytes(void **state)
{
    (void)state;
    struct bbv_vote vote = DENSE;
    vote.opinion = BBV_LONG_RUNS;
    vote.willing_bytes = vote.bytes / 2;
    assert_int_equal(bbv_verdict(&SHARED, &vote), BBV_STAGED);
    vote.willing_bytes--;
    assert_int_equal(bbv_verdict(&SHARED, &vote), BBV_LONG_RUNS);
}

static void only_gaps_within_the_ranks_spans_count(void **state)
{
    (void)state;
    struct bbv_vote vote = DENSE;
    vote.census.hi = 3 * BBV_MIB;
    assert_int_equal(bbv_verdict(&SHARED, &vote), BBV_GAPS);
    vote.reach = vote.bytes;
    assert_int_equal(bbv_verdict(&SHARED, &vote), BBV_STAGED);
}

static bool coasts(const struct bbv_terms *terms, struct bbv_vote vote, enum bbv_reason verdict)
{
    struct bbv_history history = {0};
    bbv_history_note(&history, terms, &vote, verdict);
    assert_int_equal(history.any, vote.bytes > 0);
    assert_int_equal(history.verdict, vote.bytes ? verdict : BBV_STAGED);
    return history.coast;
}

/* A call that skips the vote settles nothing. */
static void votes_are_skipped_only_on_an_opinion_and_with_nothing_pending(void **state)
{
    (void)state;
    struct bbv_vote pending = DENSE;
    pending.census.pending = true;
    assert_true(coasts(&LOCAL, DENSE, BBV_LONG_RUNS));
    assert_false(coasts(&LOCAL, pending, BBV_LONG_RUNS));
    assert_false(coasts(&SHARED, DENSE, BBV_LONG_RUNS));
    assert_false(coasts(&LOCAL, DENSE, BBV_STAGED));
    assert_false(coasts(&LOCAL, DENSE, BBV_CAPACITY));
    assert_false(coasts(&LOCAL, (struct bbv_vote){0}, BBV_LONG_RUNS));
}

static void after_an_overlap_small_writes_go_home_for_a_while(void **state)
{
    (void)state;
    struct bbv_history history = {0};
    const struct bbv_vote small = {.bytes = 4096, .writers = 4};
    const struct bbv_vote large = {.bytes = 64 * BBV_MIB, .writers = 4};
    assert_false(bbv_history_likely_met(&history, &small, false));
    assert_true(bbv_history_likely_met(&history, &small, true));
    assert_false(bbv_history_likely_met(&history, &large, false));
    int more = 0;
    while (more < 100 && bbv_history_likely_met(&history, &small, false))
        more++;
    assert_in_range(more, 1, 99);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_ranks_problem_passes_the_call_through),
        cmocka_unit_test(opinions_are_weighed_by_bytes),
        cmocka_unit_test(only_gaps_within_the_ranks_spans_count),
        cmocka_unit_test(votes_are_skipped_only_on_an_opinion_and_with_nothing_pending),
        cmocka_unit_test(after_an_overlap_small_writes_go_home_for_a_while)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
