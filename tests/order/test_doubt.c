#include "order/doubt.h"
#include "support/unit.h"

#include <string.h>

static const struct bbv_claim CLAIM = {.inode = 7, .since = 100, .until = 200, .size = 50};

static void assert_doubt(struct bbv_claim claim, struct bbv_evidence found, const char *word)
{
    const char *doubt = bbv_doubt(claim, found);
    assert_true(doubt && strstr(doubt, word));
}

static void changes_within_the_lease_are_the_jobs(void **state)
{
    (void)state;
    assert_null(bbv_doubt(CLAIM, (struct bbv_evidence){7, 100, 50}));
    assert_null(bbv_doubt(CLAIM, (struct bbv_evidence){7, 200, 5000}));
}

static void any_other_change_is_a_strangers(void **state)
{
    (void)state;
    assert_doubt(CLAIM, (struct bbv_evidence){8, 150, 50}, "replaced");
    assert_doubt(CLAIM, (struct bbv_evidence){7, 150, 49}, "truncated");
    assert_doubt(CLAIM, (struct bbv_evidence){7, 201, 50}, "modified");
    assert_doubt(CLAIM, (struct bbv_evidence){7, 99, 50}, "modified");
}

static void taking_a_signature_off_is_no_change(void **state)
{
    (void)state;
    struct bbv_claim claim = CLAIM;
    claim.until = claim.since;
    assert_null(bbv_doubt(claim, (struct bbv_evidence){7, 101, 50}));
    assert_doubt(claim, (struct bbv_evidence){7, 102, 50}, "modified");
}

static void a_file_at_rest_has_not_grown(void **state)
{
    (void)state;
    struct bbv_claim claim = CLAIM;
    claim.at_rest = true;
    assert_null(bbv_doubt(claim, (struct bbv_evidence){7, 100, 50}));
    assert_doubt(claim, (struct bbv_evidence){7, 100, 51}, "modified");
}

static void a_fence_stands_although_the_file_looks_the_same(void **state)
{
    (void)state;
    struct bbv_claim claim = CLAIM;
    claim.fenced = true;
    assert_non_null(bbv_doubt(claim, (struct bbv_evidence){7, 100, 50}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(changes_within_the_lease_are_the_jobs),
        cmocka_unit_test(any_other_change_is_a_strangers),
        cmocka_unit_test(taking_a_signature_off_is_no_change),
        cmocka_unit_test(a_file_at_rest_has_not_grown),
        cmocka_unit_test(a_fence_stands_although_the_file_looks_the_same)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
