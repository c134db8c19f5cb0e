/* Cuts, and the summary of what is pending. */
#include "store/inside.h"
#include "support/node.h"

#include <sys/wait.h>

static struct node node;
static struct bbv_log own, held;

static int set_up(void **state)
{
    assert_int_equal(scratch_make(state), 0);
    node_start(&node, 0);
    bbv_log_start(&own, node.ledger, BBV_LIMIT, false);
    bbv_log_start(&held, node.ledger, BBV_LIMIT, true);
    return bbv_mark_open(node.ledger, node.fd, false);
}

static int tear_down(void **state)
{
    bbv_log_close(&own);
    bbv_log_close(&held);
    node_end(&node);
    return scratch_remove(state);
}

static void append(struct bbv_log *log, int64_t offset, const char *text)
{
    assert_int_equal(append_text(log, BBV_FORWARDED, offset, text), 0);
}

static struct bbv_pending pending_at(int64_t offset)
{
    return bbv_ledger_pending(node.ledger, (struct bbv_span){offset, offset + 1});
}

static void join_group(void)
{
    struct bbv_group group = {.id = 5, .team = 6, .nodes = 2, .homes = {BBV_MIB, 2}};
    assert_int_equal(bbv_group_join(node.ledger, &group), 5);
}

static void a_cut_of_held_logs_leaves_all_else_pending(void **state)
{
    (void)state;
    append(&own, 0, "own ");
    assert_false(bbv_ledger_cut(node.ledger, BBV_CUT_HELD));
    append(&held, 8, "forwarded");
    assert_true(bbv_ledger_cut(node.ledger, BBV_CUT_HELD));
    append(&held, 4, "late");

    struct bbv_stretch stretches[2];
    assert_int_equal(bbv_ledger_stretches(node.ledger, stretches, 2), 1);
    assert_int_equal(stretches[0].serial, held.serial);
    assert_int_equal(bbv_ledger_finish_cut(node.ledger, BBV_CUT_HELD, 9), 0);
    bbv_ledger_release(node.ledger, 0, 1);
    assert_true(pending_at(0).touches && pending_at(4).touches);
    assert_int_equal(bbv_ledger_facts(node.ledger).bytes, 8);
    assert_int_equal(node_land(&node), 0);
    assert_destination_is("own late");
}

static void forwarding_the_last_record_leaves_nothing(void **state)
{
    (void)state;
    append(&held, 0, "forwarded");
    bbv_log_close(&held);
    assert_true(bbv_ledger_cut(node.ledger, BBV_CUT_HELD));
    assert_int_equal(bbv_ledger_finish_cut(node.ledger, BBV_CUT_HELD, 9), 0);
    bbv_ledger_release(node.ledger, 0, 1);
    assert_false(bbv_ledger_any_pending(node.ledger) || bbv_ledger_holds_data(node.ledger));
    assert_int_equal(node.staging.usage->bytes, 0);
}

static bool never(void *context, int64_t bytes)
{
    (void)context, (void)bytes;
    return false;
}

static void a_cut_of_held_logs_may_come_between_the_parts_of_a_write_back(void **state)
{
    (void)state;
    bbv_ledger_signals(node.ledger)->window = 4;
    append(&own, 0, "one two ");
    append(&held, 12, "forwarded");
    struct bbv_landing landing = {.outlet.fd = node.fd, .proceed = never};
    assert_int_equal(bbv_land(node.ledger, &landing), -EINTR);
    assert_destination_is("one ");
    assert_true(bbv_ledger_cut(node.ledger, BBV_CUT_HELD));
    assert_int_equal(bbv_ledger_finish_cut(node.ledger, BBV_CUT_HELD, 9), 0);
    assert_true(pending_at(4).touches);
    assert_int_equal(bbv_land(node.ledger, &landing), 0);
    assert_destination_is("one two ");
}

