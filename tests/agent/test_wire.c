#include "agent/wire.h"
#include "support/unit.h"

#define STRIPE (4 * BBV_MIB)

/* Stripes 1, 4, 7 and so on have their home here. */
static const struct bbv_group GROUP = {
    .id = 7, .node = 1, .nodes = 3, .homes = {STRIPE, 3}, .secret = "0123456789abcde"};
static const struct bbv_layout NO_LAYOUT;

static struct bbv_request piece_at(int64_t offset, int64_t bytes)
{
    struct bbv_request request = bbv_request_for(&GROUP, BBV_ASK_APPEND);
    request.span = (struct bbv_span){offset, offset + bytes};
    request.origin = offset;
    request.bytes = bytes;
    return request;
}

static bool taken(struct bbv_request request, const struct bbv_layout *layout)
{
    struct bbv_write write;
    return bbv_request_sound(&request) && !bbv_request_write(&request, layout, &GROUP, &write);
}

static void every_bit_of_the_secret_counts(void **state)
{
    (void)state;
    struct bbv_request request = bbv_request_for(&GROUP, BBV_ASK_END);
    assert_true(bbv_request_admitted(&request, &GROUP));
    for (int bit = 0; bit < 8 * BBV_SECRET_BYTES; bit++) {
        struct bbv_request wrong = request;
        wrong.secret[bit / 8] ^= (uint8_t)(1 << bit % 8);
        assert_false(bbv_request_admitted(&wrong, &GROUP));
    }
    request.group++;
    assert_false(bbv_request_admitted(&request, &GROUP));
}

static void a_ledger_without_a_group_admits_nobody(void **state)
{
    (void)state;
    struct bbv_group none = {0};
    struct bbv_request request = bbv_request_for(&none, BBV_ASK_END);
    assert_false(bbv_request_admitted(&request, &none));
}

#define ASSERT_RANGE(request, field, least, most)                                                  \
    do {                                                                                           \
        struct bbv_request changed = request;                                                      \
        changed.field = least;                                                                     \
        assert_true(bbv_request_sound(&changed));                                                  \
        changed.field--;                                                                           \
        assert_false(bbv_request_sound(&changed));                                                 \
        changed.field = most;                                                                      \
        assert_true(bbv_request_sound(&changed));                                                  \
        changed.field++;                                                                           \
        assert_false(bbv_request_sound(&changed));                                                 \
    } while (0)

static void a_piece_has_limits(void **state)
{
    (void)state;
    struct bbv_request request = piece_at(STRIPE, 1);
    ASSERT_RANGE(request, bytes, 1, BBV_WIRE_DATA);
    ASSERT_RANGE(request, span.lo, 0, BBV_LIMIT);
    ASSERT_RANGE(request, span.hi, 0, BBV_LIMIT);
    ASSERT_RANGE(request, origin, -BBV_LIMIT, BBV_LIMIT);
    ASSERT_RANGE(request, position, 0, BBV_LIMIT);
    ASSERT_RANGE(request, word_count, 0, 0);
    request.has_layout = true;
    ASSERT_RANGE(request, word_count, 0, BBV_WIRE_WORDS);
}

static void a_question_brings_nothing_along(void **state)
{
    (void)state;
    struct bbv_request request = bbv_request_for(&GROUP, BBV_ASK_LAND);
    ASSERT_RANGE(request, magic, BBV_WIRE_MAGIC, BBV_WIRE_MAGIC);
    ASSERT_RANGE(request, question, BBV_ASK_END, BBV_QUESTIONS - 1);
    ASSERT_RANGE(request, bytes, 0, 0);
    ASSERT_RANGE(request, has_layout, 0, 0);
    ASSERT_RANGE(request, unanswered, 0, 0);
}

static void a_piece_lies_in_one_stripe_of_this_node(void **state)
{
    (void)state;
    assert_true(taken(piece_at(STRIPE, 8), &NO_LAYOUT));
    assert_true(taken(piece_at(5 * STRIPE - 8, 8), &NO_LAYOUT));
    assert_false(taken(piece_at(STRIPE - 1, 8), &NO_LAYOUT));
    assert_false(taken(piece_at(2 * STRIPE - 7, 8), &NO_LAYOUT));
    assert_false(taken(piece_at(3 * STRIPE, 8), &NO_LAYOUT));
}

static void gaps_need_a_sound_layout_that_gives_the_span(void **state)
{
    (void)state;
    struct bbv_request request = piece_at(STRIPE, 8);
    request.has_layout = true;
    request.size = 4;
    request.extent = 100;
    request.span.hi = STRIPE + 104;
    struct bbv_layout layout;
    assert_int_equal(bbv_request_layout(&request, NULL, &layout), 0);
    assert_true(taken(request, &layout));
    assert_false(taken(request, &NO_LAYOUT));
    request.span.hi--;
    assert_false(taken(request, &layout));

    /* A damaged layout leaves the connection with none. */
    request.span.hi++;
    request.root = 1;
    assert_int_equal(bbv_request_layout(&request, NULL, &layout), -EBADMSG);
    assert_false(taken(request, &layout));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_bit_of_the_secret_counts),
        cmocka_unit_test(a_ledger_without_a_group_admits_nobody),
        cmocka_unit_test(a_piece_has_limits),
        cmocka_unit_test(a_question_brings_nothing_along),
        cmocka_unit_test(a_piece_lies_in_one_stripe_of_this_node),
        cmocka_unit_test(gaps_need_a_sound_layout_that_gives_the_span)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
