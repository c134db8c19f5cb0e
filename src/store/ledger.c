#include "store/ledger.h"

#include "base/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER_BYTES ((int64_t)offsetof(struct bbv_ledger_file, slots))
#define SPINS 200

void bbv_ledger_name(struct bbv_identity identity, char name[BBV_NAME_BYTES])
{
    snprintf(name, BBV_NAME_BYTES, "%" PRIx64 "-%" PRIx64 BBV_LEDGER_SUFFIX, identity.device,
             identity.inode);
}

void bbv_log_name(const struct bbv_ledger *ledger, int64_t serial, bool layouts,
                  char name[BBV_NAME_BYTES])
{
    snprintf(name, BBV_NAME_BYTES, "%016" PRIx64 "-%" PRId64 ".%s", (uint64_t)ledger->file->nonce,
             serial, layouts ? "layouts" : "log");
}

const char *bbv_ledger_problem(int error)
{
    return error == -EPROTONOSUPPORT ? "its format version is unknown to this libbbview"
           : error == -EBADMSG       ? "it is damaged"
                                     : bbv_staging_problem(error);
}

uint64_t bbv_boot_id(void)
{
    static _Atomic uint64_t known;
    if (known)
        return known;
    char text[64];
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text);
    if (fd >= 0)
        close(fd);
    if (length > 0)
        known = XXH3_64bits(text, (size_t)length) | 1;
    return known;
}

static struct bbv_span lock_byte(int lock)
{
    return (struct bbv_span){lock, lock + 1};
}

int bbv_ledger_lock(struct bbv_ledger *ledger, enum bbv_ledger_lock lock, short type, bool wait)
{
    if (wait ? pthread_mutex_lock(&ledger->threads[lock])
             : pthread_mutex_trylock(&ledger->threads[lock]))
        return -EAGAIN;
    int error = bbv_lock(ledger->fd, type, lock_byte((int)lock), wait);
    if (error)
        pthread_mutex_unlock(&ledger->threads[lock]);
    return error;
}

void bbv_ledger_unlock(struct bbv_ledger *ledger, enum bbv_ledger_lock lock)
{
    bbv_lock(ledger->fd, F_UNLCK, lock_byte((int)lock), false);
    pthread_mutex_unlock(&ledger->threads[lock]);
}

int bbv_ledger_announce(struct bbv_ledger *ledger, enum bbv_presence presence, bool present)
{
    return bbv_lock(ledger->fd, present ? F_RDLCK : F_UNLCK, lock_byte((int)presence), false);
}

int bbv_ledger_has_other(const struct bbv_ledger *ledger, enum bbv_presence presence)
{
    return bbv_locked_by_other(ledger->fd, lock_byte((int)presence));
}

/* The slots are the truth. After a death in mid-update the ranges are made safe from them. */
static void rebuild_ranges(struct bbv_ledger_file *file)
{
    bool pending = false;
    for (int64_t i = 0; i < file->slot_count; i++)
        pending |=
            file->slots[i].serial && bbv_slot_head(file, &file->slots[i]) < file->slots[i].tail;
    file->live.older = (struct bbv_ranges){pending, {BBV_EVERYTHING}};
    file->live.fresh.count = 0;
    file->live.resumable = false;
}

void bbv_ledger_enter(struct bbv_ledger *ledger)
{
    struct bbv_live *live = ledger->live;
    /* The ranks of a collective write all come at once, and each stays only a moment. */
    int result = EBUSY;
    for (int turn = 0; result == EBUSY && turn < SPINS; turn++)
        result = pthread_mutex_trylock(&live->mutex);
    if ((result == EBUSY ? pthread_mutex_lock(&live->mutex) : result) != EOWNERDEAD)
        return;
    rebuild_ranges(ledger->file);
    live->calls = (struct bbv_ranges){1, {BBV_EVERYTHING}};
    struct bbv_ranges elsewhere = {0};
    for (int64_t i = 0; i < live->peer_count; i++)
        bbv_ranges_add(&elsewhere, ledger->file->peers[i].held);
    live->elsewhere = elsewhere;
    pthread_mutex_consistent(&live->mutex);
}

void bbv_ledger_leave(struct bbv_ledger *ledger)
{
    pthread_mutex_unlock(&ledger->live->mutex);
}

static void start_live_part(struct bbv_ledger_file *file, uint64_t boot)
{
    memset(file->live_room, 0, sizeof file->live_room);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&file->live.mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    rebuild_ranges(file);
    atomic_thread_fence(memory_order_release);
    file->boot = boot;
}

