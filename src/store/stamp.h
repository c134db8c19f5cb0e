/* The ledger's stamp, and its count of changes to the destination. For recovery/, which changes the
 * stamp only under the marker's lock. */
#ifndef BBV_STAMP_H
#define BBV_STAMP_H

#include "store/ledger.h"

struct bbv_stamp bbv_ledger_stamp(struct bbv_ledger *ledger);
enum bbv_mark bbv_ledger_mark(const struct bbv_ledger *ledger);
void bbv_ledger_set_path(struct bbv_ledger *ledger, const char *path);

struct bbv_changes {
    int64_t under_way, begun, last_ended_at;
    int64_t left_at; /* the modification time after the last one, if known */
};

struct bbv_changes bbv_ledger_changes(struct bbv_ledger *ledger);
void bbv_ledger_count_change(struct bbv_ledger *ledger, bool begins);
/* Does nothing if a change has begun since `seen` was read. */
void bbv_ledger_note_left_at(struct bbv_ledger *ledger, int64_t mtime,
                             const struct bbv_changes *seen);

/* Stores a stamp. It fails if a change has begun since `seen` was read, unless that is NULL, and if
 * it would take the mark below BBV_MARK_OPEN while this node has data pending. */
bool bbv_ledger_set_stamp(struct bbv_ledger *ledger, const struct bbv_stamp *stamp,
                          const struct bbv_changes *seen);

#endif
