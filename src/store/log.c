#include "store/log.h"

#include "base/memory.h"
#include "base/system.h"
#include "store/checksum.h"
#include "store/inside.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define HEADER ((int64_t)sizeof(struct bbv_record))

/* A streak of small records goes through a mapping, which saves the system calls. */
#define SMALL_RECORD (256 * BBV_KIB)
#define STREAK 8

/* Space is claimed ahead of the records, in steps that grow with the log. */
#define LEAST_STEP (64 * BBV_KIB)
#define MOST_STEP (2 * BBV_MIB)

/* Data is hashed and written in slices that stay in the cache; O_DIRECT wants longer requests. */
#define SLICE (256 * BBV_KIB)
#define DIRECT_SLICE (4 * BBV_MIB)
/* The agent takes a slice under way for an append until it ends, or for this long. */
#define SLICE_TIME (50 * BBV_MILLISECOND)

/* An empty log whose layouts have outgrown this starts anew. */
#define MOST_STALE_LAYOUTS (64 * BBV_MIB)

static _Atomic(char *) spare_buffer;

void bbv_log_forget_buffer(void)
{
    free(atomic_exchange(&spare_buffer, NULL));
}

struct bbv_stored_layout bbv_log_describe(const struct bbv_layout *view)
{
    return (struct bbv_stored_layout){0, view->word_count, view->root, view->size, view->extent};
}

XXH128_hash_t bbv_log_digest(const struct bbv_layout *view)
{
    struct bbv_stored_layout header = bbv_log_describe(view);
    return bbv_layout_digest(&header, view->words);
}

void bbv_log_start(struct bbv_log *log, struct bbv_ledger *ledger, int64_t capacity, bool held)
{
    *log = (struct bbv_log){.ledger = ledger,
                            .held = held,
                            .slot = -1,
                            .files = {{.fd = -1}, {.fd = -1}},
                            .capacity = capacity};
}

static struct bbv_slot *slot_of(const struct bbv_log *log)
{
    return &log->ledger->file->slots[log->slot];
}

/* One of the log's two files, which is made when it is first asked for. */
static int file_of(struct bbv_log *log, bool layouts)
{
    struct bbv_kept *kept = &log->files[layouts];
    int fd = bbv_kept_fd(kept);
    if (fd >= 0)
        return fd;
    struct bbv_name name = bbv_log_name(log->ledger, log->serial, layouts);
    int flags = O_RDWR | (kept->fd < 0 ? O_CREAT | O_TRUNC : 0);
    struct bbv_kept opened;
    int error = bbv_keep(&opened, bbv_staging_file(log->ledger->staging, name.text, flags));
    if (!error)
        *kept = opened;
    return error ? error : opened.fd;
}

static int write_file(struct bbv_log *log, bool layouts, const void *data, int64_t bytes,
                      int64_t offset)
{
    int fd = file_of(log, layouts);
    return fd < 0 ? fd : bbv_write_fully(fd, data, bytes, offset);
}

static void unmap(struct bbv_log *log)
{
    if (log->map)
        munmap(log->map, (size_t)(log->mapped.hi - log->mapped.lo));
    log->map = NULL;
    log->mapped = BBV_NOTHING;
}

static bool is_empty(const struct bbv_log *log)
{
    bbv_ledger_enter(log->ledger);
    bool empty = bbv_slot_head(log->ledger->file, slot_of(log)) == slot_of(log)->tail;
    bbv_ledger_leave(log->ledger);
    return empty;
}

void bbv_log_close(struct bbv_log *log)
{
    unmap(log);
    if (log->slot >= 0) {
        bbv_ledger_enter(log->ledger);
        slot_of(log)->closed = true;
        bbv_ledger_leave(log->ledger);
        /* Otherwise it is left to whoever lands the rest. */
        if (is_empty(log))
            bbv_release_slot(log->ledger, log->slot);
    }
    for (size_t i = 0; i < BBV_COUNT(log->files); i++)
        bbv_kept_close(&log->files[i]);
    bbv_log_start(log, log->ledger, log->capacity, log->held);
}