static bool header_valid(const struct bbv_ledger_file *file)
{
    if (file->slot_count < 0 || file->slot_count > BBV_MAX_SLOTS || file->frontier < 0 ||
        file->mark < BBV_MARK_NONE || file->mark > BBV_MARK_FAILED ||
        !memchr(file->path, 0, sizeof file->path) ||
        !memchr(file->problem, 0, sizeof file->problem))
        return false;
    for (int64_t i = 0; i < file->slot_count; i++) {
        const struct bbv_slot *slot = &file->slots[i];
        if (slot->head[0] < 0 || slot->head[1] < 0 || slot->tail < 0 || slot->tail > BBV_LIMIT)
            return false;
    }
    return true;
}

/* -EAGAIN if the ledger is unfinished or from another boot, which only the gate's holder mends. */
static int map_file(struct bbv_ledger *ledger, bool gate, const struct bbv_identity *create)
{
    int64_t start[2] = {0};
    struct stat status;
    if (pread(ledger->fd, start, sizeof start, 0) < 0 || fstat(ledger->fd, &status))
        return bbv_errno();
    uint64_t boot = bbv_boot_id();
    if (!boot || !status.st_nlink)
        return boot ? -ESTALE : -ENOSYS;
    bool blank = !start[0];
    if (blank && !gate)
        return -EAGAIN;
    if (blank && !create) {
        unlinkat(ledger->staging->fd, ledger->name, 0);
        return -ENOENT;
    }
    if (blank) {
        /* Blocks are claimed by writing, since a fault in a hole of a full disk is a SIGBUS. */
        static const char ZEROS[HEADER_BYTES];
        int error = bbv_write_fully(ledger->fd, ZEROS, HEADER_BYTES, 0);
        if (error || ftruncate(ledger->fd, sizeof *ledger->file)) {
            error = error ? error : bbv_errno();
            unlinkat(ledger->staging->fd, ledger->name, 0);
            return error;
        }
    } else if ((uint64_t)start[0] == BBV_MAGIC && start[1] != BBV_FORMAT_VERSION) {
        return -EPROTONOSUPPORT;
    } else if ((uint64_t)start[0] != BBV_MAGIC || status.st_size < HEADER_BYTES) {
        return -EBADMSG;
    } else if (status.st_size < (off_t)sizeof *ledger->file &&
               ftruncate(ledger->fd, sizeof *ledger->file)) {
        return bbv_errno();
    }

    if (!ledger->file) {
        void *map =
            mmap(NULL, sizeof *ledger->file, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->fd, 0);
        if (map == MAP_FAILED)
            return bbv_errno();
        madvise(map, sizeof *ledger->file, MADV_RANDOM);
        ledger->file = map;
        ledger->live = &ledger->file->live;
    }
    struct bbv_ledger_file *file = ledger->file;
    if (blank) {
        file->version = BBV_FORMAT_VERSION;
        file->nonce = bbv_random();
        file->inode = (int64_t)create->inode;
        start_live_part(file, boot);
        file->magic = BBV_MAGIC;
    }
    if (!header_valid(file))
        return -EBADMSG;
    if (file->boot != boot) {
        if (!gate)
            return -EAGAIN;
        file->rebooted = true;
        start_live_part(file, boot);
    }
    return 0;
}

static int open_once(struct bbv_ledger *ledger, const struct bbv_identity *create)
{
    int fd = bbv_staging_file(ledger->staging, ledger->name, O_RDWR | (create ? O_CREAT : 0));
    ledger->fd = fd < 0 || !create ? fd : bbv_park_descriptor(fd);
    if (ledger->fd < 0)
        return ledger->fd;
    int error = map_file(ledger, false, create);
    if (error == -EAGAIN && !(error = bbv_ledger_lock(ledger, BBV_LOCK_GATE, F_WRLCK, true))) {
        error = map_file(ledger, true, create);
        bbv_ledger_unlock(ledger, BBV_LOCK_GATE);
    }
    return error;
}

int bbv_ledger_open(struct bbv_ledger *ledger, const struct bbv_staging *staging, const char *name,
                    const struct bbv_identity *create)
{
    int error;
    do {
        *ledger = (struct bbv_ledger){.staging = staging};
        for (int i = 0; i < BBV_LOCK_COUNT; i++)
            pthread_mutex_init(&ledger->threads[i], NULL);
        snprintf(ledger->name, sizeof ledger->name, "%s", name);
        if ((error = open_once(ledger, create)))
            bbv_ledger_close(ledger);
    } while (error == -ESTALE);
    return error;
}

