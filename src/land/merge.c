#include "land/merge.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>

/* Neighbours in a log are indexed together, so the index stays small however many records come. */
#define LEAST_CHUNK (128 * BBV_KIB)
#define MOST_CHUNKS 32768

struct bbv_chunk {
    struct bbv_span span;    /* in the destination */
    struct bbv_span stretch; /* in the log */
    struct bbv_reader *source;
    int64_t bytes, runs;
};

struct bbv_cursor {
    int64_t order, offset;
    const struct bbv_chunk *chunk;
};

/* Behind the chunks, the same pages hold the heap and two lists of them. */
#define CHUNK_ROOM                                                                                 \
    ((int64_t)(sizeof(struct bbv_chunk) + sizeof(struct bbv_cursor) + 2 * sizeof(void *)))
#define SOURCE_ROOM ((int64_t)(sizeof(struct bbv_reader) + sizeof(struct bbv_stretch)))

bool bbv_extents_long(int64_t bytes, int64_t extents)
{
    return extents <= 4 || bytes / extents >= BBV_LONG_EXTENT;
}

/* The part of a record's span that an interrupted write-back has not landed. */
static struct bbv_span unlanded(const struct bbv_reader *source, int64_t offset,
                                struct bbv_span span)
{
    if (offset < source->stretch.partial)
        span.lo = bbv_max(span.lo, source->stretch.frontier);
    return span;
}

static int index_record(struct bbv_merge *merge, struct bbv_reader *source, int64_t offset,
                        const struct bbv_reading *reading, int64_t chunk_bytes)
{
    struct bbv_span span = unlanded(source, offset, reading->span);
    if (bbv_span_empty(span))
        return 0;
    struct bbv_chunk *chunk = merge->chunk_count ? &merge->chunks[merge->chunk_count - 1] : NULL;
    bool joins = chunk && chunk->source == source && chunk->stretch.hi == offset &&
                 offset - chunk->stretch.lo < chunk_bytes;
    if (!joins) {
        if (!merge->chunks || merge->chunk_count == merge->chunk_capacity) {
            int64_t capacity = (int64_t)merge->chunk_capacity;
            int64_t larger = bbv_max(2 * capacity, 32);
            if (!(chunk =
                      bbv_pages_grow(merge->chunks, capacity * CHUNK_ROOM, larger * CHUNK_ROOM)))
                return -ENOMEM;
            merge->chunks = chunk;
            merge->chunk_capacity = (size_t)larger;
        }
        chunk = &merge->chunks[merge->chunk_count++];
        *chunk = (struct bbv_chunk){.stretch.lo = offset, .source = source};
    }
    int64_t bytes = reading->record->bytes;
    chunk->runs += bbv_layout_runs(&reading->layout, bytes) - (joins && chunk->span.hi == span.lo);
    chunk->span = bbv_span_hull(chunk->span, span);
    chunk->stretch.hi = reading->next;
    chunk->bytes += bbv_min(bytes, span.hi - span.lo);
    return 0;
}

static void describe_damage(struct bbv_merge *merge, const struct bbv_reader *source,
                            int64_t offset, const struct bbv_reading *reading)
{
    int length = snprintf(merge->problem, sizeof merge->problem,
                          "the log %s is damaged at its bytes %" PRId64 "-%" PRId64,
                          bbv_reader_name(source).text, offset,
                          (reading->next ? reading->next : source->stretch.records.hi) - 1);
    if (!bbv_span_empty(reading->span))
        snprintf(merge->problem + length, sizeof merge->problem - (size_t)length,
                 ", which hold data for bytes %" PRId64 "-%" PRId64 " of the file",
                 reading->span.lo, reading->span.hi - 1);
}

static int scan(struct bbv_merge *merge, struct bbv_reader *source, bool check_data,
                bool skip_damaged, int64_t chunk_bytes)
{
    struct bbv_span stretch = source->stretch.records;
    int error = 0;
    for (int64_t offset = stretch.lo; !error && offset < stretch.hi;) {
        struct bbv_reading reading;
        error = bbv_reader_check(source, offset, check_data, &reading);
        if (!error) {
            error = index_record(merge, source, offset, &reading, chunk_bytes);
        } else if (error == -EBADMSG) {
            describe_damage(merge, source, offset, &reading);
            /* What was never synced was never promised to outlive the kernel. */
            bool torn = offset >= source->stretch.torn_from;
            if (!torn && !skip_damaged)
                break;
            bbv_say(BBV_WARN, "%s: dropping %s data: %s", bbv_ledger_facts(source->ledger).path,
                    torn ? "unsynced" : "staged", merge->problem);
            merge->problem[0] = '\0';
            if (torn || !reading.next)
                return 0;
            error = 0;
        }
        offset = reading.next;
    }
    return error;
}