static int create(struct bbv_log *log)
{
    struct rlimit limit;
    bool limited = !getrlimit(RLIMIT_FSIZE, &limit) && limit.rlim_cur < BBV_LIMIT;
    log->file_limit = limited ? (int64_t)limit.rlim_cur : BBV_LIMIT;
    if ((log->slot = bbv_claim_slot(log->ledger, log->held)) < 0)
        return log->slot;
    log->serial = slot_of(log)->serial;
    return (int)bbv_min(file_of(log, false), 0);
}

static void set_reserved(struct bbv_log *log, int64_t reserved)
{
    bbv_ledger_enter(log->ledger);
    slot_of(log)->reserved = reserved;
    bbv_ledger_leave(log->ledger);
}

/* Gives back what was reserved beyond an offset. */
static void trim(struct bbv_log *log, int64_t end)
{
    bbv_staging_credit(log->ledger->staging, slot_of(log)->reserved - end);
    set_reserved(log, end);
    (void)!ftruncate(file_of(log, false), end);
}

static int extend(struct bbv_log *log, int64_t end)
{
    int64_t reserved = slot_of(log)->reserved;
    end = bbv_round_up(end, BBV_PAGE);
    if (end > log->file_limit ||
        !bbv_staging_charge(log->ledger->staging, end - reserved, log->capacity))
        return -ENOSPC;
    set_reserved(log, end);
    int error = bbv_fallocate(file_of(log, false), (struct bbv_span){reserved, end});
    if (error)
        trim(log, reserved);
    return error == -EDQUOT ? -ENOSPC : error;
}

static int reserve(struct bbv_log *log, int64_t end)
{
    int64_t reserved = slot_of(log)->reserved;
    if (end <= reserved)
        return 0;
    /* A log that has once found no room leaves what there is to the others. */
    int64_t step = BBV_PAGE;
    while (step < bbv_min(bbv_max(reserved, LEAST_STEP), bbv_min(MOST_STEP, log->capacity / 64)))
        step *= 2;
    if (!log->cramped && !extend(log, bbv_round_up(end, step)))
        return 0;
    log->cramped = true;
    return extend(log, end);
}

void bbv_log_abandon(struct bbv_log *log)
{
    if (log->files[0].fd < 0) {
        bbv_log_close(log);
        return;
    }
    unmap(log);
    trim(log, bbv_round_up(slot_of(log)->tail, BBV_PAGE));
}

static int64_t slice_at(int64_t offset, int64_t end, int64_t slice)
{
    return bbv_min(slice - offset % slice, end - offset);
}

/* A fault brings in single pages. Long, aligned writes bring in large folios, at half the cost. */
static int clear_from(struct bbv_log *log, int64_t offset)
{
    static char zeros[SLICE];
    int64_t end = slot_of(log)->reserved;
    int error = 0;
    for (int64_t bytes; !error && (bytes = slice_at(offset, end, SLICE)) > 0; offset += bytes)
        error = write_file(log, false, zeros, bytes, offset);
    return error;
}

static int map_ahead(struct bbv_log *log, int64_t tail, int64_t end)
{
    int64_t unused = bbv_max(tail, log->mapped.hi);
    unmap(log);
    int error = reserve(log, end);
    error = error ? error : clear_from(log, unused);
    if (error)
        return error;
    struct bbv_span span = {bbv_round_down(tail, sysconf(_SC_PAGESIZE)), slot_of(log)->reserved};
    size_t length = (size_t)(span.hi - span.lo);
    char *map =
        mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, file_of(log, false), span.lo);
    if (map == MAP_FAILED)
        return bbv_errno();
    log->map = map;
    log->mapped = span;
    /* Faulting all at once is faster, and a failure is an error where it would be a SIGBUS. */
    return madvise(map, length, MADV_POPULATE_WRITE) && errno != EINVAL ? bbv_errno() : 0;
}

