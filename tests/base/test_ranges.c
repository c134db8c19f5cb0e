#include "base/ranges.h"
#include "support/random.h"
#include "support/unit.h"

#define FILE_BYTES 20000

static void never_loses_a_byte_and_is_exact_until_full(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 20; round++) {
        uint64_t seed = round;
        struct bbv_ranges ranges = {0};
        bool added[FILE_BYTES + 64] = {false};
        int count = round % 2 ? BBV_RANGES : 10 * BBV_RANGES;
        for (int i = 0; i < count; i++) {
            int lo = random_in(&seed, 0, FILE_BYTES);
            int hi = lo + random_in(&seed, 0, 20);
            bbv_ranges_add(&ranges, (struct bbv_span){lo, hi});
            while (lo < hi)
                added[lo++] = true;
        }
        assert_true(ranges.count <= BBV_RANGES);
        for (int at = 0; at < FILE_BYTES + 64; at++)
            if (added[at] || count <= BBV_RANGES)
                assert_int_equal(bbv_ranges_meet(&ranges, (struct bbv_span){at, at + 1}),
                                 added[at]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(never_loses_a_byte_and_is_exact_until_full)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
