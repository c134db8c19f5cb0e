/* Words that every module uses. Throughout the core, an int result is 0 or a negative errno. */
#ifndef BBV_BASE_H
#define BBV_BASE_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define BBV_KIB INT64_C(1024)
#define BBV_MIB (1024 * BBV_KIB)
#define BBV_PAGE INT64_C(4096)

#define BBV_MICROSECOND INT64_C(1000)
#define BBV_MILLISECOND (1000 * BBV_MICROSECOND)
#define BBV_SECOND (1000 * BBV_MILLISECOND)

/* No size or offset exceeds this, so the sum of any three cannot overflow. */
#define BBV_LIMIT (INT64_C(1) << 61)

/* A function's contract. Only test builds check it: a released one never aborts its host. */
#ifdef BBV_CHECKED
#define BBV_REQUIRE(condition) ((condition) ? (void)0 : __builtin_trap())
#else
#define BBV_REQUIRE(condition) ((void)sizeof(!(condition)))
#endif

#define BBV_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* The bytes from lo up to, and not including, hi. */
struct bbv_span {
    int64_t lo, hi;
};

#define BBV_EVERYTHING ((struct bbv_span){0, BBV_LIMIT})
#define BBV_NOTHING ((struct bbv_span){0, 0})

static inline int64_t bbv_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t bbv_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t bbv_round_down(int64_t value, int64_t unit)
{
    return value - value % unit;
}

static inline int64_t bbv_round_up(int64_t value, int64_t unit)
{
    return bbv_round_down(value + unit - 1, unit);
}

/* Computes base + count * step; false if it leaves the range that BBV_LIMIT allows. */
static inline bool bbv_advance(int64_t base, int64_t count, int64_t step, int64_t *result)
{
    return !__builtin_mul_overflow(count, step, result) &&
           !__builtin_add_overflow(base, *result, result) && *result >= -BBV_LIMIT &&
           *result <= BBV_LIMIT;
}

static inline bool bbv_span_empty(struct bbv_span span)
{
    return span.lo >= span.hi;
}

static inline bool bbv_spans_meet(struct bbv_span a, struct bbv_span b)
{
    return bbv_max(a.lo, b.lo) < bbv_min(a.hi, b.hi);
}

static inline struct bbv_span bbv_span_hull(struct bbv_span a, struct bbv_span b)
{
    if (bbv_span_empty(a) || bbv_span_empty(b))
        return bbv_span_empty(a) ? b : a;
    return (struct bbv_span){bbv_min(a.lo, b.lo), bbv_max(a.hi, b.hi)};
}

static inline int64_t bbv_nanoseconds(struct timespec time)
{
    return time.tv_sec * BBV_SECOND + time.tv_nsec;
}

/* Wall-clock time, because ages are compared across reboots and leases across nodes. */
static inline int64_t bbv_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return bbv_nanoseconds(now);
}

static inline double bbv_seconds(int64_t nanoseconds)
{
    return (double)nanoseconds / (double)BBV_SECOND;
}

static inline void bbv_sleep(int64_t nanoseconds)
{
    nanosleep(&(struct timespec){nanoseconds / BBV_SECOND, nanoseconds % BBV_SECOND}, NULL);
}

/* The result of a system call that has just failed. */
static inline int bbv_errno(void)
{
    int error = -errno;
    return error < 0 ? error : -EIO;
}

static inline int bbv_first_error(int first, int second)
{
    return first ? first : second;
}

#endif
