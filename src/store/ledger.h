/* A node's ledger for one destination: it orders the records of the node's logs and knows what is
 * pending here. peers.h adds what is pending on other nodes. */
#ifndef BBV_LEDGER_H
#define BBV_LEDGER_H

#include "store/format.h"
#include "store/staging.h"

#define BBV_LEDGER_SUFFIX ".ledger"

/* File locks on the ledger. Take them in this order, and the mutex last. */
enum bbv_ledger_lock {
    BBV_LOCK_GATE,   /* to create, join or remove the ledger */
    BBV_LOCK_RECALL, /* so that a node recalls once */
    BBV_LOCK_WRITER, /* exclusive from merge to landed mark; shared while MPI may sieve */
    BBV_LOCK_MARKER,
    BBV_LOCK_COUNT,
};

/* Who lives is told by shared locks that last as long as their process. */
enum bbv_presence {
    BBV_HOLDER = BBV_LOCK_COUNT,
    BBV_AGENT,
};

struct bbv_ledger {
    const struct bbv_staging *staging;
    int fd;
    struct bbv_ledger_file *file;
    struct bbv_live *live;
    pthread_mutex_t threads[BBV_LOCK_COUNT]; /* a file lock does not keep threads apart */
    char name[BBV_NAME_BYTES];
};

struct bbv_identity {
    uint64_t device, inode;
};

void bbv_ledger_name(struct bbv_identity identity, char name[BBV_NAME_BYTES]);
void bbv_log_name(const struct bbv_ledger *ledger, int64_t serial, bool layouts,
                  char name[BBV_NAME_BYTES]);

/* Opens a ledger, or creates it for a destination if `create` is not NULL.
 * -EPROTONOSUPPORT for an unknown version, -EBADMSG for damage. */
int bbv_ledger_open(struct bbv_ledger *ledger, const struct bbv_staging *staging, const char *name,
                    const struct bbv_identity *create);
void bbv_ledger_close(struct bbv_ledger *ledger);
const char *bbv_ledger_problem(int error);

/* Whether the ledger still has the name that it was opened by. */
bool bbv_ledger_named(const struct bbv_ledger *ledger);
/* With the gate held: deletes the ledger and its logs, pending or not. */
void bbv_ledger_remove(struct bbv_ledger *ledger);

int bbv_ledger_lock(struct bbv_ledger *ledger, enum bbv_ledger_lock lock, short type, bool wait);
void bbv_ledger_unlock(struct bbv_ledger *ledger, enum bbv_ledger_lock lock);
int bbv_ledger_announce(struct bbv_ledger *ledger, enum bbv_presence presence, bool present);
/* 1, 0 or an error. Take an error for yes before removing anything, and for no before trusting. */
int bbv_ledger_has_other(const struct bbv_ledger *ledger, enum bbv_presence presence);

/* The mutex. Nothing slow happens under it. */
void bbv_ledger_enter(struct bbv_ledger *ledger);
void bbv_ledger_leave(struct bbv_ledger *ledger);

static inline int64_t bbv_slot_head(const struct bbv_ledger_file *file, const struct bbv_slot *slot)
{
    return slot->head[file->generation & 1];
}

/* What is pending, and whether it touches a span. An end is 0 if nothing is. */
struct bbv_pending {
    int64_t end, end_elsewhere, real_size;
    bool touches, touches_elsewhere;
    bool beyond_end; /* it is touched because it is what makes the file long enough */
};

struct bbv_pending bbv_ledger_pending(struct bbv_ledger *ledger, struct bbv_span span);

/* Here or elsewhere. It needs no mutex: ranges pass from fresh to older, and it reads in that
 * order. */
static inline bool bbv_ledger_any_pending(const struct bbv_ledger *ledger)
{
    const struct bbv_live *live = ledger->live;
    return __atomic_load_n(&live->fresh.count, __ATOMIC_SEQ_CST) ||
           __atomic_load_n(&live->older.count, __ATOMIC_SEQ_CST) ||
           __atomic_load_n(&live->elsewhere.count, __ATOMIC_SEQ_CST);
}

static inline bool bbv_ledger_holds_data(struct bbv_ledger *ledger)
{
    return bbv_ledger_pending(ledger, BBV_NOTHING).end;
}

/* For the writer: fixes the records to land, and later marks all of them landed in one step. */
void bbv_ledger_cut(struct bbv_ledger *ledger);
int bbv_ledger_mark_landed(struct bbv_ledger *ledger);
/* For the writer: the cut records have landed below this offset. */
void bbv_ledger_mark_frontier(struct bbv_ledger *ledger, int64_t frontier);
void bbv_ledger_fail(struct bbv_ledger *ledger, int error, const char *problem);

/* Finds a slot for a new log; returns its index. */
int bbv_ledger_claim_slot(struct bbv_ledger *ledger);
/* Returns the space of a log's landed records, and deletes a closed log that has no others. */
void bbv_ledger_release(struct bbv_ledger *ledger, int64_t index);

/* Puts what is pending on the staging device, and promises to land it durably. */
int bbv_ledger_sync(struct bbv_ledger *ledger);

/* Tells this boot of this machine from every other. */
uint64_t bbv_boot_id(void);

#endif
