#include "order/policy.h"
#include "support/unit.h"

static const struct bbv_setup SAFE = {.waits_at_close = true, .gathers = true, .stripe = BBV_MIB};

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
    bbv_policy_start(&policy, SAFE);
    assert_int_equal(write_once(&policy, 8 * BBV_MIB, 1000), BBV_STAGED);
    assert_int_equal(write_once(&policy, 8 * BBV_MIB, 1), BBV_LONG_RUNS);
    now += BBV_SECOND;
    assert_int_equal(write_once(&policy, 8 * BBV_MIB, 1), BBV_STAGED);
    bbv_policy_start(&policy, (struct bbv_setup){.gathers = true, .stripe = BBV_MIB});
    assert_int_equal(write_once(&policy, 8 * BBV_MIB, 1), BBV_STAGED);
}

static void frequent_flushes_stop_staging_until_they_stop(void **state)
{
    (void)state;
    struct bbv_policy policy;
    bbv_policy_start(&policy, SAFE);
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
        bbv_policy_start(&policy, (struct bbv_setup){.waits_at_close = true, .gathers = gathers});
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
    struct bbv_policy policy;
    bbv_policy_start(&policy, SAFE);
    assert_true(bbv_policy_fears_gaps(&policy, BBV_MIB, 4096, 2 * BBV_MIB, 2));
    assert_false(bbv_policy_fears_gaps(&policy, BBV_MIB, 4096, BBV_MIB, 2));
    assert_false(bbv_policy_fears_gaps(&policy, 8192, 2, BBV_MIB, 2));
    bbv_policy_start(&policy, (struct bbv_setup){.always = true});
    assert_false(bbv_policy_fears_gaps(&policy, BBV_MIB, 4096, 2 * BBV_MIB, 2));
}

static void a_local_destination_is_staged_once_it_proves_slow(void **state)
{
    (void)state;
    struct bbv_policy policy;
    bbv_policy_start(&policy,
                     (struct bbv_setup){.waits_at_close = true, .local = true, .gathers = true});
    assert_int_equal(write_once(&policy, BBV_MIB, BBV_MIB / 8), BBV_STAGED);
    assert_int_equal(write_once(&policy, BBV_MIB, 4096), BBV_FAST_DESTINATION);
    bbv_policy_wrote(&policy, BBV_MIB, now - BBV_SECOND / 20, now);
    assert_int_equal(write_once(&policy, BBV_MIB, 4096), BBV_STAGED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_runs_are_staged_only_if_something_hides_them),
        cmocka_unit_test(frequent_flushes_stop_staging_until_they_stop),
        cmocka_unit_test(frequent_flushes_are_borne_if_mpi_would_write_run_by_run),
        cmocka_unit_test(a_local_destination_is_staged_once_it_proves_slow),
        cmocka_unit_test(many_gaps_are_left_to_mpi)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
