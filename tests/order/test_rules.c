#include "order/rules.h"
#include "support/unit.h"

#define SHARING(...) (&(struct bbv_sharing){__VA_ARGS__})
#define PENDING(...) (&(struct bbv_pending){__VA_ARGS__})

enum {
    NOTHING,
    STOP = 1,
    FORWARD = 2,
    RECALL = 4
};

static int bits(struct bbv_duties duties)
{
    return duties.stop * STOP | duties.forward * FORWARD | duties.recall * RECALL;
}

static void a_write_is_held_only_if_it_meets_nothing_pending(void **state)
{
    (void)state;
    for (int facts = 0; facts < 16; facts++) {
        struct bbv_meeting meeting = {facts & 1, facts & 2, facts & 4, facts & 8};
        enum bbv_route route = bbv_choose_route(meeting);
        bool meets = meeting.held || meeting.homed;
        assert_int_equal(route == BBV_HOLD, !meets && !(meeting.homes_serve && meeting.likely_met));
        assert_int_equal(route == BBV_REPLAY_THEN_HOLD, meets && !meeting.homes_serve);
        assert_int_equal(route == BBV_FORWARD_THEN_SEND_HOME, meeting.held && meeting.homes_serve);
    }
    assert_int_equal(bits(bbv_before_homing(PENDING(.touches_held = true))), FORWARD);
    assert_int_equal(
        bits(bbv_before_homing(PENDING(.touches = true, .touches_homed = true, .held_end = 9))),
        NOTHING);
}

static void an_access_settles_wherever_its_bytes_may_be(void **state)
{
    (void)state;
    const struct {
        struct bbv_sharing sharing;
        struct bbv_pending pending;
        int duties;
    } cases[] = {
        {{0}, {.end = 9}, NOTHING},
        {{.holding = true}, {.end = 9, .held_end = 9, .homed = {0, 9}}, NOTHING},
        {{0}, {.touches = true}, NOTHING},
        {{.holding = true}, {.touches = true}, FORWARD},
        {{.holding = true}, {.touches_held = true}, FORWARD | RECALL},
        {{0}, {.touches_homed = true}, RECALL},
        {{.homes_open = true}, {0}, RECALL},
        {{.homes_open = true}, {.touches = true}, RECALL},
    };
    for (size_t i = 0; i < BBV_COUNT(cases); i++)
        assert_int_equal(bits(bbv_before_access(&cases[i].sharing, &cases[i].pending)),
                         cases[i].duties);
}

static void a_read_past_the_real_end_settles_what_lies_further_on(void **state)
{
    (void)state;
    struct bbv_span span = {100, 200};
    assert_int_equal(bbv_span_to_read(span, 200).hi, 200);
    assert_int_equal(bbv_span_to_read(span, 199).hi, BBV_LIMIT);
    assert_int_equal(bbv_span_to_read(span, 0).lo, 100);

    assert_true(bbv_read_may_fall_short(SHARING(0), PENDING(.end = 201), span, 199));
    assert_true(bbv_read_may_fall_short(SHARING(0), PENDING(.held_end = 201), span, 0));
    assert_true(bbv_read_may_fall_short(SHARING(0), PENDING(.homed = {200, 201}), span, 0));
    assert_true(bbv_read_may_fall_short(SHARING(.homes_open = true), PENDING(0), span, 0));
    assert_false(bbv_read_may_fall_short(SHARING(0), PENDING(.end = 200), span, 0));
    assert_false(bbv_read_may_fall_short(SHARING(0), PENDING(.end = 201), BBV_NOTHING, 0));
    /* Only within one node does a size that was seen earlier still hold. */
    assert_false(bbv_read_may_fall_short(SHARING(0), PENDING(.end = 201), span, 200));
    assert_true(bbv_read_may_fall_short(SHARING(.members = 1), PENDING(.end = 201), span, 200));
}

