/* Opening, migrating and removing a ledger. */
#include "base/memory.h"
#include "base/system.h"
#include "store/inside.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define HEADER_BYTES ((int64_t)offsetof(struct bbv_ledger_file, slots))

struct bbv_name bbv_ledger_name(struct bbv_identity identity)
{
    struct bbv_name name;
    snprintf(name.text, sizeof name.text, "%" PRIx64 "-%" PRIx64 BBV_LEDGER_SUFFIX, identity.device,
             identity.inode);
    return name;
}

const char *bbv_ledger_problem(int error)
{
    return error == -EPROTONOSUPPORT
               ? "its format version is unknown to this libbbview, or an older version is using it"
           : error == -EBADMSG ? "it is damaged"
                               : bbv_staging_problem(error);
}

uint64_t bbv_boot_id(void)
{
    static _Atomic uint64_t known;
    char text[64];
    if (!known && *bbv_read_text("/proc/sys/kernel/random/boot_id", text, sizeof text))
        known = XXH3_64bits(text, strlen(text)) | 1;
    return known;
}

static void start_live_part(struct bbv_ledger *ledger, uint64_t boot)
{
    memset(ledger->file->live, 0, sizeof ledger->file->live);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&ledger->live->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    bbv_rebuild_summary(ledger);
    atomic_thread_fence(memory_order_release);
    ledger->file->boot = boot;
}

/* Version 1 differs in its live part, and began its problem where the stamp now ends. */
static void migrate(struct bbv_ledger *ledger)
{
    struct bbv_ledger_file *file = ledger->file;
    file->stamp.node = file->stamp.nodes = 0;
    snprintf(file->problem, sizeof file->problem, "%s", "it could not land earlier");
    start_live_part(ledger, file->boot);
    atomic_thread_fence(memory_order_release);
    file->version = BBV_FORMAT_VERSION;
}

static bool header_valid(const struct bbv_ledger_file *file)
{
    const struct bbv_stamp *stamp = &file->stamp;
    if (file->slot_count < 0 || file->slot_count > BBV_MAX_SLOTS || file->frontier < 0 ||
        stamp->mark < BBV_MARK_NONE || stamp->mark > BBV_MARK_FAILED || stamp->lease < 0 ||
        stamp->lease > 2 * BBV_LIMIT || stamp->skew < -BBV_LIMIT || stamp->skew > BBV_LIMIT ||
        !memchr(file->path, 0, sizeof file->path))
        return false;
    if (file->version == BBV_FORMAT_VERSION && (stamp->node < 0 || stamp->nodes > BBV_MAX_NODES ||
                                                stamp->node >= bbv_max(stamp->nodes, 1) ||
                                                !memchr(file->problem, 0, sizeof file->problem)))
        return false;
    for (int64_t i = 0; i < file->slot_count; i++) {
        const struct bbv_slot *slot = &file->slots[i];
        if (slot->head[0] < 0 || slot->head[1] < 0 || slot->tail < 0 || slot->tail > BBV_LIMIT ||
            slot->released < 0 || slot->reserved < 0)
            return false;
    }
    return true;
}

static int unlink_ledger(struct bbv_ledger *ledger)
{
    return unlinkat(bbv_staging_fd(ledger->staging), ledger->name.text, 0) ? bbv_errno() : 0;
}

/* Blocks are claimed by writing, since a fault in a hole of a full disk is a SIGBUS. */
static int lay_out(struct bbv_ledger *ledger)
{
    static const char ZEROS[HEADER_BYTES];
    int error = bbv_write_fully(ledger->kept.fd, ZEROS, HEADER_BYTES, 0);
    if (!error && ftruncate(ledger->kept.fd, sizeof *ledger->file))
        error = bbv_errno();
    if (error)
        unlink_ledger(ledger);
    return error;
}

