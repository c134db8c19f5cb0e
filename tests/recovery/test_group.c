/* The one marker that the nodes of a group share. */
#include "recovery/attributes.h"
#include "recovery/marker.h"
#include "recovery/strangers.h"
#include "store/stamp.h"
#include "support/node.h"
#include "support/random.h"

#include <inttypes.h>
#include <pthread.h>
#include <sys/stat.h>

#define GROUP 0x6107
#define MOST 128

static struct node nodes[MOST];
static int count;
static char whole[MOST + 1];

static void start_nodes(int wanted)
{
    struct timespec long_ago[] = {{0, UTIME_OMIT}, {time(NULL) - 60, 1}};
    assert_int_equal(futimens(scratch.fd, long_ago), 0);
    memset(whole, 0, sizeof whole);
    for (count = 0; count < wanted; count++) {
        node_start(&nodes[count], count);
        whole[count] = (char)('a' + count % 26);
    }
}

/* Each node stages one letter, and the job dies. */
static void leave_group(int wanted)
{
    start_nodes(wanted);
    for (int i = 0; i < count; i++) {
        struct bbv_group group = {
            .id = GROUP, .team = 1, .node = i, .nodes = count, .homes = {1, count}};
        assert_int_equal(bbv_group_join(nodes[i].ledger, &group), GROUP);
        assert_int_equal(bbv_mark_group(nodes[i].ledger, nodes[i].fd, i == 0, false), 0);
        node_stage(&nodes[i], i, (char[]){whole[i], 0});
        node_crash(&nodes[i]);
    }
}

static int tear_down(void **state)
{
    while (count)
        node_end(&nodes[--count]);
    return scratch_remove(state);
}

static int recover(int node)
{
    return bbv_recover(nodes[node].ledger, (struct bbv_recovery){0});
}

struct census {
    int attributes, bytes;
};

static int count_attribute(void *context, const char *name)
{
    struct census *census = context;
    char value[8192];
    census->attributes++;
    census->bytes += bbv_attribute_get(scratch.fd, name, value, sizeof value);
    return 0;
}

static struct census take_census(void)
{
    struct census census = {0};
    assert_int_equal(bbv_attribute_each(scratch.fd, count_attribute, &census), 0);
    return census;
}

static void nodes_finish_in_any_order_and_the_last_removes_the_marker(void **state)
{
    (void)state;
    leave_group(MOST);
    int order[MOST] = {0};
    uint64_t seed = 1;
    for (int i = 0; i < count; i++) {
        int other = random_in(&seed, 0, i);
        order[i] = order[other];
        order[other] = i;
    }
    int bytes = take_census().bytes;
    assert_in_range(bytes, 1, 256 + BBV_MAX_NODES / 8);
    for (int i = 0; i < count; i++) {
        assert_int_equal(take_census().attributes, 1);
        assert_int_equal(take_census().bytes, bytes);
        assert_int_equal(recover(order[i]), 0);
        assert_false(bbv_ledger_named(nodes[order[i]].ledger));
    }
    assert_int_equal(take_census().attributes, 0);
    assert_destination_is(whole);
}

static pthread_barrier_t start_line;
static _Atomic int failures;

static void *recover_with_the_others(void *node)
{
    pthread_barrier_wait(&start_line);
    failures += recover((int)((struct node *)node - nodes)) != 0;
    return NULL;
}

