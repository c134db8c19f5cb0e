#include "land/merge.h"

#include "base/system.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>

/* Neighbours in a log are indexed together, so the index stays small however many records come. */
#define LEAST_CHUNK (128 * BBV_KIB)
#define MOST_CHUNKS 32768

#define LONG_EXTENT (256 * BBV_KIB)

struct bbv_source {
    struct bbv_reader reader;
    struct bbv_slot slot;
    int64_t head;
};

struct bbv_chunk {
    struct bbv_span span;    /* in the destination */
    struct bbv_span stretch; /* in the log */
    struct bbv_source *source;
    int64_t bytes, runs;
};

struct bbv_cursor {
    int64_t order, offset;
    const struct bbv_chunk *chunk;
};

bool bbv_extents_long(int64_t bytes, int64_t extents)
{
    return extents <= 4 || bytes / extents >= LONG_EXTENT;
}

/* The part of a record's span that an interrupted write-back has not landed. */
static struct bbv_span unlanded(const struct bbv_merge *merge, const struct bbv_source *source,
                                int64_t offset, struct bbv_span span)
{
    if (offset < source->slot.partial)
        span.lo = bbv_max(span.lo, merge->frontier);
    return span;
}

static int index_record(struct bbv_merge *merge, struct bbv_source *source, int64_t offset,
                        const struct bbv_entry *entry, int64_t chunk_bytes)
{
    struct bbv_span span = unlanded(merge, source, offset, entry->span);
    if (bbv_span_empty(span))
        return 0;
    struct bbv_chunk *chunk = merge->chunk_count ? &merge->chunks[merge->chunk_count - 1] : NULL;
    bool joins = chunk && chunk->source == source && chunk->stretch.hi == offset &&
                 offset - chunk->stretch.lo < chunk_bytes;
    if (!joins) {
        chunk = bbv_grow(merge->chunks, merge->chunk_count, &merge->chunk_capacity, sizeof *chunk);
        if (!chunk)
            return -ENOMEM;
        merge->chunks = chunk;
        chunk += merge->chunk_count++;
        *chunk = (struct bbv_chunk){.stretch.lo = offset, .source = source};
    }
    int64_t bytes = entry->record->bytes;
    chunk->runs += bbv_layout_runs(&entry->layout, bytes) - (joins && chunk->span.hi == span.lo);
    chunk->span = bbv_span_hull(chunk->span, span);
    chunk->stretch.hi = entry->next;
    chunk->bytes += bbv_min(bytes, span.hi - span.lo);
    return 0;
}

static void describe_damage(struct bbv_merge *merge, const struct bbv_ledger *ledger,
                            const struct bbv_source *source, int64_t offset,
                            const struct bbv_entry *entry)
{
    char name[BBV_NAME_BYTES];
    bbv_log_name(ledger, source->slot.serial, false, name);
    int length = snprintf(merge->problem, sizeof merge->problem,
                          "the log %s is damaged at its bytes %" PRId64 "-%" PRId64, name, offset,
                          (entry->next ? entry->next : source->slot.cut) - 1);
    if (!bbv_span_empty(entry->span))
        snprintf(merge->problem + length, sizeof merge->problem - (size_t)length,
                 ", which hold data for bytes %" PRId64 "-%" PRId64 " of the file", entry->span.lo,
                 entry->span.hi - 1);
}

static int scan(struct bbv_merge *merge, const struct bbv_ledger *ledger, struct bbv_source *source,
                bool check_data, bool skip_damaged, int64_t chunk_bytes)
{
    struct bbv_span stretch = {source->head, source->slot.cut};
    int error = bbv_reader_open(&source->reader, ledger, source->slot.serial, stretch);
    for (int64_t offset = stretch.lo; !error && offset < stretch.hi;) {
        struct bbv_entry entry;
        error = bbv_reader_check(&source->reader, offset, check_data, &entry);
        if (!error) {
            error = index_record(merge, source, offset, &entry, chunk_bytes);
        } else if (error == -EBADMSG) {
            describe_damage(merge, ledger, source, offset, &entry);
            /* What was never synced was never promised to outlive the kernel. */
            bool torn = ledger->file->rebooted && offset >= source->slot.synced;
            if (!torn && !skip_damaged)
                break;
            bbv_say(BBV_WARN, "%s: dropping %s data: %s", ledger->file->path,
                    torn ? "unsynced" : "staged", merge->problem);
            merge->problem[0] = '\0';
            if (torn || !entry.next)
                return 0;
            error = 0;
        }
        offset = entry.next;
    }
    return error;
}

static int by_first_byte(const void *a, const void *b)
{
    int64_t left = ((const struct bbv_chunk *)a)->span.lo;
    int64_t right = ((const struct bbv_chunk *)b)->span.lo;
    return (left > right) - (left < right);
}

/* Chunks whose spans touch form a cluster. A full one is one extent; in an emptier one, more of
 * the runs stay apart. */
