#include "store/pending.h"

#include "store/inside.h"

#include <unistd.h>

bool bbv_ledger_holds_data(struct bbv_ledger *ledger)
{
    bbv_ledger_enter(ledger);
    bool pending = bbv_any_slot_pending(ledger->file);
    bbv_ledger_leave(ledger);
    return pending;
}

bool bbv_ledger_holds_crumbs(struct bbv_ledger *ledger)
{
    const struct bbv_ledger_file *file = ledger->file;
    bool any = false;
    bbv_ledger_enter(ledger);
    for (const struct bbv_slot *slot = file->slots; slot < file->slots + file->slot_count; slot++)
        any |= slot->serial && slot->held && bbv_slot_head(file, slot) < slot->tail;
    bbv_ledger_leave(ledger);
    return any && ledger->live->signals.crumbs;
}

bool bbv_ledger_has_log(const struct bbv_ledger *ledger, int64_t serial)
{
    for (int64_t i = 0; i < ledger->file->slot_count; i++)
        if (ledger->file->slots[i].serial == serial)
            return true;
    return false;
}

/* Ranges pass from fresh to older, and from held to homed, so they are read in that order. */
bool bbv_ledger_any_pending(const struct bbv_ledger *ledger)
{
    const struct bbv_live *live = ledger->live;
    return __atomic_load_n(&live->fresh.count, __ATOMIC_SEQ_CST) ||
           __atomic_load_n(&live->older.count, __ATOMIC_SEQ_CST) ||
           __atomic_load_n(&live->held.count, __ATOMIC_SEQ_CST) ||
           __atomic_load_n(&live->homed.count, __ATOMIC_SEQ_CST);
}

struct bbv_pending bbv_ledger_pending(struct bbv_ledger *ledger, struct bbv_span span)
{
    const struct bbv_live *live = ledger->live;
    if (!bbv_ledger_any_pending(ledger))
        return (struct bbv_pending){0};
    bbv_ledger_enter(ledger);
    struct bbv_pending pending = {
        .end = bbv_max(bbv_ranges_end(&live->fresh), bbv_ranges_end(&live->older)),
        .held_end = bbv_ranges_end(&live->held),
        .homed = {live->homed.count ? live->homed.spans[0].lo : 0, bbv_ranges_end(&live->homed)},
        .touches = bbv_ranges_meet(&live->fresh, span) || bbv_ranges_meet(&live->older, span),
        .touches_held = bbv_ranges_meet(&live->held, span),
        .touches_homed = bbv_ranges_meet(&live->homed, span)};
    bbv_ledger_leave(ledger);
    return pending;
}

int64_t bbv_ledger_known_size(const struct bbv_ledger *ledger)
{
    return ledger->live->known_size;
}

void bbv_ledger_know_size(struct bbv_ledger *ledger, int64_t size)
{
    bbv_ledger_enter(ledger);
    ledger->live->known_size = bbv_ledger_any_pending(ledger) ? size : 0;
    bbv_ledger_leave(ledger);
}

bool bbv_ledger_cut(struct bbv_ledger *ledger, enum bbv_cut kind)
{
    struct bbv_ledger_file *file = ledger->file;
    struct bbv_live *live = ledger->live;
    bool any = false;
    bbv_ledger_enter(ledger);
    for (int64_t i = 0; i < file->slot_count; i++) {
        struct bbv_slot *slot = &file->slots[i];
        int64_t cut = kind == BBV_CUT_ALL || slot->held ? slot->tail : bbv_slot_head(file, slot);
        if (cut != slot->cut)
            live->preimage.known = false;
        slot->cut = cut;
        any |= slot->serial && slot->cut > bbv_slot_head(file, slot);
    }
    if (kind == BBV_CUT_ALL) {
        bbv_ranges_add_all(&live->older, &live->fresh);
        atomic_thread_fence(memory_order_release);
        live->fresh.count = live->fresh_since = live->fresh_bytes = 0;
    }
    live->resumable = false;
    bbv_ledger_leave(ledger);
    return any;
}

int bbv_ledger_finish_cut(struct bbv_ledger *ledger, enum bbv_cut kind, int64_t bytes)
{
    struct bbv_ledger_file *file = ledger->file;
    struct bbv_live *live = ledger->live;
    live->preimage.known = false;
    bbv_ledger_enter(ledger);
    /* All heads move in one store: a log left behind would bring its older bytes back. */
    for (int64_t i = 0; i < file->slot_count; i++) {
        struct bbv_slot *slot = &file->slots[i];
        BBV_REQUIRE(slot->cut <= slot->tail);
        slot->head[~file->generation & 1] = slot->cut;
    }
    atomic_thread_fence(memory_order_seq_cst);
    file->generation ^= 1;
    atomic_thread_fence(memory_order_seq_cst);
    bool pending = bbv_any_slot_pending(file);
    if (!pending)
        live->fresh.count = live->fresh_since = live->fresh_bytes = 0;
    if (kind == BBV_CUT_ALL || !pending) {
        live->older.count = live->known_size = 0;
        file->since = live->fresh_since;
        file->bytes = live->fresh_bytes;
        file->error = file->frontier = file->rebooted = 0;
    } else {
        file->bytes = bbv_max(file->bytes - bytes, 1);
    }
    live->resumable = false;
    BBV_REQUIRE(!pending || live->fresh.count || live->older.count);
    bool durable = file->durable;
    bbv_ledger_leave(ledger);
    /* The device has the old heads, and must not keep them once their records are gone. */
    return durable && fdatasync(bbv_ledger_fd(ledger)) ? bbv_errno() : 0;
}

void bbv_ledger_set_frontier(struct bbv_ledger *ledger, int64_t frontier)
{
    struct bbv_ledger_file *file = ledger->file;
    bbv_ledger_enter(ledger);
    file->frontier = 0;
    atomic_thread_fence(memory_order_seq_cst);
    for (int64_t i = 0; i < file->slot_count; i++)
        file->slots[i].partial = file->slots[i].cut;
    atomic_thread_fence(memory_order_seq_cst);
    file->frontier = frontier;
    ledger->live->resumable = frontier;
    bbv_ledger_leave(ledger);
}

bool bbv_ledger_resumable(const struct bbv_ledger *ledger)
{
    return ledger->live->resumable;
}

int64_t bbv_ledger_slots(const struct bbv_ledger *ledger)
{
    return ledger->file->slot_count;
}

int64_t bbv_ledger_stretches(struct bbv_ledger *ledger, struct bbv_stretch *stretches, int64_t most)
{
    const struct bbv_ledger_file *file = ledger->file;
    int64_t count = 0;
    bbv_ledger_enter(ledger);
    for (int64_t i = 0; i < file->slot_count && count < most; i++) {
        const struct bbv_slot *slot = &file->slots[i];
        if (slot->serial && bbv_slot_head(file, slot) < slot->cut)
            stretches[count++] =
                (struct bbv_stretch){.serial = slot->serial,
                                     .writer = slot->writer,
                                     .records = {bbv_slot_head(file, slot), slot->cut},
                                     .partial = slot->partial,
                                     .frontier = file->rebooted ? 0 : file->frontier,
                                     .torn_from = file->rebooted ? slot->synced : BBV_LIMIT};
    }
    bbv_ledger_leave(ledger);
    return count;
}