static int store_layout(struct bbv_log *log, const struct bbv_write *write, int64_t *offset)
{
    for (int64_t i = 0; i < bbv_min(log->known_count, BBV_KNOWN_LAYOUTS); i++)
        if (XXH128_isEqual(log->known[i].digest, write->view_digest)) {
            *offset = log->known[i].offset;
            return 0;
        }
    struct bbv_stored_layout header = bbv_log_describe(write->view);
    header.check = write->view_digest.low64;
    int64_t words_at = log->layouts_end + (int64_t)sizeof header;
    int64_t end = words_at + header.word_count * (int64_t)sizeof(int64_t);
    if (end > log->file_limit)
        return -ENOSPC;
    int error = write_file(log, true, &header, sizeof header, log->layouts_end);
    error = error ? error : write_file(log, true, write->view->words, end - words_at, words_at);
    if (error)
        return error;
    int64_t place = log->known_count++ % BBV_KNOWN_LAYOUTS;
    log->known[place].digest = write->view_digest;
    *offset = log->known[place].offset = log->layouts_end;
    log->layouts_end = end;
    return 0;
}

/* Writes the data at `offset`, straight from the caller's memory where that is possible. */
static int write_data(struct bbv_log *log, int fd, const struct bbv_write *write, int64_t offset)
{
    bool dense = bbv_layout_dense(write->buffer.layout, write->skip + write->bytes);
    int64_t unit = write->direct ? BBV_PAGE : 1;
    char *bounce = NULL;
    struct bbv_checksum checksum;
    bbv_checksum_start(&checksum, write->bytes);

    int error = 0;
    for (int64_t done = 0, bytes; !error && done < write->bytes; done += bytes) {
        bytes = write->direct ? bbv_min(DIRECT_SLICE, write->bytes - done)
                              : slice_at(offset + done, offset + write->bytes, SLICE);
        int64_t padded = bbv_round_up(bytes, unit);
        const char *data = (const char *)(write->buffer.address + write->skip + done);
        if (!dense || padded != bytes || (intptr_t)data % unit) {
            if (!bounce && !(bounce = atomic_exchange(&spare_buffer, NULL)) &&
                !(bounce = bbv_allocate(DIRECT_SLICE)))
                return -ENOMEM;
            bbv_gather(write->buffer, write->skip + done, bytes, bounce);
            memset(bounce + bytes, 0, (size_t)(padded - bytes));
            data = bounce;
        }
        log->ledger->staging->usage->last_append = bbv_now() + SLICE_TIME;
        /* The kernel reads first: it answers a bad address with an error. */
        if (!(error = bbv_write_fully(fd, data, padded, offset + done)))
            bbv_checksum_add(&checksum, data, bytes);
        log->ledger->staging->usage->last_append = bbv_now();
    }
    if (bounce)
        free(atomic_exchange(&spare_buffer, bounce));
    log->prepared.data_check = checksum.value;
    return error;
}

static int prepare_data(struct bbv_log *log, struct bbv_write *write)
{
    struct bbv_record *record = &log->prepared;
    int64_t tail = slot_of(log)->tail;
    int64_t unit = write->direct ? BBV_PAGE : 8;
    int64_t start = bbv_round_up(tail + HEADER, unit);
    int64_t end = bbv_round_up(start + write->bytes, unit);
    record->before = (uint32_t)(start - tail - HEADER);
    record->after = (uint32_t)(end - start - write->bytes);

    log->small_streak = write->bytes <= SMALL_RECORD && !write->direct ? log->small_streak + 1 : 0;
    log->prepared_in_map = log->small_streak > STREAK;
    int error = !log->prepared_in_map  ? reserve(log, end)
                : end > log->mapped.hi ? map_ahead(log, tail, end)
                                       : 0;
    if (error)
        return error;
    if (log->prepared_in_map) {
        char *data = log->map + (start - log->mapped.lo);
        bbv_gather(write->buffer, write->skip, write->bytes, data);
        struct bbv_checksum checksum;
        bbv_checksum_start(&checksum, write->bytes);
        bbv_checksum_add(&checksum, data, write->bytes);
        record->data_check = checksum.value;
        return 0;
    }
    int fd = file_of(log, false);
    if (fd < 0 || !write->direct)
        return fd < 0 ? fd : write_data(log, fd, write, start);

    int direct = bbv_reopen(fd, O_WRONLY | O_DIRECT);
    error = direct < 0 ? direct : write_data(log, direct, write, start);
    if (direct >= 0)
        close(direct);
    if (error != -EINVAL)
        return error;
    log->direct_refused = true;
    write->direct = false;
    return write_data(log, fd, write, start);
}

