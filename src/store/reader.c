#include "store/reader.h"

#include "store/checksum.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER ((int64_t)sizeof(struct bbv_record))
#define RESIDENT (4 * BBV_MIB)

/* A missing file maps as an empty one, so that its records count as damaged. */
static int map_file(const struct bbv_ledger *ledger, int64_t serial, bool layouts,
                    struct bbv_span *span, const char **map)
{
    char name[BBV_NAME_BYTES];
    bbv_log_name(ledger, serial, layouts, name);
    int fd = bbv_staging_file(ledger->staging, name, O_RDONLY);
    struct stat status = {0};
    int error = fd < 0 ? (fd == -ENOENT ? 0 : fd) : fstat(fd, &status) ? bbv_errno() : 0;
    span->hi = bbv_max(span->lo, bbv_min(span->hi, status.st_size));
    if (!error && !bbv_span_empty(*span)) {
        void *memory =
            mmap(NULL, (size_t)(span->hi - span->lo), PROT_READ, MAP_SHARED, fd, span->lo);
        if (memory == MAP_FAILED)
            error = bbv_errno();
        else
            *map = memory;
    }
    if (fd >= 0)
        close(fd);
    return error;
}

int bbv_reader_open(struct bbv_reader *reader, const struct bbv_ledger *ledger, int64_t serial,
                    struct bbv_span stretch)
{
    *reader = (struct bbv_reader){
        .nonce = ledger->file->nonce,
        .serial = serial,
        .mapped = {bbv_round_down(stretch.lo, sysconf(_SC_PAGESIZE)), stretch.hi}};
    struct bbv_span layouts = BBV_EVERYTHING;
    int error = map_file(ledger, serial, false, &reader->mapped, &reader->log);
    error = error ? error : map_file(ledger, serial, true, &layouts, &reader->layouts);
    reader->layouts_size = layouts.hi;
    return error;
}

void bbv_reader_close(struct bbv_reader *reader)
{
    if (reader->log)
        munmap((void *)reader->log, (size_t)(reader->mapped.hi - reader->mapped.lo));
    if (reader->layouts)
        munmap((void *)reader->layouts, (size_t)reader->layouts_size);
}

static int advise(const struct bbv_reader *reader, struct bbv_span span, int advice)
{
    int64_t lo = bbv_round_down(span.lo, sysconf(_SC_PAGESIZE));
    int64_t hi = bbv_min(span.hi, reader->mapped.hi - reader->mapped.lo);
    return madvise((void *)(reader->log + lo), (size_t)(hi - lo), advice);
}

void bbv_reader_touch(struct bbv_reader *reader, const void *from, int64_t bytes)
{
    int64_t lo = (const char *)from - reader->log;
    reader->touched = bbv_span_hull(reader->touched, (struct bbv_span){lo, lo + bytes});
    reader->touched_bytes += bbv_max(bytes, HEADER);
    if (reader->touched_bytes < RESIDENT)
        return;
    /* The kernel maps the neighbours of a page along with it. */
    advise(reader,
           (struct bbv_span){bbv_round_down(reader->touched.lo, 2 * BBV_MIB), reader->touched.hi},
           MADV_DONTNEED);
    reader->touched = BBV_NOTHING;
    reader->touched_bytes = 0;
}

const struct bbv_record *bbv_reader_record(const struct bbv_reader *reader, int64_t offset)
{
    return (const struct bbv_record *)(reader->log + (offset - reader->mapped.lo));
}

static struct bbv_layout layout_at(const struct bbv_reader *reader, int64_t offset)
{
    if (offset == BBV_NO_LAYOUT)
        return BBV_LAYOUT_BYTES;
    const struct bbv_stored_layout *stored = (const void *)(reader->layouts + offset);
    return (struct bbv_layout){(const int64_t *)(stored + 1), stored->word_count, stored->root,
                               stored->size, stored->extent};
}