static void nodes_may_finish_all_at_once(void **state)
{
    (void)state;
    pthread_t threads[24];
    leave_group(BBV_COUNT(threads));
    pthread_barrier_init(&start_line, NULL, BBV_COUNT(threads));
    for (size_t i = 0; i < BBV_COUNT(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, recover_with_the_others, &nodes[i]), 0);
    for (size_t i = 0; i < BBV_COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(failures, 0);
    assert_int_equal(take_census().attributes, 0);
    assert_destination_is(whole);
}

static void a_rewrite_between_two_nodes_stops_the_later(void **state)
{
    (void)state;
    leave_group(3);
    assert_int_equal(recover(1), 0);
    /* Longer than a tick of the clock that dates files. */
    bbv_sleep(20 * BBV_MILLISECOND);
    assert_int_equal(pwrite(scratch.fd, "new", 3, 0), 3);
    assert_int_equal(recover(0), BBV_DOUBT);
    assert_int_equal(recover(2), BBV_DOUBT);
    assert_destination_is("new");
    assert_int_equal(bbv_strangers_await(scratch.fd, scratch.path, 0, true), 0);
}

static void one_node_does_not_end_anothers_lease(void **state)
{
    (void)state;
    leave_group(3);
    bbv_change_begin(nodes[0].ledger);
    assert_int_equal(bbv_change_renew(nodes[0].ledger, nodes[0].fd, 1024 * BBV_MIB, true), 0);
    assert_int_equal(recover(1), 0);
    bbv_sleep(20 * BBV_MILLISECOND);
    assert_int_equal(pwrite(nodes[0].fd, "!", 1, 3), 1);
    assert_int_equal(recover(2), 0);
    assert_int_equal(recover(0), 0);
    assert_destination_is("abc!");
}

static void forcing_one_node_does_not_lift_the_fence(void **state)
{
    (void)state;
    leave_group(2);
    assert_int_equal(pwrite(scratch.fd, "new", 3, 0), 3);
    assert_int_equal(bbv_strangers_fence(scratch.fd, 0), 0);
    assert_int_equal(recover(0), BBV_DOUBT);
    assert_int_equal(bbv_recover(nodes[0].ledger, (struct bbv_recovery){.force = true}), 0);
    assert_int_equal(recover(1), BBV_DOUBT);
    assert_destination_is("aew");
    assert_int_equal(take_census().attributes, 0);
}

static void one_nodes_failure_is_not_hidden_by_anothers_sign_of_life(void **state)
{
    (void)state;
    leave_group(2);
    bbv_ledger_fail(nodes[1].ledger, -ENOSPC, NULL);
    bbv_mark_as(nodes[1].ledger, nodes[1].fd, BBV_MARK_FAILED, true);
    bbv_mark_as(nodes[0].ledger, nodes[0].fd, BBV_MARK_CLOSED, true);
    assert_int_equal(recover(0), 0);
    assert_int_equal(bbv_strangers_await(scratch.fd, scratch.path, 0, true), -ENOSPC);
    assert_int_equal(recover(1), 0);
    assert_int_equal(bbv_strangers_await(scratch.fd, scratch.path, 0, true), 0);
}

static void the_nodes_of_a_group_in_format_1_have_a_marker_each(void **state)
{
    (void)state;
    start_nodes(3);
    for (int i = 0; i < count; i++) {
        struct bbv_ledger *ledger = nodes[i].ledger;
        assert_int_equal(bbv_mark_open(ledger, nodes[i].fd, false), 0);
        node_stage(&nodes[i], i, (char[]){whole[i], 0});
        struct bbv_facts facts = bbv_ledger_facts(ledger);
        char name[32];
        char text[128];
        snprintf(name, sizeof name, "%016" PRIx64, (uint64_t)facts.nonce);
        snprintf(text, sizeof text, "2 %" PRId64 " %d %" PRId64 " %" PRId64 " 0 host", facts.inode,
                 GROUP, bbv_ledger_stamp(ledger).mtime, bbv_now());
        assert_int_equal(bbv_attribute_set(scratch.fd, name, text, strlen(text), true, NULL), 0);
        node_patch_ledger(&nodes[i], 8, &(int64_t){1}, 8);
        node_patch_ledger(&nodes[i], 120, &(int64_t){GROUP}, 8);
        node_crash(&nodes[i]);
    }
    for (int i = count; i--;) {
        assert_int_equal(take_census().attributes, count);
        assert_int_equal(recover(i), 0);
    }
    assert_int_equal(take_census().attributes, 0);
    assert_destination_is(whole);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, scratch_make, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(nodes_finish_in_any_order_and_the_last_removes_the_marker),
        TEST(nodes_may_finish_all_at_once),
        TEST(a_rewrite_between_two_nodes_stops_the_later),
        TEST(one_node_does_not_end_anothers_lease),
        TEST(forcing_one_node_does_not_lift_the_fence),
        TEST(one_nodes_failure_is_not_hidden_by_anothers_sign_of_life),
        TEST(the_nodes_of_a_group_in_format_1_have_a_marker_each)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