/* Landed records leave holes, but the file's size and its layouts only grow. */
static void restart_if_worn(struct bbv_log *log, int64_t bytes)
{
    if (log->slot < 0 || (log->layouts_end < bbv_min(MOST_STALE_LAYOUTS, log->capacity / 4) &&
                          slot_of(log)->tail + bytes < log->file_limit / 2))
        return;
    if (is_empty(log))
        bbv_log_close(log);
}

int bbv_log_prepare(struct bbv_log *log, struct bbv_write *write)
{
    BBV_REQUIRE(write->bytes > 0 && write->span.hi - write->span.lo >= write->bytes);
    if (log->ledger->live->retired)
        return -ESTALE;
    restart_if_worn(log, write->bytes);
    write->direct &= !log->direct_refused;
    log->prepared = (struct bbv_record){.layout = BBV_NO_LAYOUT,
                                        .origin = write->origin,
                                        .position = write->position,
                                        .bytes = write->bytes};
    log->prepared_span = write->span;
    int error = log->slot < 0 ? create(log) : 0;
    if (bbv_one_run(write)) {
        log->prepared.origin = write->span.lo;
        log->prepared.position = 0;
    } else if (!error) {
        error = store_layout(log, write, &log->prepared.layout);
    }
    error = error ? error : prepare_data(log, write);
    if (error)
        bbv_log_abandon(log);
    return error;
}

/* The rules have allowed the write, but its circumstances may have changed since. */
static bool refused(const struct bbv_live *live, enum bbv_author author)
{
    const struct bbv_sharing *sharing = &live->sharing;
    if (live->retired || author == BBV_FORWARDED)
        return live->retired;
    return author == BBV_OF_GROUP
               ? sharing->stopped
               : sharing->members || sharing->rivals || sharing->descriptors || sharing->contested;
}

/* Moves the tail past the prepared record. */
static int publish(struct bbv_log *log, enum bbv_author author, int64_t since)
{
    struct bbv_ledger_file *file = log->ledger->file;
    struct bbv_live *live = log->ledger->live;
    const struct bbv_record *record = &log->prepared;
    if (refused(live, author))
        return -EBUSY;
    if (file->stamp.mark < BBV_MARK_OPEN)
        return -EAGAIN;
    bbv_ranges_add(&live->fresh, log->prepared_span);
    if (!live->fresh_since || since < live->fresh_since)
        live->fresh_since = since;
    if (!file->since || since < file->since)
        file->since = since;
    live->fresh_bytes += record->bytes;
    file->bytes += record->bytes;
    atomic_signal_fence(memory_order_seq_cst);
    slot_of(log)->tail += HEADER + record->before + record->bytes + record->after;
    return 0;
}

int bbv_log_commit(struct bbv_log *log, enum bbv_author author, int64_t age)
{
    BBV_REQUIRE(log->slot >= 0 && log->prepared.bytes > 0);
    struct bbv_ledger *ledger = log->ledger;
    struct bbv_record *record = &log->prepared;
    int64_t tail = slot_of(log)->tail;
    record->order = ++ledger->live->order;
    record->check = bbv_record_check(record, ledger->file->nonce, log->serial, tail);
    int error = 0;
    if (log->prepared_in_map)
        memcpy(log->map + (tail - log->mapped.lo), record, sizeof *record);
    else
        error = write_file(log, false, record, HEADER, tail);

    if (!error) {
        int64_t now = bbv_now();
        /* The word is shared by the whole node, so it is not written more often than it matters. */
        if (now - ledger->staging->usage->last_append > 100 * BBV_MICROSECOND)
            ledger->staging->usage->last_append = now;
        bbv_ledger_enter(ledger);
        error = publish(log, author, now - age);
        bbv_ledger_leave(ledger);
    }
    if (error && error != -EAGAIN)
        bbv_log_abandon(log);
    return error;
}

int bbv_log_append(struct bbv_log *log, struct bbv_write *write, enum bbv_author author,
                   int64_t age)
{
    int error = bbv_log_prepare(log, write);
    error = error ? error : bbv_log_commit(log, author, age);
    if (error == -EAGAIN)
        bbv_log_abandon(log);
    return error == -EAGAIN ? -EBUSY : error;
}
