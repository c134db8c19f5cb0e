/* The inside of a ledger. Only store/ and its tests include this. */
#ifndef BBV_INSIDE_H
#define BBV_INSIDE_H

#include "base/ranges.h"
#include "store/preimage.h"
#include "store/sharing.h"
#include "store/stamp.h"

#include <pthread.h>

#define BBV_DESCRIPTOR_OWNERS 64

/* What only running processes need. A new boot starts it afresh, and so does a migration. A change
 * to it needs a new format version, since processes of two versions may meet. */
struct bbv_live {
    pthread_mutex_t mutex; /* robust; guards this, the stamp and the slots */
    /* Every append changes these, so they share the mutex's cache line. */
    _Atomic int64_t order;
    int64_t fresh_since, fresh_bytes;

    struct bbv_ranges fresh, older; /* pending here, from after and before the cut */
    struct bbv_ranges held, homed;
    int64_t known_size, held_calls;
    bool resumable; /* the cut and the partial offsets are the same */
    bool retired;
    int32_t agent;
    _Atomic int64_t holders; /* handles, counted for each rank */

    struct bbv_sharing sharing;
    struct bbv_group group;
    struct {
        int32_t process, count;
    } owners[BBV_DESCRIPTOR_OWNERS];
    struct bbv_changes changes;
    struct bbv_preimage preimage;
    struct bbv_signals signals;
};

static_assert(sizeof(struct bbv_live) <= BBV_LIVE_BYTES, "the live part fits its room");

/* These lie behind the mapped part of the ledger's file. */
#define BBV_ADDRESSES_AT ((int64_t)sizeof(struct bbv_ledger_file))
#define BBV_SAMPLES_AT (BBV_ADDRESSES_AT + BBV_MAX_NODES * (int64_t)sizeof(union bbv_address))

struct bbv_ledger {
    struct bbv_staging *staging;
    struct bbv_kept kept;
    struct bbv_ledger_file *file;
    struct bbv_live *live;
    pthread_mutex_t threads[BBV_LOCK_COUNT]; /* a file lock does not keep threads apart */
    struct bbv_name name;
};

int bbv_ledger_fd(struct bbv_ledger *ledger);

/* The mutex. Nothing slow happens under it. */
void bbv_ledger_enter(struct bbv_ledger *ledger);
void bbv_ledger_leave(struct bbv_ledger *ledger);

static inline int64_t bbv_slot_head(const struct bbv_ledger_file *file, const struct bbv_slot *slot)
{
    return slot->head[file->generation & 1];
}

/* These two need the mutex, or that nobody else can have the ledger open. */
bool bbv_any_slot_pending(const struct bbv_ledger_file *file);
void bbv_rebuild_summary(struct bbv_ledger *ledger);

/* Finds a slot for a new log; returns its index. */
int bbv_claim_slot(struct bbv_ledger *ledger, bool held);
/* Also deletes a closed log that has no records left. */
void bbv_release_slot(struct bbv_ledger *ledger, int64_t index);

struct bbv_name bbv_log_name(const struct bbv_ledger *ledger, int64_t serial, bool layouts);
/* Opens one of a log's files to read. If its name is gone, its writer or the agent may still have
 * it open. */
int bbv_log_open(struct bbv_ledger *ledger, int64_t serial, int64_t writer, bool layouts);

#endif