static void sift_down(struct bbv_cursor *heap, size_t count, size_t at)
{
    struct bbv_cursor moving = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].order < heap[child].order;
        if (heap[child].order >= moving.order)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

static void make_heap(struct bbv_cursor *heap, size_t count)
{
    for (size_t i = count / 2; i--;)
        sift_down(heap, count, i);
}

/* By the heap, because qsort() allocates. */
static void sort_by_first_byte(struct bbv_merge *merge)
{
    size_t count = merge->chunk_count;
    for (size_t i = 0; i < count; i++)
        merge->heap[i] = (struct bbv_cursor){merge->chunks[i].span.lo, 0, &merge->chunks[i]};
    make_heap(merge->heap, count);
    for (size_t i = 0; count; i++) {
        merge->sorted[i] = merge->heap->chunk;
        merge->heap[0] = merge->heap[--count];
        sift_down(merge->heap, count, 0);
    }
}

/* Chunks whose spans touch form a cluster. A full one is one extent; in an emptier one, more of
 * the runs stay apart. */
static void survey(struct bbv_merge *merge)
{
    for (size_t i = 0; i < merge->chunk_count;) {
        struct bbv_chunk cluster = *merge->sorted[i];
        for (i++; i < merge->chunk_count && merge->sorted[i]->span.lo <= cluster.span.hi; i++) {
            cluster.span = bbv_span_hull(cluster.span, merge->sorted[i]->span);
            cluster.bytes += merge->sorted[i]->bytes;
            cluster.runs += merge->sorted[i]->runs;
        }
        double empty = 1 - (double)cluster.bytes / (double)(cluster.span.hi - cluster.span.lo);
        merge->extents += 1 + (empty > 0 ? (int64_t)(empty * (double)cluster.runs) : 0);
        merge->bytes += cluster.bytes;
        merge->span = bbv_span_hull(merge->span, cluster.span);
    }
}

int bbv_merge_open(struct bbv_merge *merge, struct bbv_ledger *ledger,
                   struct bbv_merge_options options)
{
    *merge = (struct bbv_merge){.source_capacity = bbv_ledger_slots(ledger)};
    if (!(merge->sources = bbv_pages(merge->source_capacity * SOURCE_ROOM)))
        return -ENOMEM;
    struct bbv_stretch *stretches = (struct bbv_stretch *)(merge->sources + merge->source_capacity);
    int64_t count = bbv_ledger_stretches(ledger, stretches, merge->source_capacity);
    int64_t total = 0;
    for (int64_t i = 0; i < count; i++)
        total = bbv_min(total + stretches[i].records.hi - stretches[i].records.lo, BBV_LIMIT);

    for (int64_t i = 0; i < count; i++) {
        struct bbv_reader *source = &merge->sources[merge->source_count++];
        bool mine = options.shares && i % options.shares == options.share;
        int error = bbv_reader_open(source, ledger, &stretches[i]);
        error = error ? error
                      : scan(merge, source, mine, options.skip_damaged,
                             bbv_max(LEAST_CHUNK, total / MOST_CHUNKS));
        if (error)
            return error;
    }
    if (merge->chunks) {
        merge->heap = (struct bbv_cursor *)(merge->chunks + merge->chunk_capacity);
        merge->sorted = (const struct bbv_chunk **)(merge->heap + merge->chunk_capacity);
        merge->active = merge->sorted + merge->chunk_capacity;
        sort_by_first_byte(merge);
        survey(merge);
    }
    return 0;
}

void bbv_merge_close(struct bbv_merge *merge)
{
    for (size_t i = 0; i < merge->source_count; i++)
        bbv_reader_close(&merge->sources[i]);
    bbv_pages_free(merge->sources, merge->source_capacity * SOURCE_ROOM);
    bbv_pages_free(merge->chunks, (int64_t)merge->chunk_capacity * CHUNK_ROOM);
    *merge = (struct bbv_merge){0};
}