static int map(struct bbv_ledger *ledger)
{
    if (ledger->file)
        return 0;
    void *memory =
        mmap(NULL, sizeof *ledger->file, PROT_READ | PROT_WRITE, MAP_SHARED, ledger->kept.fd, 0);
    if (memory == MAP_FAILED)
        return bbv_errno();
    madvise(memory, sizeof *ledger->file, MADV_RANDOM);
    ledger->file = memory;
    ledger->live = (struct bbv_live *)ledger->file->live;
    return 0;
}

/* -EAGAIN if the ledger is unfinished, old or from another boot, which only the gate's holder
 * mends. */
static int load(struct bbv_ledger *ledger, bool gate, const struct bbv_identity *create)
{
    int fd = ledger->kept.fd;
    int64_t start[2] = {0};
    struct stat status;
    if (pread(fd, start, sizeof start, 0) < 0 || fstat(fd, &status))
        return bbv_errno();
    uint64_t boot = bbv_boot_id();
    if (!boot || !status.st_nlink)
        return boot ? -ESTALE : -ENOSYS;
    bool blank = !start[0];
    if (blank && !gate)
        return -EAGAIN;
    if (blank && !create) {
        unlink_ledger(ledger);
        return -ENOENT;
    }
    int error = 0;
    if (blank)
        error = lay_out(ledger);
    else if ((uint64_t)start[0] == BBV_MAGIC && (start[1] < 1 || start[1] > BBV_FORMAT_VERSION))
        error = -EPROTONOSUPPORT;
    else if ((uint64_t)start[0] != BBV_MAGIC || status.st_size < HEADER_BYTES)
        error = -EBADMSG;
    else if (status.st_size < (off_t)sizeof *ledger->file && ftruncate(fd, sizeof *ledger->file))
        error = bbv_errno();
    if (error || (error = map(ledger)))
        return error;

    struct bbv_ledger_file *file = ledger->file;
    if (blank) {
        file->version = BBV_FORMAT_VERSION;
        file->nonce = bbv_random();
        file->inode = (int64_t)create->inode;
        start_live_part(ledger, boot);
        file->magic = BBV_MAGIC;
    }
    if (!header_valid(file))
        return -EBADMSG;
    bool old = file->version != BBV_FORMAT_VERSION;
    if (old &&
        (bbv_ledger_has_other(ledger, BBV_HOLDER) || bbv_ledger_has_other(ledger, BBV_AGENT)))
        return -EPROTONOSUPPORT;
    if ((old || file->boot != boot) && !gate)
        return -EAGAIN;
    if (old)
        migrate(ledger);
    if (file->boot != boot) {
        file->rebooted = true;
        start_live_part(ledger, boot);
    }
    return 0;
}

static int begin(struct bbv_ledger **ledger, struct bbv_staging *staging, const char *name, int fd,
                 bool stays)
{
    struct bbv_ledger *made = *ledger = fd < 0 ? NULL : bbv_pages(sizeof *made);
    if (!made) {
        if (fd >= 0)
            close(fd);
        return fd < 0 ? fd : -ENOMEM;
    }
    made->staging = staging;
    for (int i = 0; i < BBV_LOCK_COUNT; i++)
        pthread_mutex_init(&made->threads[i], NULL);
    snprintf(made->name.text, sizeof made->name.text, "%s", name);
    return (stays ? bbv_keep : bbv_keep_in_place)(&made->kept, fd);
}

static int conclude(struct bbv_ledger **ledger, int error)
{
    if (error) {
        bbv_ledger_close(*ledger);
        *ledger = NULL;
    }
    return error;
}

static int open_once(struct bbv_ledger **ledger, struct bbv_staging *staging, const char *name,
                     const struct bbv_identity *create)
{
    int error = begin(ledger, staging, name,
                      bbv_staging_file(staging, name, O_RDWR | (create ? O_CREAT : 0)), create);
    error = error ? error : load(*ledger, false, create);
    if (error == -EAGAIN && !(error = bbv_ledger_lock(*ledger, BBV_LOCK_GATE, F_WRLCK, true))) {
        error = load(*ledger, true, create);
        bbv_ledger_unlock(*ledger, BBV_LOCK_GATE);
    }
    return conclude(ledger, error);
}

