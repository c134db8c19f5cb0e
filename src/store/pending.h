/* What is pending in a ledger, and how it ceases to be.
 *
 * The logs' heads and tails alone say whether anything is pending, and so whether a log may go.
 * Where it lies in the file is a summary that errs on the wide side. */
#ifndef BBV_PENDING_H
#define BBV_PENDING_H

#include "store/ledger.h"

bool bbv_ledger_holds_data(struct bbv_ledger *ledger);
/* Whether this node holds short runs outside their homes, which it should not land as they are. */
bool bbv_ledger_holds_crumbs(struct bbv_ledger *ledger);
/* Whether a log has not been deleted yet. */
bool bbv_ledger_has_log(const struct bbv_ledger *ledger, int64_t serial);

/* What may be pending, and whether it touches a span. An end is 0 if nothing is pending, and
 * BBV_LIMIT if the summary was lost. */
struct bbv_pending {
    int64_t end;           /* in this node's logs */
    int64_t held_end;      /* of what the group's nodes hold outside its homes */
    struct bbv_span homed; /* around what this node has sent to homes, or seen forwarded */
    bool touches, touches_held, touches_homed;
};

struct bbv_pending bbv_ledger_pending(struct bbv_ledger *ledger, struct bbv_span span);
/* False if no access has to wait for anything. It takes no lock. */
bool bbv_ledger_any_pending(const struct bbv_ledger *ledger);

/* A length that the destination is known to have; it is forgotten when nothing is pending. */
int64_t bbv_ledger_known_size(const struct bbv_ledger *ledger);
void bbv_ledger_know_size(struct bbv_ledger *ledger, int64_t size);

/* The rest is for the holder of the writer's lock. A cut fixes the records to land, or the held
 * ones to forward; finishing it lets go of all of them in one step. */
enum bbv_cut {
    BBV_CUT_ALL,
    BBV_CUT_HELD,
};

/* Returns whether the cut has any record. */
bool bbv_ledger_cut(struct bbv_ledger *ledger, enum bbv_cut kind);
int bbv_ledger_finish_cut(struct bbv_ledger *ledger, enum bbv_cut kind, int64_t bytes);

/* The cut records have landed below this offset, and the landing may be resumed; 0 forgets it. */
void bbv_ledger_set_frontier(struct bbv_ledger *ledger, int64_t frontier);
bool bbv_ledger_resumable(const struct bbv_ledger *ledger);

/* One log's part of the cut. */
struct bbv_stretch {
    int64_t serial, writer;
    struct bbv_span records;
    int64_t partial, frontier; /* records before the first have landed below the second */
    int64_t torn_from;         /* damage from here on is a write that a power cut undid */
};

int64_t bbv_ledger_slots(const struct bbv_ledger *ledger);
/* Fills in at most that many, and returns their number. */
int64_t bbv_ledger_stretches(struct bbv_ledger *ledger, struct bbv_stretch *stretches,
                             int64_t most);

/* Returns the space of the records that are done with, in every `step`th log from `first`. */
void bbv_ledger_release(struct bbv_ledger *ledger, int64_t first, int64_t step);

/* Puts what is pending on the staging device, and promises to land it durably. */
int bbv_ledger_sync(struct bbv_ledger *ledger);

#endif
