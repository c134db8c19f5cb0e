/* From logs to the destination, against a model of the file. */
#include "support/node.h"
#include "support/random.h"

#define FILE_BYTES (600 * BBV_KIB)
#define LOGS 3
#define UNTOUCHED 0

static struct world {
    struct node node;
    struct bbv_log logs[LOGS];
    char model[FILE_BYTES];
    uint64_t seed;
} world;

static void start_logs(void)
{
    bbv_ledger_signals(world.node.ledger)->window = 20000;
    for (int i = 0; i < LOGS; i++)
        bbv_log_start(&world.logs[i], world.node.ledger, BBV_LIMIT, false);
}

static void close_logs(void)
{
    for (int i = 0; i < LOGS; i++)
        bbv_log_close(&world.logs[i]);
}

static int set_up(void **state)
{
    memset(&world, UNTOUCHED, sizeof world);
    assert_int_equal(scratch_make(state), 0);
    assert_int_equal(ftruncate(scratch.fd, FILE_BYTES), 0);
    node_start(&world.node, 0);
    start_logs();
    return bbv_mark_open(world.node.ledger, scratch.fd, false);
}

static int tear_down(void **state)
{
    close_logs();
    node_end(&world.node);
    return scratch_remove(state);
}

static void reboot(void)
{
    close_logs();
    node_reboot(&world.node);
    start_logs();
}

static int prepare(int log, struct bbv_layout view, int origin, int bytes, bool modelled)
{
    static char data[FILE_BYTES];
    random_fill(&world.seed, data, bytes);
    struct bbv_write write = {.buffer = {&BBV_LAYOUT_BYTES, (intptr_t)data},
                              .view = &view,
                              .view_digest = bbv_log_digest(&view),
                              .origin = origin,
                              .bytes = bytes,
                              .direct = random_chance(&world.seed, 3)};
    assert_true(bbv_layout_span(&view, origin, 0, bytes, &write.span));
    for (int i = 0; modelled && i < bytes; i++)
        world.model[origin + i / view.size * view.extent + i % view.size] = data[i];
    return bbv_log_prepare(&world.logs[log], &write);
}

static void append(int log, int origin, int bytes, bool modelled)
{
    assert_int_equal(prepare(log, BBV_LAYOUT_BYTES, origin, bytes, modelled), 0);
    assert_int_equal(bbv_log_commit(&world.logs[log], BBV_OF_NODE, 0), 0);
}

static void append_at_random(int count)
{
    uint64_t *seed = &world.seed;
    while (count--) {
        int log = random_in(seed, 0, LOGS - 1);
        struct bbv_layout view = {.size = random_in(seed, 1, 90)};
        view.extent = view.size * random_in(seed, 1, 3);
        int bytes = random_in(seed, 1, random_chance(seed, 3) ? 100000 : 500);
        assert_int_equal(prepare(log, view, random_in(seed, 0, 300000), bytes, true), 0);
        assert_int_equal(bbv_log_commit(&world.logs[log], BBV_OF_NODE, 0), 0);
    }
}

static int drain(void)
{
    return node_land(&world.node);
}

static void assert_file_is_model(void)
{
    static char found[FILE_BYTES];
    assert_int_equal(pread(scratch.fd, found, FILE_BYTES, 0), FILE_BYTES);
    assert_true(!memcmp(found, world.model, FILE_BYTES));
}

static void the_later_record_wins(void **state)
{
    (void)state;
    for (int round = 0; round < 10; round++) {
        append_at_random(1 + round * round * 20);
        assert_true(bbv_ledger_holds_data(world.node.ledger));
        assert_int_equal(drain(), 0);
        assert_false(bbv_ledger_holds_data(world.node.ledger));
        assert_file_is_model();
    }
}

static void gaps_and_landed_bytes_are_never_written(void **state)
{
    (void)state;
    append(0, 0, 100, true);
    assert_int_equal(drain(), 0);
    append(1, 200, 10, true);
    append(2, 220, 10, true);
    for (int at = 50; at <= 210; at += 160) {
        memset(world.model + at, 7, 10);
        assert_int_equal(pwrite(scratch.fd, world.model + at, 10, at), 10);
    }
    assert_int_equal(drain(), 0);
    assert_file_is_model();
}

static bool sometimes(void *context, int64_t bytes)
{
    (void)bytes;
    return random_chance(context, 60);
}

static void an_interrupted_write_back_resumes(void **state)
{
    (void)state;
    struct bbv_landing landing = {
        .outlet.fd = scratch.fd, .proceed = sometimes, .context = &world.seed};
    int interruptions = 0;
    for (int round = 0; round < 60; round++) {
        append_at_random(30);
        interruptions += bbv_land(world.node.ledger, &landing) == -EINTR;
        if (round % 12 == 11) {
            assert_int_equal(drain(), 0);
            assert_file_is_model();
        }
    }
    assert_true(interruptions > 10);
}

static void a_write_that_never_returned_is_dropped(void **state)
{
    (void)state;
    append(0, 0, 1000, true);
    assert_int_equal(prepare(0, BBV_LAYOUT_BYTES, 500, 1000, false), 0);
    assert_int_equal(drain(), 0);
    assert_file_is_model();
}

static void damage_stops_everything_until_it_is_skipped(void **state)
{
    (void)state;
    append(1, 4000, 1000, false);
    damage_last_record(&world.logs[1]);
    assert_int_equal(drain(), -EBADMSG);
    assert_non_null(strstr(bbv_ledger_facts(world.node.ledger).problem, "4000-4999"));
    assert_file_is_model();
    append(1, 0, 1000, true);
    struct bbv_landing skipping = {.outlet.fd = scratch.fd, .skip_damaged = true};
    assert_int_equal(bbv_drain(world.node.ledger, skipping, BBV_VOUCHED), 0);
    assert_file_is_model();
}

static void after_a_reboot_only_unsynced_records_may_be_torn(void **state)
{
    (void)state;
    append(0, 0, 1000, true);
    assert_int_equal(bbv_ledger_sync(world.node.ledger), 0);
    append(0, 500, 1000, false);
    damage_last_record(&world.logs[0]);
    reboot();
    assert_int_equal(drain(), 0);
    assert_file_is_model();

    append(0, 500, 1000, false);
    assert_int_equal(bbv_ledger_sync(world.node.ledger), 0);
    damage_last_record(&world.logs[0]);
    reboot();
    assert_int_equal(drain(), -EBADMSG);
}

static void space_returns_as_data_lands(void **state)
{
    (void)state;
    world.logs[0].capacity = 256 * BBV_KIB;
    for (int round = 0; round < 20; round++) {
        append(0, round, 200000, true);
        assert_int_equal(prepare(0, BBV_LAYOUT_BYTES, 0, 200000, false), -ENOSPC);
        assert_int_equal(drain(), 0);
        assert_true(world.node.staging.usage->bytes <= 2 * BBV_PAGE);
    }
    assert_file_is_model();
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {TEST(the_later_record_wins),
                                       TEST(gaps_and_landed_bytes_are_never_written),
                                       TEST(an_interrupted_write_back_resumes),
                                       TEST(a_write_that_never_returned_is_dropped),
                                       TEST(damage_stops_everything_until_it_is_skipped),
                                       TEST(after_a_reboot_only_unsynced_records_may_be_torn),
                                       TEST(space_returns_as_data_lands)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