/* Another process dies while it holds the mutex, and leaves the summary at its worst. */
static void die_inside_the_mutex(void)
{
    pid_t child = fork();
    if (!child) {
        struct bbv_live *live = node.ledger->live;
        bbv_ledger_enter(node.ledger);
        live->fresh.spans[0] = live->older.spans[0] = (struct bbv_span){900, 901};
        live->held.spans[0] = live->homed.spans[0] = (struct bbv_span){900, 901};
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
}

static bool append_and_die(void *context, int64_t bytes)
{
    (void)bytes;
    if (!(*(int *)context)++) {
        append(&own, 0, "new");
        die_inside_the_mutex();
        assert_true(pending_at(0).touches && pending_at(7).touches);
    }
    return true;
}

static void a_death_inside_the_mutex_during_a_landing_loses_nothing(void **state)
{
    (void)state;
    bbv_ledger_signals(node.ledger)->window = 4;
    append(&own, 0, "old data");
    struct bbv_landing landing = {
        .outlet.fd = node.fd, .proceed = append_and_die, .context = &(int){0}};
    assert_int_equal(bbv_land(node.ledger, &landing), 0);
    assert_destination_is("old data");
    assert_true(pending_at(0).touches);
    assert_false(bbv_ledger_seal(node.ledger));
    assert_int_equal(node_land(&node), 0);
    assert_destination_is("new data");
    assert_false(bbv_ledger_any_pending(node.ledger));
}

static void a_death_inside_the_mutex_forgets_nothing_of_other_nodes(void **state)
{
    (void)state;
    join_group();
    bbv_group_begin_held(node.ledger, (struct bbv_span){0, 10});
    bbv_group_end_held(node.ledger);
    bbv_group_note_homed(node.ledger, (struct bbv_span){20, 30});
    die_inside_the_mutex();
    assert_true(pending_at(0).touches_held && pending_at(20).touches_homed);
}

static void news_outdates_what_the_nodes_have_reported(void **state)
{
    (void)state;
    join_group();
    bbv_group_begin_held(node.ledger, (struct bbv_span){0, 10});
    struct bbv_sharing before = bbv_ledger_sharing(node.ledger);
    bbv_group_note(node.ledger, BBV_ALL_LANDED, &before);
    assert_true(pending_at(0).touches_held);
    bbv_group_end_held(node.ledger);
    bbv_group_note(node.ledger, BBV_ALL_LANDED, &before);
    assert_true(pending_at(0).touches_held);

    before = bbv_ledger_sharing(node.ledger);
    bbv_group_note(node.ledger, BBV_ALL_FORWARDED, &before);
    assert_true(!pending_at(0).touches_held && pending_at(0).touches_homed);
    bbv_group_note_homed(node.ledger, (struct bbv_span){20, 30});
    bbv_group_note(node.ledger, BBV_ALL_LANDED, &before);
    assert_true(pending_at(20).touches_homed);

    before = bbv_ledger_sharing(node.ledger);
    bbv_group_note(node.ledger, BBV_ALL_LANDED, &before);
    assert_false(bbv_ledger_any_pending(node.ledger));
}

static void a_commit_is_refused_once_its_circumstances_have_changed(void **state)
{
    (void)state;
    bbv_sharing_add_descriptor(node.ledger);
    assert_int_equal(append_text(&own, BBV_OF_NODE, 0, "refused"), -EBUSY);
    bbv_sharing_drop_descriptors(node.ledger, bbv_sharing_own_descriptors(node.ledger));
    assert_int_equal(append_text(&own, BBV_OF_NODE, 0, "a"), 0);

    join_group();
    assert_int_equal(append_text(&own, BBV_OF_NODE, 0, "refused"), -EBUSY);
    int64_t stops = bbv_ledger_sharing(node.ledger).stops;
    bbv_group_stop(node.ledger);
    bbv_group_resume(node.ledger, stops, false);
    assert_int_equal(append_text(&held, BBV_OF_GROUP, 0, "refused"), -EBUSY);
    assert_int_equal(append_text(&own, BBV_FORWARDED, 1, "b"), 0);
    bbv_group_resume(node.ledger, stops + 1, false);
    assert_int_equal(append_text(&held, BBV_OF_GROUP, 2, "c"), 0);

    assert_int_equal(node_land(&node), 0);
    assert_destination_is("abc");
    assert_true(bbv_ledger_seal(node.ledger));
    assert_int_equal(append_text(&own, BBV_FORWARDED, 0, "refused"), -ESTALE);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_cut_of_held_logs_leaves_all_else_pending),
        TEST(forwarding_the_last_record_leaves_nothing),
        TEST(a_cut_of_held_logs_may_come_between_the_parts_of_a_write_back),
        TEST(a_death_inside_the_mutex_during_a_landing_loses_nothing),
        TEST(a_death_inside_the_mutex_forgets_nothing_of_other_nodes),
        TEST(news_outdates_what_the_nodes_have_reported),
        TEST(a_commit_is_refused_once_its_circumstances_have_changed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