struct bbv_entry bbv_reader_entry(const struct bbv_reader *reader, int64_t offset)
{
    const struct bbv_record *record = bbv_reader_record(reader, offset);
    struct bbv_entry entry = {.record = record,
                              .layout = layout_at(reader, record->layout),
                              .data = (const char *)(record + 1) + record->before,
                              .next =
                                  offset + HEADER + record->before + record->bytes + record->after};
    if (!bbv_layout_span(&entry.layout, record->origin, record->position, record->bytes,
                         &entry.span))
        entry.span = BBV_NOTHING;
    return entry;
}

static int check_layout(struct bbv_reader *reader, int64_t offset)
{
    if (offset == BBV_NO_LAYOUT)
        return 0;
    for (int64_t i = bbv_min(reader->checked_count, BBV_CHECKED_LAYOUTS); i--;)
        if (reader->checked[i] == offset)
            return 0;
    int64_t room = reader->layouts_size - (int64_t)sizeof(struct bbv_stored_layout);
    if (offset < 0 || offset % 8 || offset > room)
        return -EBADMSG;
    const struct bbv_stored_layout *stored = (const void *)(reader->layouts + offset);
    struct bbv_layout layout = layout_at(reader, offset);
    if (layout.word_count < 0 || layout.word_count > (room - offset) / 8 ||
        bbv_layout_digest(stored, layout.words).low64 != stored->check)
        return -EBADMSG;
    int error = bbv_layout_validate(&layout);
    if (!error)
        reader->checked[reader->checked_count++ % BBV_CHECKED_LAYOUTS] = offset;
    return error;
}

/* Reads a stretch in from the device, so that a failure is an error and not a SIGBUS. */
static int fetch(struct bbv_reader *reader, const void *from, int64_t bytes)
{
    int64_t lo = (const char *)from - reader->log;
    if (lo + bytes <= reader->fetched)
        return 0;
    reader->fetched = lo + bbv_max(bytes, BBV_MIB);
    return advise(reader, (struct bbv_span){lo, reader->fetched}, MADV_POPULATE_READ) &&
                   errno != EINVAL
               ? -EIO
               : 0;
}

static int check_data(struct bbv_reader *reader, const struct bbv_entry *entry)
{
    int64_t total = entry->record->bytes;
    struct bbv_checksum checksum;
    bbv_checksum_start(&checksum, total);
    for (int64_t done = 0; done < total; done += BBV_MIB) {
        int64_t bytes = bbv_min(BBV_MIB, total - done);
        if (fetch(reader, entry->data + done, bytes))
            return -EIO;
        bbv_checksum_add(&checksum, entry->data + done, bytes);
        bbv_reader_touch(reader, entry->data + done, bytes);
    }
    return checksum.value == entry->record->data_check ? 0 : -EBADMSG;
}

int bbv_reader_check(struct bbv_reader *reader, int64_t offset, bool data, struct bbv_entry *entry)
{
    *entry = (struct bbv_entry){0};
    int64_t room = reader->mapped.hi - offset - HEADER;
    if (offset % 8 || room < 0)
        return -EBADMSG;
    const struct bbv_record *record = bbv_reader_record(reader, offset);
    if (data && fetch(reader, record, HEADER))
        return -EIO;
    if (record->check != bbv_record_check(record, reader->nonce, reader->serial, offset) ||
        record->bytes <= 0 || record->bytes > BBV_LIMIT)
        return -EBADMSG;
    int64_t length = record->before + record->bytes + record->after;
    int error = check_layout(reader, record->layout);
    if (error) {
        entry->next = length > room ? 0 : offset + HEADER + length;
        return error;
    }
    *entry = bbv_reader_entry(reader, offset);
    if (length > room)
        entry->next = 0;
    if (!entry->next || bbv_span_empty(entry->span))
        return -EBADMSG;
    bbv_reader_touch(reader, record, data ? HEADER : bbv_min(HEADER + length, 64 * BBV_KIB));
    return data ? check_data(reader, entry) : 0;
}