void bbv_ledger_close(struct bbv_ledger *ledger)
{
    if (ledger->file)
        munmap(ledger->file, sizeof *ledger->file);
    if (ledger->fd >= 0) {
        /* A forked child may share the description, so closing would not unlock. */
        bbv_lock(ledger->fd, F_UNLCK, BBV_EVERYTHING, false);
        close(ledger->fd);
    }
    ledger->file = NULL;
    ledger->fd = -1;
}

static void delete_log(const struct bbv_ledger *ledger, int64_t serial)
{
    for (int layouts = 0; layouts < 2; layouts++) {
        char name[BBV_NAME_BYTES];
        bbv_log_name(ledger, serial, layouts, name);
        unlinkat(ledger->staging->fd, name, 0);
    }
}

bool bbv_ledger_named(const struct bbv_ledger *ledger)
{
    struct stat mine;
    struct stat named;
    return !fstat(ledger->fd, &mine) &&
           !fstatat(ledger->staging->fd, ledger->name, &named, AT_SYMLINK_NOFOLLOW) &&
           mine.st_ino == named.st_ino;
}

void bbv_ledger_remove(struct bbv_ledger *ledger)
{
    if (ledger->live->retired || !bbv_ledger_named(ledger))
        return;
    bbv_ledger_cut(ledger);
    bbv_ledger_mark_landed(ledger);
    for (int64_t i = 0; i < ledger->file->slot_count; i++) {
        ledger->file->slots[i].closed = true;
        bbv_ledger_release(ledger, i);
    }
    ledger->live->retired = !unlinkat(ledger->staging->fd, ledger->name, 0);
}

struct bbv_pending bbv_ledger_pending(struct bbv_ledger *ledger, struct bbv_span span)
{
    const struct bbv_live *live = ledger->live;
    if (!bbv_ledger_any_pending(ledger))
        return (struct bbv_pending){0};
    bbv_ledger_enter(ledger);
    struct bbv_pending pending = {
        .end = bbv_max(bbv_ranges_end(&live->fresh), bbv_ranges_end(&live->older)),
        .end_elsewhere = bbv_ranges_end(&live->elsewhere),
        .real_size = live->real_size,
        .touches = bbv_ranges_meet(&live->fresh, span) || bbv_ranges_meet(&live->older, span),
        .touches_elsewhere = bbv_ranges_meet(&live->elsewhere, span)};
    /* Nodes that interleave overflow their sets, and the gaps that matter are between calls. */
    if (live->linked && !bbv_ranges_meet(&live->calls, span))
        pending.touches = pending.touches_elsewhere = false;
    bbv_ledger_leave(ledger);
    return pending;
}

void bbv_ledger_cut(struct bbv_ledger *ledger)
{
    struct bbv_live *live = ledger->live;
    bbv_ledger_enter(ledger);
    for (int64_t i = 0; i < ledger->file->slot_count; i++)
        ledger->file->slots[i].cut = ledger->file->slots[i].tail;
    for (int64_t i = 0; i < live->fresh.count; i++)
        bbv_ranges_add(&live->older, live->fresh.spans[i]);
    atomic_thread_fence(memory_order_release);
    live->fresh.count = live->fresh_since = live->fresh_bytes = 0;
    live->resumable = false;
    bbv_ledger_leave(ledger);
}

int bbv_ledger_mark_landed(struct bbv_ledger *ledger)
{
    struct bbv_ledger_file *file = ledger->file;
    struct bbv_live *live = ledger->live;
    bbv_ledger_enter(ledger);
    /* All heads move in one store: a log left behind would bring its older bytes back. */
    for (int64_t i = 0; i < file->slot_count; i++)
        file->slots[i].head[~file->generation & 1] = file->slots[i].cut;
    atomic_thread_fence(memory_order_seq_cst);
    file->generation ^= 1;
    atomic_thread_fence(memory_order_seq_cst);
    live->older.count = live->real_size = 0;
    live->resumable = false;
    file->since = live->fresh_since;
    file->bytes = live->fresh_bytes;
    file->error = file->frontier = 0;
    file->rebooted = false;
    bool durable = file->durable;
    bbv_ledger_leave(ledger);
    /* The device has the old heads, and must not keep them once their records are gone. */
    return durable && fdatasync(ledger->fd) ? bbv_errno() : 0;
}

