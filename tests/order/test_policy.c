#include "order/policy.h"
#include "support/unit.h"

static const struct bbv_terms SAFE = {.waits_at_close = true, .gathers = true, .stripe = BBV_MIB};
static const struct bbv_terms LOCAL = {.waits_at_close = true, .local = true, .gathers = true};

static int64_t now = BBV_SECOND;

static enum bbv_reason write_once(struct bbv_policy *policy, int64_t bytes, int64_t runs)
{
    enum bbv_reason reason =
        bbv_policy_judge(policy, (struct bbv_span){0, bytes}, bytes, runs, now);
    bbv_policy_wrote(policy, reason ? bytes : 0, now, now + bytes);
    now += bytes;
    return reason;
}

static void long_runs_are_staged_only_if_something_hides_them(void **state)
{
    (void)state;
    struct bbv_policy policy;
    bbv_policy_start(&policy, &SAFE);
    assert_int_equal(write_once(&policy, 8 * BBV_MIB, 1000), BBV_STAGED);
    assert_int_equal(write_once(&policy, 8 * BBV_MIB, 1), BBV_LONG_RUNS);
    now += BBV_SECOND;
    assert_int_equal(write_once(&policy, 8 * BBV_MIB, 1), BBV_STAGED);
    bbv_policy_start(&policy, &(struct bbv_terms){.gathers = true, .stripe = BBV_MIB});
    assert_int_equal(write_once(&policy, 8 * BBV_MIB, 1), BBV_STAGED);
}

static void frequent_flushes_stop_staging_until_they_stop(void **state)
{
    (void)state;
    struct bbv_policy policy;
    bbv_policy_start(&policy, &SAFE);
    for (int i = 0; i < 10; i++) {
        assert_int_equal(write_once(&policy, 100, 1), i < 2 ? BBV_STAGED : BBV_FREQUENT_FLUSHES);
        bbv_policy_flush(&policy, BBV_EVERYTHING);
    }
    for (int i = 0; i < 20; i++)
        write_once(&policy, 100, 1);
    assert_int_equal(write_once(&policy, 100, 1), BBV_STAGED);
}

static void frequent_flushes_are_borne_if_mpi_would_write_run_by_run(void **state)
{
    (void)state;
    for (int gathers = 0; gathers < 2; gathers++) {
        struct bbv_policy policy;
        bbv_policy_start(&policy, &(struct bbv_terms){.waits_at_close = true, .gathers = gathers});
        for (int i = 0; i < 10; i++) {
            assert_int_equal(write_once(&policy, 100000, 1000),
                             i < 2 || !gathers ? BBV_STAGED : BBV_FREQUENT_FLUSHES);
            bbv_policy_flush(&policy, BBV_EVERYTHING);
        }
    }
}

static void many_gaps_are_left_to_mpi(void **state)
{
    (void)state;
    assert_true(bbv_fears_gaps(&SAFE, BBV_MIB, 4096, 2 * BBV_MIB, 2));
    assert_false(bbv_fears_gaps(&SAFE, BBV_MIB, 4096, BBV_MIB, 2));
    assert_false(bbv_fears_gaps(&SAFE, 8192, 2, BBV_MIB, 2));
    assert_false(
        bbv_fears_gaps(&(struct bbv_terms){.always = true}, BBV_MIB, 4096, 2 * BBV_MIB, 2));
}

static void a_local_destination_is_staged_only_for_the_shortest_runs(void **state)
{
    (void)state;
    struct bbv_policy policy;
    bbv_policy_start(&policy, &LOCAL);
    assert_int_equal(write_once(&policy, BBV_MIB, BBV_MIB / 8), BBV_STAGED);
    assert_int_equal(write_once(&policy, BBV_MIB, 4096), BBV_FAST_DESTINATION);
    assert_int_equal(write_once(&policy, BBV_MIB, 256), BBV_LONG_RUNS);
}

static void scattered_writes_to_a_local_destination_pass_through(void **state)
{
    (void)state;
    struct bbv_policy policy;
    bbv_policy_start(&policy, &LOCAL);
    for (int64_t i = 0; i < 5; i++) {
        struct bbv_span span = {i * 8 * BBV_MIB, i * 8 * BBV_MIB + 100};
        assert_int_equal(bbv_policy_judge(&policy, span, 100, 1, now),
                         i < 2 ? BBV_STAGED : BBV_GAPS);
    }
    write_once(&policy, 100, 1);
    assert_int_equal(write_once(&policy, 100, 1), BBV_STAGED);
}

static void what_lands_in_time_follows_the_rate_seen(void **state)
{
    (void)state;
    assert_true(bbv_lands_in_time(BBV_MIB, 0, 0));
    assert_false(bbv_lands_in_time(256 * BBV_MIB, 0, 0));
    assert_true(bbv_lands_in_time(256 * BBV_MIB, 1024 * BBV_MIB, BBV_SECOND));
    assert_false(bbv_lands_in_time(BBV_MIB, 100 * BBV_MIB, 100 * BBV_SECOND));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_runs_are_staged_only_if_something_hides_them),
        cmocka_unit_test(frequent_flushes_stop_staging_until_they_stop),
        cmocka_unit_test(frequent_flushes_are_borne_if_mpi_would_write_run_by_run),
        cmocka_unit_test(a_local_destination_is_staged_only_for_the_shortest_runs),
        cmocka_unit_test(scattered_writes_to_a_local_destination_pass_through),
        cmocka_unit_test(what_lands_in_time_follows_the_rate_seen),
        cmocka_unit_test(many_gaps_are_left_to_mpi)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