static void nothing_is_staged_while_others_can_reach_the_file(void **state)
{
    (void)state;
    for (int spans = 0; spans < 2; spans++) {
        assert_int_equal(bbv_obstacle(SHARING(.members = spans), spans), BBV_STAGED);
        assert_int_equal(bbv_obstacle(SHARING(.rivals = 1), spans), BBV_OTHER_GROUP);
        assert_int_equal(bbv_obstacle(SHARING(.descriptors = 1), spans), BBV_POSIX_DESCRIPTOR);
        assert_int_equal(bbv_obstacle(SHARING(.contested = true), spans), BBV_OTHER_NODE);
    }
    assert_int_equal(bbv_obstacle(SHARING(.members = 1), false), BBV_OTHER_GROUP);
}

static void an_unordered_way_in_stops_a_group_that_may_have_anything(void **state)
{
    (void)state;
    const struct bbv_sharing *stopped = SHARING(.members = 1, .stopped = true);
    assert_int_equal(bits(bbv_before_unordered(SHARING(0), PENDING(.end = 9))), NOTHING);
    assert_int_equal(bits(bbv_before_unordered(stopped, PENDING(.end = 9))), NOTHING);
    assert_int_equal(bits(bbv_before_unordered(SHARING(.members = 1), PENDING(0))), STOP);
    assert_true(bbv_before_unordered(stopped, PENDING(.held_end = 9)).stop);
    assert_true(bbv_before_unordered(stopped, PENDING(.homed = {0, 9})).stop);
    assert_true(
        bbv_before_unordered(SHARING(.members = 1, .stopped = true, .homes_open = true), PENDING(0))
            .stop);
}

static void homes_take_whole_stripes_within_the_writers_allowed(void **state)
{
    (void)state;
    struct bbv_homes homes = bbv_choose_homes(7, 768 * BBV_KIB, 16 * BBV_MIB, 0, 0);
    assert_int_equal(homes.count, 7);
    assert_int_equal(homes.stripe % (768 * BBV_KIB), 0);
    assert_int_equal(bbv_home_of(homes, homes.stripe - 1), 0);
    assert_int_equal(bbv_home_of(homes, 8 * homes.stripe), 1);
    assert_int_equal(bbv_choose_homes(7, 0, 16 * BBV_MIB, 0, 3).count, 3);
    assert_int_equal(bbv_choose_homes(7, 0, 16 * BBV_MIB, 0, 30).count, 7);
    assert_int_equal(bbv_choose_homes(7, BBV_MIB, 8192, 0, 0).stripe, 8192);
    /* A program may give a stripe count without a stripe size. */
    assert_true(bbv_choose_homes(7, 0, 16 * BBV_MIB, 4, 0).stripe >= BBV_MIB);
}

static void each_target_has_a_fixed_few_writers(void **state)
{
    (void)state;
    for (int64_t nodes = 2; nodes < 40; nodes++)
        for (int64_t targets = 2; targets < 20; targets++) {
            struct bbv_homes homes = bbv_choose_homes(nodes, BBV_MIB, 16 * BBV_MIB, targets, 0);
            uint64_t writers = 0;
            for (int64_t row = 0; row < nodes; row++)
                writers |= UINT64_C(1) << bbv_home_of(homes, row * targets * BBV_MIB);
            assert_in_range(homes.count, 1, nodes);
            assert_int_equal(__builtin_popcountll(writers), bbv_max(nodes / targets, 1));
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_is_held_only_if_it_meets_nothing_pending),
        cmocka_unit_test(an_access_settles_wherever_its_bytes_may_be),
        cmocka_unit_test(a_read_past_the_real_end_settles_what_lies_further_on),
        cmocka_unit_test(nothing_is_staged_while_others_can_reach_the_file),
        cmocka_unit_test(an_unordered_way_in_stops_a_group_that_may_have_anything),
        cmocka_unit_test(homes_take_whole_stripes_within_the_writers_allowed),
        cmocka_unit_test(each_target_has_a_fixed_few_writers)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