void bbv_ledger_mark_frontier(struct bbv_ledger *ledger, int64_t frontier)
{
    struct bbv_ledger_file *file = ledger->file;
    bbv_ledger_enter(ledger);
    file->frontier = 0;
    atomic_thread_fence(memory_order_seq_cst);
    for (int64_t i = 0; i < file->slot_count; i++)
        file->slots[i].partial = file->slots[i].cut;
    atomic_thread_fence(memory_order_seq_cst);
    file->frontier = frontier;
    ledger->live->resumable = true;
    bbv_ledger_leave(ledger);
}

void bbv_ledger_fail(struct bbv_ledger *ledger, int error, const char *problem)
{
    bbv_ledger_enter(ledger);
    ledger->file->error = -error;
    snprintf(ledger->file->problem, sizeof ledger->file->problem, "%s",
             problem && *problem ? problem : strerror(-error));
    bbv_ledger_leave(ledger);
}

int bbv_ledger_claim_slot(struct bbv_ledger *ledger)
{
    struct bbv_ledger_file *file = ledger->file;
    bbv_ledger_enter(ledger);
    int index = 0;
    while (index < file->slot_count && file->slots[index].serial)
        index++;
    struct bbv_slot slot = {.serial = ++file->last_serial};
    int error = index == BBV_MAX_SLOTS
                    ? -EMFILE
                    : bbv_write_fully(ledger->fd, &slot, sizeof slot,
                                      HEADER_BYTES + index * (int64_t)sizeof slot);
    if (!error && index == file->slot_count)
        file->slot_count++;
    bbv_ledger_leave(ledger);
    return error ? error : index;
}

void bbv_ledger_release(struct bbv_ledger *ledger, int64_t index)
{
    struct bbv_slot *slot = &ledger->file->slots[index];
    bbv_ledger_enter(ledger);
    int64_t serial = slot->serial;
    int64_t head = bbv_slot_head(ledger->file, slot);
    bool finished = slot->closed && head == slot->tail;
    struct bbv_span freed = {slot->released,
                             finished ? slot->reserved : bbv_round_down(head, BBV_PAGE)};
    slot->released = bbv_max(freed.lo, freed.hi);
    bbv_ledger_leave(ledger);
    if (!serial)
        return;
    bbv_staging_credit(ledger->staging, bbv_max(freed.hi - freed.lo, 0));

    if (finished) {
        /* The slot goes last, so that a death in between leaves no file that nothing names. */
        delete_log(ledger, serial);
        bbv_ledger_enter(ledger);
        if (slot->serial == serial)
            slot->serial = 0;
        bbv_ledger_leave(ledger);
    } else if (!bbv_span_empty(freed)) {
        char name[BBV_NAME_BYTES];
        bbv_log_name(ledger, serial, false, name);
        int fd = bbv_staging_file(ledger->staging, name, O_WRONLY);
        if (fd >= 0) {
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, freed.lo,
                      freed.hi - freed.lo);
            close(fd);
        }
    }
}

static int sync_file(int fd)
{
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    int error = fsync(fd) ? bbv_errno() : 0;
    close(fd);
    return error;
}

int bbv_ledger_sync(struct bbv_ledger *ledger)
{
    struct bbv_ledger_file *file = ledger->file;
    int error = 0;
    file->durable = true;
    for (int64_t i = 0; !error && i < file->slot_count; i++) {
        bbv_ledger_enter(ledger);
        struct bbv_slot slot = file->slots[i];
        bool pending = slot.serial && bbv_slot_head(file, &slot) < slot.tail;
        bbv_ledger_leave(ledger);
        for (int layouts = 0; pending && slot.synced < slot.tail && layouts < 2; layouts++) {
            char name[BBV_NAME_BYTES];
            bbv_log_name(ledger, slot.serial, layouts, name);
            error = bbv_first_error(error,
                                    sync_file(bbv_staging_file(ledger->staging, name, O_RDONLY)));
        }
        bbv_ledger_enter(ledger);
        if (!error && file->slots[i].serial == slot.serial)
            file->slots[i].synced = bbv_max(file->slots[i].synced, slot.tail);
        bbv_ledger_leave(ledger);
    }
    if (error || fdatasync(ledger->fd))
        return error ? error : bbv_errno();
    int directory = openat(ledger->staging->fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return sync_file(directory < 0 ? bbv_errno() : directory);
}
