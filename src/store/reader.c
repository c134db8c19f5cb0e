#include "store/reader.h"

#include "store/checksum.h"
#include "store/inside.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER ((int64_t)sizeof(struct bbv_record))
#define RESIDENT (4 * BBV_MIB)

/* A missing file maps as an empty one, so that its records count as damaged. */
static int map_file(const struct bbv_reader *reader, bool layouts, struct bbv_span *span,
                    const char **map)
{
    int fd = bbv_log_open(reader->ledger, reader->stretch.serial, reader->stretch.writer, layouts);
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

int bbv_reader_open(struct bbv_reader *reader, struct bbv_ledger *ledger,
                    const struct bbv_stretch *stretch)
{
    *reader =
        (struct bbv_reader){.ledger = ledger,
                            .stretch = *stretch,
                            .mapped = {bbv_round_down(stretch->records.lo, sysconf(_SC_PAGESIZE)),
                                       stretch->records.hi}};
    return map_file(reader, false, &reader->mapped, &reader->log);
}

struct bbv_name bbv_reader_name(const struct bbv_reader *reader)
{
    return bbv_log_name(reader->ledger, reader->stretch.serial, false);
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

struct bbv_reading bbv_reader_reading(const struct bbv_reader *reader, int64_t offset)
{
    const struct bbv_record *record = bbv_reader_record(reader, offset);
    struct bbv_reading reading = {.record = record,
                                  .layout = layout_at(reader, record->layout),
                                  .data = (const char *)(record + 1) + record->before,
                                  .next = offset + HEADER + record->before + record->bytes +
                                          record->after};
    if (!bbv_layout_span(&reading.layout, record->origin, record->position, record->bytes,
                         &reading.span))
        reading.span = BBV_NOTHING;
    return reading;
}

static int check_layout(struct bbv_reader *reader, int64_t offset)
{
    if (offset == BBV_NO_LAYOUT)
        return 0;
    for (int64_t i = bbv_min(reader->checked_count, BBV_CHECKED_LAYOUTS); i--;)
        if (reader->checked[i] == offset)
            return 0;
    if (!reader->layouts) {
        struct bbv_span whole = BBV_EVERYTHING;
        int error = map_file(reader, true, &whole, &reader->layouts);
        if (error)
            return error;
        reader->layouts_size = whole.hi;
    }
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

static int check_data(struct bbv_reader *reader, const struct bbv_reading *reading)
{
    int64_t total = reading->record->bytes;
    struct bbv_checksum checksum;
    bbv_checksum_start(&checksum, total);
    for (int64_t done = 0; done < total; done += BBV_MIB) {
        int64_t bytes = bbv_min(BBV_MIB, total - done);
        if (fetch(reader, reading->data + done, bytes))
            return -EIO;
        bbv_checksum_add(&checksum, reading->data + done, bytes);
        bbv_reader_touch(reader, reading->data + done, bytes);
    }
    return checksum.value == reading->record->data_check ? 0 : -EBADMSG;
}

int bbv_reader_check(struct bbv_reader *reader, int64_t offset, bool data,
                     struct bbv_reading *reading)
{
    *reading = (struct bbv_reading){0};
    int64_t room = reader->mapped.hi - offset - HEADER;
    if (offset % 8 || room < 0)
        return -EBADMSG;
    const struct bbv_record *record = bbv_reader_record(reader, offset);
    if (data && fetch(reader, record, HEADER))
        return -EIO;
    if (record->check !=
            bbv_record_check(record, reader->ledger->file->nonce, reader->stretch.serial, offset) ||
        record->bytes <= 0 || record->bytes > BBV_LIMIT)
        return -EBADMSG;
    int64_t length = record->before + record->bytes + record->after;
    int error = check_layout(reader, record->layout);
    if (error) {
        reading->next = length > room ? 0 : offset + HEADER + length;
        return error;
    }
    *reading = bbv_reader_reading(reader, offset);
    if (length > room)
        reading->next = 0;
    if (!reading->next || bbv_span_empty(reading->span))
        return -EBADMSG;
    bbv_reader_touch(reader, record, data ? HEADER : bbv_min(HEADER + length, 64 * BBV_KIB));
    return data ? check_data(reader, reading) : 0;
}