int bbv_ledger_open(struct bbv_ledger **ledger, struct bbv_staging *staging, const char *name,
                    const struct bbv_identity *create)
{
    int error;
    while ((error = open_once(ledger, staging, name, create)) == -ESTALE)
        continue;
    return error;
}

int bbv_ledger_adopt(struct bbv_ledger **ledger, struct bbv_staging *staging, const char *name,
                     int fd)
{
    int error = begin(ledger, staging, name, bbv_reopen(fd, O_RDWR), false);
    return conclude(ledger, error ? error : map(*ledger));
}

int bbv_ledger_lend(struct bbv_ledger *ledger)
{
    return bbv_reopen(bbv_ledger_fd(ledger), O_PATH);
}

void bbv_ledger_close(struct bbv_ledger *ledger)
{
    if (!ledger)
        return;
    /* A forked child may share the description, so closing would not unlock. */
    bbv_lock(bbv_kept_fd(&ledger->kept), F_UNLCK, BBV_EVERYTHING, false);
    if (ledger->file)
        munmap(ledger->file, sizeof *ledger->file);
    bbv_kept_close(&ledger->kept);
    bbv_pages_free(ledger, sizeof *ledger);
}

struct bbv_facts bbv_ledger_facts(const struct bbv_ledger *ledger)
{
    const struct bbv_ledger_file *file = ledger->file;
    return (struct bbv_facts){.staging = ledger->staging,
                              .name = ledger->name.text,
                              .path = file->path,
                              .nonce = file->nonce,
                              .inode = file->inode,
                              .since = file->since,
                              .bytes = file->bytes,
                              .error = -(int)(file->error & 0xfff),
                              .problem = file->problem,
                              .durable = file->durable,
                              .superseded = file->superseded,
                              .retired = ledger->live->retired,
                              .used = file->last_serial,
                              .holders = ledger->live->holders};
}

struct bbv_signals *bbv_ledger_signals(const struct bbv_ledger *ledger)
{
    return &ledger->live->signals;
}

void bbv_ledger_fail(struct bbv_ledger *ledger, int error, const char *problem)
{
    BBV_REQUIRE(error < 0);
    problem = problem && *problem ? problem : strerror(-error);
    bbv_ledger_enter(ledger);
    snprintf(ledger->file->problem, sizeof ledger->file->problem, "%s", problem);
    ledger->file->error = -error;
    bbv_ledger_leave(ledger);
}

void bbv_ledger_supersede(struct bbv_ledger *ledger)
{
    ledger->file->superseded = true;
}

bool bbv_ledger_named(struct bbv_ledger *ledger)
{
    struct stat named;
    return !fstatat(bbv_staging_fd(ledger->staging), ledger->name.text, &named,
                    AT_SYMLINK_NOFOLLOW) &&
           named.st_ino == ledger->kept.identity.inode;
}

bool bbv_ledger_seal(struct bbv_ledger *ledger)
{
    bbv_ledger_enter(ledger);
    bool sealed = ledger->live->retired = !bbv_any_slot_pending(ledger->file);
    bbv_ledger_leave(ledger);
    return sealed;
}

int bbv_ledger_remove(struct bbv_ledger *ledger)
{
    BBV_REQUIRE(ledger->live->retired);
    for (int64_t i = 0; i < ledger->file->slot_count; i++) {
        ledger->file->slots[i].closed = true;
        bbv_release_slot(ledger, i);
    }
    return bbv_ledger_named(ledger) ? unlink_ledger(ledger) : 0;
}

int bbv_ledger_set_aside(struct bbv_ledger *ledger)
{
    struct bbv_name aside;
    snprintf(aside.text, sizeof aside.text, "aside-%" PRIx64 BBV_LEDGER_SUFFIX,
             (uint64_t)bbv_random());
    int directory = bbv_staging_fd(ledger->staging);
    return renameat(directory, ledger->name.text, directory, aside.text) ? bbv_errno() : 0;
}
