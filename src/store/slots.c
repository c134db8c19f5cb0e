/* The logs' files as the ledger sees them: finding, syncing and deleting them. */
#include "base/system.h"
#include "store/inside.h"
#include "store/pending.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct bbv_name bbv_log_name(const struct bbv_ledger *ledger, int64_t serial, bool layouts)
{
    struct bbv_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64 "-%" PRId64 ".%s",
             (uint64_t)ledger->file->nonce, serial, layouts ? "layouts" : "log");
    return name;
}

struct search {
    char directory[32], ending[sizeof(struct bbv_name) + 16];
    int found;
};

static int try_descriptor(void *context, const char *number)
{
    struct search *search = context;
    char path[64];
    char target[PATH_MAX] = "";
    snprintf(path, sizeof path, "%s/%s", search->directory, number);
    if (search->found < 0 && readlink(path, target, sizeof target - 1) > 0 &&
        strstr(target, search->ending))
        search->found = open(path, O_RDONLY | O_CLOEXEC);
    return 0;
}

int bbv_log_open(struct bbv_ledger *ledger, int64_t serial, int64_t writer, bool layouts)
{
    struct bbv_name name = bbv_log_name(ledger, serial, layouts);
    int fd = bbv_staging_file(ledger->staging, name.text, O_RDONLY);
    if (fd != -ENOENT)
        return fd;
    struct search search = {.found = -1};
    snprintf(search.ending, sizeof search.ending, "/%s (deleted)", name.text);
    const int64_t keepers[] = {writer, ledger->live->agent};
    for (size_t i = 0; search.found < 0 && i < BBV_COUNT(keepers); i++) {
        snprintf(search.directory, sizeof search.directory, "/proc/%d/fd", (int)keepers[i]);
        bbv_each_name(AT_FDCWD, search.directory, try_descriptor, &search);
    }
    return search.found < 0 ? -ENOENT : search.found;
}

int bbv_claim_slot(struct bbv_ledger *ledger, bool held)
{
    struct bbv_ledger_file *file = ledger->file;
    int fd = bbv_ledger_fd(ledger);
    if (fd < 0)
        return fd;
    struct bbv_slot slot = {.held = held, .writer = getpid()};
    bbv_ledger_enter(ledger);
    int index = 0;
    while (index < file->slot_count && file->slots[index].serial)
        index++;
    /* It is written, since a fault in a hole of a full disk is a SIGBUS, and named when whole. */
    int error =
        ledger->live->retired ? -ESTALE
        : index == BBV_MAX_SLOTS
            ? -EMFILE
            : bbv_write_fully(fd, &slot, sizeof slot, (char *)&file->slots[index] - (char *)file);
    if (!error) {
        file->slots[index].serial = ++file->last_serial;
        file->slot_count += index == file->slot_count;
    }
    bbv_ledger_leave(ledger);
    return error ? error : index;
}

void bbv_release_slot(struct bbv_ledger *ledger, int64_t index)
{
    struct bbv_slot *slot = &ledger->file->slots[index];
    bbv_ledger_enter(ledger);
    int64_t serial = slot->serial;
    int64_t head = bbv_slot_head(ledger->file, slot);
    bool finished = slot->closed && head >= slot->tail;
    struct bbv_span freed = {slot->released,
                             finished ? slot->reserved : bbv_round_down(head, BBV_PAGE)};
    slot->released = bbv_max(freed.lo, freed.hi);
    bbv_ledger_leave(ledger);
    if (!serial)
        return;
    bbv_staging_credit(ledger->staging, bbv_max(freed.hi - freed.lo, 0));

    if (finished) {
        /* The slot goes last, so that a death in between leaves no file that nothing names. */
        for (int layouts = 0; layouts < 2; layouts++)
            unlinkat(bbv_staging_fd(ledger->staging), bbv_log_name(ledger, serial, layouts).text,
                     0);
        bbv_ledger_enter(ledger);
        if (slot->serial == serial)
            slot->serial = 0;
        bbv_ledger_leave(ledger);
    } else if (!bbv_span_empty(freed)) {
        int fd =
            bbv_staging_file(ledger->staging, bbv_log_name(ledger, serial, false).text, O_WRONLY);
        if (fd >= 0) {
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, freed.lo,
                      freed.hi - freed.lo);
            close(fd);
        }
    }
}

void bbv_ledger_release(struct bbv_ledger *ledger, int64_t first, int64_t step)
{
    for (int64_t i = first; i < ledger->file->slot_count; i += step)
        bbv_release_slot(ledger, i);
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
        for (int layouts = 0; !error && pending && slot.synced < slot.tail && layouts < 2;
             layouts++)
            error = sync_file(bbv_staging_file(
                ledger->staging, bbv_log_name(ledger, slot.serial, layouts).text, O_RDONLY));
        bbv_ledger_enter(ledger);
        if (!error && file->slots[i].serial == slot.serial)
            file->slots[i].synced = bbv_max(file->slots[i].synced, slot.tail);
        bbv_ledger_leave(ledger);
    }
    if (error || fdatasync(bbv_ledger_fd(ledger)))
        return error ? error : bbv_errno();
    error = sync_file(bbv_reopen(bbv_staging_fd(ledger->staging), O_RDONLY | O_DIRECTORY));
    /* The directory itself may be as new as the logs. */
    int parent = openat(bbv_staging_fd(ledger->staging), "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return bbv_first_error(error, parent < 0 ? 0 : sync_file(parent));
}