static void survey(struct bbv_merge *merge)
{
    for (size_t i = 0; i < merge->chunk_count;) {
        struct bbv_chunk cluster = merge->chunks[i];
        for (i++; i < merge->chunk_count && merge->chunks[i].span.lo <= cluster.span.hi; i++) {
            cluster.span = bbv_span_hull(cluster.span, merge->chunks[i].span);
            cluster.bytes += merge->chunks[i].bytes;
            cluster.runs += merge->chunks[i].runs;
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
    const struct bbv_ledger_file *file = ledger->file;
    *merge = (struct bbv_merge){.frontier = file->rebooted ? 0 : file->frontier};
    int64_t slots = file->slot_count;
    if (!(merge->sources = calloc((size_t)slots + 1, sizeof *merge->sources)))
        return -ENOMEM;
    int64_t total = 0;
    bbv_ledger_enter(ledger);
    for (int64_t i = 0; i < slots; i++) {
        struct bbv_source source = {.slot = file->slots[i],
                                    .head = bbv_slot_head(file, &file->slots[i])};
        if (source.slot.serial && source.head < source.slot.cut) {
            merge->sources[merge->source_count++] = source;
            total = bbv_min(total + source.slot.cut - source.head, BBV_LIMIT);
        }
    }
    bbv_ledger_leave(ledger);

    for (size_t i = 0; i < merge->source_count; i++) {
        bool mine = options.shares && (int64_t)i % options.shares == options.share;
        int error = scan(merge, ledger, &merge->sources[i], mine, options.skip_damaged,
                         bbv_max(LEAST_CHUNK, total / MOST_CHUNKS));
        if (error)
            return error;
    }
    merge->active = calloc(merge->chunk_count + 1, sizeof(struct bbv_chunk *));
    merge->heap = calloc(merge->chunk_count + 1, sizeof *merge->heap);
    if (!merge->active || !merge->heap)
        return -ENOMEM;
    if (merge->chunks) {
        qsort(merge->chunks, merge->chunk_count, sizeof *merge->chunks, by_first_byte);
        survey(merge);
    }
    return 0;
}

void bbv_merge_close(struct bbv_merge *merge)
{
    for (size_t i = 0; i < merge->source_count; i++)
        bbv_reader_close(&merge->sources[i].reader);
    free(merge->sources);
    free(merge->chunks);
    free(merge->active);
    free(merge->heap);
    *merge = (struct bbv_merge){0};
}

static void start_chunks(struct bbv_merge *merge, int64_t before)
{
    while (merge->started < merge->chunk_count && merge->chunks[merge->started].span.lo < before)
        merge->active[merge->active_count++] = &merge->chunks[merge->started++];
}

/* The position in a record's view of its first byte at or after an offset. */
static int64_t position_at(const struct bbv_entry *entry, int64_t offset)
{
    const struct bbv_record *record = entry->record;
    if (offset <= entry->span.lo)
        return record->position;
    if (offset >= entry->span.hi)
        return record->position + record->bytes;
    return bbv_layout_position(&entry->layout, offset - record->origin);
}

/* The chunk's first byte at or after `from`, or the first that it finds below `enough`. */
static int64_t first_byte(const struct bbv_merge *merge, const struct bbv_chunk *chunk,
                          int64_t from, int64_t enough)
{
    int64_t first = BBV_LIMIT;
    for (int64_t offset = chunk->stretch.lo; offset < chunk->stretch.hi && first >= enough;) {
        struct bbv_entry entry = bbv_reader_entry(&chunk->source->reader, offset);
        int64_t lo = bbv_max(from, unlanded(merge, chunk->source, offset, entry.span).lo);
        if (lo < entry.span.hi)
            first = bbv_min(first, entry.record->origin +
                                       bbv_layout_offset(&entry.layout, position_at(&entry, lo)));
        offset = entry.next;
    }
    return first;
}

int64_t bbv_merge_next(struct bbv_merge *merge, int64_t from, int64_t unit)
{
    start_chunks(merge, from);
    int64_t next =
        merge->started < merge->chunk_count ? merge->chunks[merge->started].span.lo : BBV_LIMIT;
    size_t kept = 0;
    for (size_t i = 0; i < merge->active_count; i++) {
        struct bbv_chunk *chunk = merge->active[i];
        if (chunk->span.hi <= from)
            continue;
        merge->active[kept++] = chunk;
        if (next >= from + unit)
            next = bbv_min(next, first_byte(merge, chunk, from, from + unit));
    }
    merge->active_count = kept;
    return next == BBV_LIMIT ? next : bbv_round_down(next, unit);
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
static int64_t visit_record(const struct bbv_merge *merge, const struct bbv_cursor *cursor,
                            struct bbv_span window, struct delivery *delivery)
{
    struct bbv_source *source = cursor->chunk->source;
    struct bbv_entry entry = bbv_reader_entry(&source->reader, cursor->offset);
    window = unlanded(merge, source, cursor->offset, window);
    if (!bbv_spans_meet(window, entry.span))
        return entry.next;
    int64_t end = position_at(&entry, window.hi);
    for (int64_t position = position_at(&entry, window.lo); position < end;) {
        int64_t bytes = bbv_min(end - position, BBV_MERGE_SLICE);
        const char *data = entry.data + (position - entry.record->position);
        delivery->data = data;
        bbv_layout_walk(&entry.layout, entry.record->origin, position, bytes, deliver, delivery);
        bbv_reader_touch(&source->reader, data, bytes);
        position += bytes;
    }
    return entry.next;
}

static struct bbv_cursor cursor_at(const struct bbv_chunk *chunk, int64_t offset)
{
    return (struct bbv_cursor){bbv_reader_record(&chunk->source->reader, offset)->order, offset,
                               chunk};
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
    for (size_t i = count / 2; i--;)
        sift_down(heap, count, i);

    struct delivery delivery = {sink, context, NULL};
    while (count) {
        int64_t next = visit_record(merge, heap, window, &delivery);
        heap[0] = next < heap->chunk->stretch.hi ? cursor_at(heap->chunk, next) : heap[--count];
        sift_down(heap, count, 0);
    }
}
