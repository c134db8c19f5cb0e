#include "recovery/contents.h"

#include "base/filesystem.h"
#include "base/memory.h"
#include "base/system.h"
#include "land/merge.h"
#include "land/window.h"
#include "store/preimage.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define STRETCH BBV_MIB
/* Reading a sample adds little to the landing of this much. */
#define WORTH_A_SAMPLE (8 * BBV_MIB)

static int64_t bytes_below(const struct bbv_ranges *ranges, int64_t limit)
{
    int64_t bytes = 0;
    for (int64_t i = 0; i < ranges->count; i++)
        bytes += bbv_max(bbv_min(ranges->spans[i].hi, limit) - ranges->spans[i].lo, 0);
    return bytes;
}

/* Spreads the samples evenly over the part of the ranges that lies within the file. */
static void place_samples(struct bbv_preimage *preimage, const struct bbv_ranges *ranges)
{
    int64_t end = bbv_min(preimage->size, bbv_ranges_end(ranges));
    int64_t bytes = bytes_below(ranges, end);
    int64_t count = bbv_min(1 + bytes / WORTH_A_SAMPLE, BBV_SAMPLES);
    int64_t step = bytes / count;
    const struct bbv_span *span = ranges->spans;
    for (int64_t i = 0, passed = 0, from = 0; i < count; i++) {
        for (; passed + span->hi - span->lo <= i * step; span++)
            passed += span->hi - span->lo;
        int64_t lo = bbv_max(span->lo + i * step - passed, from);
        from = bbv_min(lo + BBV_SAMPLE_BYTES, end);
        preimage->samples[i] = lo < from ? (struct bbv_span){lo, from} : BBV_NOTHING;
    }
}

/* A descriptor that reads; close it if it is another. */
static int readable(int fd)
{
    return (fcntl(fd, F_GETFL) & (O_ACCMODE | O_DIRECT)) == O_RDWR ? fd : bbv_reopen(fd, O_RDONLY);
}

static void take_samples(struct bbv_ledger *ledger, int given)
{
    struct bbv_span *samples = bbv_ledger_preimage(ledger)->samples;
    int fd = readable(given);
    char *data = bbv_pages(BBV_SAMPLE_BYTES);
    for (int i = 0; i < BBV_SAMPLES; i++) {
        if (!bbv_span_empty(samples[i]) && bbv_ledger_stamp(ledger).nodes)
            bbv_forget_cached(fd, samples[i]);
        if (!data || bbv_read_fully(fd, data, samples[i]) || bbv_preimage_put(ledger, i, data))
            samples[i] = BBV_NOTHING;
    }
    bbv_pages_free(data, BBV_SAMPLE_BYTES);
    if (fd >= 0 && fd != given)
        close(fd);
}

void bbv_contents_note(struct bbv_ledger *ledger, int fd)
{
    struct bbv_preimage *preimage = bbv_ledger_preimage(ledger);
    struct bbv_glance glance;
    struct bbv_ranges ranges;
    preimage->known = false;
    bbv_ledger_cut_ranges(ledger, &ranges);
    bool seen = !bbv_glance_afresh(fd, &glance);
    preimage->size = seen ? glance.size : BBV_LIMIT;
    memset(preimage->samples, 0, sizeof preimage->samples);
    if (seen && bytes_below(&ranges, glance.size) > bytes_below(&ranges, BBV_LIMIT) / 2) {
        place_samples(preimage, &ranges);
        take_samples(ledger, fd);
    }
    preimage->known = true;
}

struct comparison {
    int fd;
    struct bbv_merge merge;
    struct bbv_window window;
    char *found, *before;
    int64_t words, foreign_words;
};

/* `before` has the span's earlier bytes. */
static void compare(struct comparison *comparison, struct bbv_span span)
{
    struct bbv_window *window = &comparison->window;
    bbv_window_move(window, span);
    bbv_merge_visit(&comparison->merge, span, bbv_window_paint, window);
    if (bbv_span_empty(window->painted) || bbv_read_fully(comparison->fd, comparison->found, span))
        return;
    for (struct bbv_span extent = bbv_window_extent(window, 0); !bbv_span_empty(extent);
         extent = bbv_window_extent(window, extent.hi))
        for (int64_t at = extent.lo - span.lo, end = extent.hi - span.lo; at < end;) {
            bool foreign = false;
            for (int64_t word_end = bbv_min(at + 8, end); at < word_end; at++)
                foreign |= (comparison->found[at] != window->data[at]) &
                           (comparison->found[at] != comparison->before[at]);
            comparison->words++;
            comparison->foreign_words += foreign;
        }
}

static void compare_all(struct comparison *comparison, struct bbv_ledger *ledger, int64_t size)
{
    const struct bbv_preimage *preimage = bbv_ledger_preimage(ledger);
    for (int i = 0; i < BBV_SAMPLES; i++) {
        struct bbv_span span = {preimage->samples[i].lo, bbv_min(preimage->samples[i].hi, size)};
        if (!bbv_span_empty(span) && !bbv_preimage_get(ledger, i, comparison->before))
            compare(comparison, span);
    }
    memset(comparison->before, 0, BBV_SAMPLE_BYTES);
    for (int64_t at = preimage->size;
         at < size && (at = bbv_merge_next(&comparison->merge, at, 1)) < size; at += STRETCH)
        compare(comparison, (struct bbv_span){at, bbv_min(at + STRETCH, size)});
}

bool bbv_contents_changed(struct bbv_ledger *ledger, int given)
{
    struct bbv_glance glance;
    if (!bbv_ledger_preimage(ledger)->known || bbv_glance_afresh(given, &glance))
        return false;
    struct comparison comparison = {.fd = readable(given), .found = bbv_pages(2 * STRETCH)};
    bbv_forget_cached(comparison.fd, BBV_EVERYTHING);
    if (!bbv_merge_open(&comparison.merge, ledger, (struct bbv_merge_options){0}) &&
        !bbv_window_create(&comparison.window, STRETCH) && comparison.found) {
        comparison.before = comparison.found + STRETCH;
        compare_all(&comparison, ledger, glance.size);
    }
    bbv_window_destroy(&comparison.window);
    bbv_merge_close(&comparison.merge);
    bbv_pages_free(comparison.found, 2 * STRETCH);
    if (comparison.fd >= 0 && comparison.fd != given)
        close(comparison.fd);
    /* The ranks of one collective write may overlap, as halos do, and another node's may have
     * landed. */
    return comparison.foreign_words > (bbv_ledger_stamp(ledger).nodes ? comparison.words / 2 : 0);
}
