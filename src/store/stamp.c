#include "store/inside.h"

#include <stdio.h>

struct bbv_stamp bbv_ledger_stamp(struct bbv_ledger *ledger)
{
    bbv_ledger_enter(ledger);
    struct bbv_stamp stamp = ledger->file->stamp;
    bbv_ledger_leave(ledger);
    return stamp;
}

enum bbv_mark bbv_ledger_mark(const struct bbv_ledger *ledger)
{
    return (enum bbv_mark)__atomic_load_n(&ledger->file->stamp.mark, __ATOMIC_SEQ_CST);
}

void bbv_ledger_set_path(struct bbv_ledger *ledger, const char *path)
{
    bbv_ledger_enter(ledger);
    snprintf(ledger->file->path, sizeof ledger->file->path, "%s", path);
    bbv_ledger_leave(ledger);
}

struct bbv_changes bbv_ledger_changes(struct bbv_ledger *ledger)
{
    bbv_ledger_enter(ledger);
    struct bbv_changes changes = ledger->live->changes;
    bbv_ledger_leave(ledger);
    return changes;
}

void bbv_ledger_count_change(struct bbv_ledger *ledger, bool begins)
{
    struct bbv_changes *changes = &ledger->live->changes;
    int64_t now = begins ? 0 : bbv_now();
    bbv_ledger_enter(ledger);
    changes->under_way = bbv_max(changes->under_way + (begins ? 1 : -1), 0);
    changes->begun += begins;
    changes->left_at = 0;
    changes->last_ended_at = bbv_max(changes->last_ended_at, now);
    bbv_ledger_leave(ledger);
}

void bbv_ledger_note_left_at(struct bbv_ledger *ledger, int64_t mtime,
                             const struct bbv_changes *seen)
{
    bbv_ledger_enter(ledger);
    if (seen->begun == ledger->live->changes.begun)
        ledger->live->changes.left_at = mtime;
    bbv_ledger_leave(ledger);
}

bool bbv_ledger_set_stamp(struct bbv_ledger *ledger, const struct bbv_stamp *stamp,
                          const struct bbv_changes *seen)
{
    struct bbv_stamp *stored = &ledger->file->stamp;
    bbv_ledger_enter(ledger);
    bool good = (!seen || seen->begun == ledger->live->changes.begun) &&
                (stamp->mark >= BBV_MARK_OPEN || stored->mark < BBV_MARK_OPEN ||
                 !bbv_any_slot_pending(ledger->file));
    if (good) {
        if (stamp->mtime != stored->mtime)
            ledger->live->changes.left_at = 0;
        /* After a death in between, the old lease must still cover what the new time does not. */
        struct bbv_stamp careful = *stamp;
        careful.mark = stored->mark;
        careful.lease = bbv_max(stored->lease, stamp->lease);
        *stored = careful;
        atomic_thread_fence(memory_order_seq_cst);
        stored->lease = stamp->lease;
        stored->mark = stamp->mark;
    }
    bbv_ledger_leave(ledger);
    return good;
}