static void start_chunks(struct bbv_merge *merge, int64_t before)
{
    while (merge->started < merge->chunk_count && merge->sorted[merge->started]->span.lo < before)
        merge->active[merge->active_count++] = merge->sorted[merge->started++];
}

/* The position in a record's view of its first byte at or after an offset. */
static int64_t position_at(const struct bbv_reading *reading, int64_t offset)
{
    const struct bbv_record *record = reading->record;
    if (offset <= reading->span.lo)
        return record->position;
    if (offset >= reading->span.hi)
        return record->position + record->bytes;
    return bbv_layout_position(&reading->layout, offset - record->origin);
}

/* The chunk's first byte at or after `from`, or the first that it finds below `enough`. */
static int64_t first_byte(const struct bbv_chunk *chunk, int64_t from, int64_t enough)
{
    int64_t first = BBV_LIMIT;
    for (int64_t offset = chunk->stretch.lo; offset < chunk->stretch.hi && first >= enough;) {
        struct bbv_reading reading = bbv_reader_reading(chunk->source, offset);
        int64_t lo = bbv_max(from, unlanded(chunk->source, offset, reading.span).lo);
        if (lo < reading.span.hi)
            first =
                bbv_min(first, reading.record->origin +
                                   bbv_layout_offset(&reading.layout, position_at(&reading, lo)));
        offset = reading.next;
    }
    return first;
}

int64_t bbv_merge_next(struct bbv_merge *merge, int64_t from, int64_t unit)
{
    start_chunks(merge, from);
    int64_t next =
        merge->started < merge->chunk_count ? merge->sorted[merge->started]->span.lo : BBV_LIMIT;
    size_t kept = 0;
    for (size_t i = 0; i < merge->active_count; i++) {
        const struct bbv_chunk *chunk = merge->active[i];
        if (chunk->span.hi <= from)
            continue;
        merge->active[kept++] = chunk;
        if (next >= from + unit)
            next = bbv_min(next, first_byte(chunk, from, from + unit));
    }
    merge->active_count = kept;
    return next == BBV_LIMIT ? next : bbv_round_down(next, unit);
}

struct delivery {
    bbv_data_sink *sink;
    void *context;
    const char *data;
};

static void deliver(void *context, const struct bbv_piece *piece)
{
    struct delivery *delivery = context;
    delivery->sink(delivery->context, piece, delivery->data);
    delivery->data += piece->bytes * piece->count;
}

/* Hands out the part of one record that is in the window, and returns the next record's offset. */
static int64_t visit_record(const struct bbv_cursor *cursor, struct bbv_span window,
                            struct delivery *delivery)
{
    struct bbv_reader *source = cursor->chunk->source;
    struct bbv_reading reading = bbv_reader_reading(source, cursor->offset);
    window = unlanded(source, cursor->offset, window);
    if (!bbv_spans_meet(window, reading.span))
        return reading.next;
    int64_t end = position_at(&reading, window.hi);
    for (int64_t position = position_at(&reading, window.lo); position < end;) {
        int64_t bytes = bbv_min(end - position, BBV_MERGE_SLICE);
        const char *data = reading.data + (position - reading.record->position);
        delivery->data = data;
        bbv_layout_walk(&reading.layout, reading.record->origin, position, bytes, deliver,
                        delivery);
        bbv_reader_touch(source, data, bytes);
        position += bytes;
    }
    return reading.next;
}

static struct bbv_cursor cursor_at(const struct bbv_chunk *chunk, int64_t offset)
{
    return (struct bbv_cursor){bbv_reader_record(chunk->source, offset)->order, offset, chunk};
}

void bbv_merge_visit(struct bbv_merge *merge, struct bbv_span window, bbv_data_sink *sink,
                     void *context)
{
    start_chunks(merge, window.hi);
    struct bbv_cursor *heap = merge->heap;
    size_t count = 0;
    for (size_t i = 0; i < merge->active_count; i++)
        if (bbv_spans_meet(merge->active[i]->span, window))
            heap[count++] = cursor_at(merge->active[i], merge->active[i]->stretch.lo);
    make_heap(heap, count);

    struct delivery delivery = {sink, context, NULL};
    while (count) {
        int64_t next = visit_record(heap, window, &delivery);
        heap[0] = next < heap->chunk->stretch.hi ? cursor_at(heap->chunk, next) : heap[--count];
        sift_down(heap, count, 0);
    }
}
