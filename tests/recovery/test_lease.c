/* One node's data lands on the file as its job left it, and on nothing newer. */
#include "recovery/strangers.h"
#include "store/stamp.h"
#include "support/node.h"

#include <sys/stat.h>

static struct node node;
static struct bbv_log log_of_job;

static void overwrite(const char *text)
{
    assert_int_equal(pwrite(scratch.fd, text, strlen(text), 0), strlen(text));
}

/* A file's time moves in ticks of the kernel's clock, so the tests set it. */
static void date_file(int64_t time)
{
    struct timespec times[] = {{0, UTIME_OMIT}, {time / BBV_SECOND, time % BBV_SECOND}};
    assert_int_equal(futimens(scratch.fd, times), 0);
}

static int set_up(void **state)
{
    assert_int_equal(scratch_make(state), 0);
    overwrite("........");
    date_file(bbv_now() - 60 * BBV_SECOND);
    node_start(&node, 0);
    assert_int_equal(bbv_mark_open(node.ledger, node.fd, false), 0);
    bbv_log_start(&log_of_job, node.ledger, BBV_LIMIT, false);
    return append_text(&log_of_job, BBV_OF_NODE, 0, "job");
}

static void crash(void)
{
    bbv_log_close(&log_of_job);
    node_crash(&node);
}

static int tear_down(void **state)
{
    bbv_log_close(&log_of_job);
    node_end(&node);
    return scratch_remove(state);
}

static void take_lease(void)
{
    bbv_change_begin(node.ledger);
    assert_int_equal(bbv_change_renew(node.ledger, node.fd, 8, true), 0);
}

static int recover(void)
{
    return bbv_recover(node.ledger, (struct bbv_recovery){0});
}

static void assert_lands(const char *result)
{
    crash();
    assert_int_equal(bbv_examine(node.ledger, node.fd), 0);
    assert_int_equal(recover(), 0);
    assert_destination_is(result);
    assert_int_equal(bbv_strangers_present(node.fd, 0, 0), 0);
    assert_false(bbv_ledger_named(node.ledger));
}

static void assert_refused(const char *reason, const char *left)
{
    crash();
    assert_int_equal(bbv_examine(node.ledger, node.fd), BBV_DOUBT);
    assert_int_equal(recover(), BBV_DOUBT);
    assert_non_null(strstr(bbv_ledger_facts(node.ledger).problem, reason));
    assert_destination_is(left);
    assert_true(bbv_ledger_holds_data(node.ledger));
}

static void an_untouched_file_is_recovered(void **state)
{
    (void)state;
    assert_lands("job.....");
}

static void a_change_that_the_job_died_in_is_its_own(void **state)
{
    (void)state;
    take_lease();
    overwrite("...passed");
    assert_lands("jobpassed");
}

static void a_truncation_that_the_job_died_in_is_its_own(void **state)
{
    (void)state;
    take_lease();
    bbv_expect_size(node.ledger, node.fd, 4);
    assert_int_equal(ftruncate(node.fd, 4), 0);
    assert_lands("job.");
}

static void a_living_job_stamps_any_change_as_its_own(void **state)
{
    (void)state;
    overwrite("....more");
    bbv_stamp(node.ledger, node.fd, true);
    assert_lands("job.more");
}

static void a_rewritten_file_is_refused_until_forced(void **state)
{
    (void)state;
    overwrite("stranger");
    assert_refused("modified", "stranger");
    assert_int_equal(bbv_recover(node.ledger, (struct bbv_recovery){.force = true}), 0);
    assert_destination_is("jobanger");
}

static void a_stamp_ends_the_lease(void **state)
{
    (void)state;
    take_lease();
    bbv_change_end(node.ledger, node.fd);
    bbv_stamp(node.ledger, node.fd, true);
    overwrite("stranger");
    assert_refused("modified", "stranger");
}

static void a_file_truncated_within_the_lease_is_refused(void **state)
{
    (void)state;
    take_lease();
    assert_int_equal(ftruncate(scratch.fd, 0), 0);
    assert_refused("truncated", "");
}

static void a_fenced_file_is_refused(void **state)
{
    (void)state;
    assert_int_equal(bbv_strangers_fence(scratch.fd, 0), 0);
    assert_refused("replaced or modified", "........");
    assert_int_equal(bbv_change_renew(node.ledger, node.fd, 8, false), BBV_DOUBT);
    assert_int_equal(bbv_strangers_present(node.fd, 0, 0), 0);
}

static void a_replaced_file_is_refused(void **state)
{
    (void)state;
    assert_int_equal(unlink(scratch.path), 0);
    int other = open(scratch.path, O_RDWR | O_CREAT, 0600);
    crash();
    assert_int_equal(bbv_examine(node.ledger, other), BBV_DOUBT);
    assert_int_equal(recover(), BBV_DOUBT);
    assert_int_equal(lseek(other, 0, SEEK_END), 0);
    close(other);
}

static void a_dead_job_does_not_adopt_a_copy_that_kept_its_time(void **state)
{
    (void)state;
    overwrite("stranger");
    date_file(bbv_now() - 3600 * BBV_SECOND);
    bbv_stamp(node.ledger, node.fd, false);
    assert_refused("modified", "stranger");
}

static void a_drain_that_writes_nothing_does_not_renew_the_lease(void **state)
{
    (void)state;
    struct bbv_stamp stamp = bbv_ledger_stamp(node.ledger);
    stamp.lease = bbv_now() - 30 * BBV_SECOND;
    assert_true(bbv_ledger_set_stamp(node.ledger, &stamp, NULL));
    assert_int_equal(append_text(&log_of_job, BBV_OF_NODE, 4, "torn"), 0);
    damage_last_record(&log_of_job);
    crash();
    overwrite("stranger");
    assert_int_not_equal(recover(), 0);
    assert_int_equal(bbv_recover(node.ledger, (struct bbv_recovery){.landing.skip_damaged = true}),
                     BBV_DOUBT);
    assert_destination_is("stranger");
}

static void the_marker_stays_while_data_is_pending(void **state)
{
    (void)state;
    assert_int_equal(bbv_unmark(node.ledger, node.fd, true), -EBUSY);
    assert_lands("job.....");
}

static void a_later_job_lands_what_is_left_first(void **state)
{
    (void)state;
    bbv_log_close(&log_of_job);
    node_end(&node);
    node_start(&node, 0);
    assert_destination_is("job.....");
    assert_false(bbv_ledger_holds_data(node.ledger));
}

static int examine_ledger(void *context, const char *name)
{
    struct bbv_ledger *ledger;
    assert_int_equal(bbv_ledger_open(&ledger, &node.staging, name, NULL), 0);
    *(int *)context += bbv_ledger_holds_data(ledger) && bbv_examine(ledger, node.fd) == BBV_DOUBT;
    bbv_ledger_close(ledger);
    return 0;
}

static void a_later_job_sets_aside_what_is_in_doubt(void **state)
{
    (void)state;
    bbv_log_close(&log_of_job);
    node_end(&node);
    overwrite("stranger");
    node_start(&node, 0);
    assert_destination_is("stranger");
    assert_false(bbv_ledger_holds_data(node.ledger));
    assert_int_equal(bbv_strangers_present(node.fd, 0, 0), 0);
    int kept = 0;
    bbv_staging_each(&node.staging, BBV_LEDGER_SUFFIX, examine_ledger, &kept);
    assert_int_equal(kept, 1);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {TEST(an_untouched_file_is_recovered),
                                       TEST(a_change_that_the_job_died_in_is_its_own),
                                       TEST(a_truncation_that_the_job_died_in_is_its_own),
                                       TEST(a_living_job_stamps_any_change_as_its_own),
                                       TEST(a_rewritten_file_is_refused_until_forced),
                                       TEST(a_stamp_ends_the_lease),
                                       TEST(a_file_truncated_within_the_lease_is_refused),
                                       TEST(a_fenced_file_is_refused),
                                       TEST(a_replaced_file_is_refused),
                                       TEST(a_dead_job_does_not_adopt_a_copy_that_kept_its_time),
                                       TEST(a_drain_that_writes_nothing_does_not_renew_the_lease),
                                       TEST(the_marker_stays_while_data_is_pending),
                                       TEST(a_later_job_lands_what_is_left_first),
                                       TEST(a_later_job_sets_aside_what_is_in_doubt)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
