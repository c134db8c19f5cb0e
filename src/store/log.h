/* Appends one writer's records to a log. One thread at a time.
 *
 * An append has two steps. Preparing copies the data and may fail; committing gives the record its
 * order and makes it count. So a collective write is staged by all of its ranks or by none. */
#ifndef BBV_LOG_H
#define BBV_LOG_H

#include "layout/copy.h"
#include "store/ledger.h"

struct bbv_write {
    struct bbv_buffer buffer;
    int64_t skip; /* where in the buffer's stream the data begins */
    const struct bbv_layout *view;
    XXH128_hash_t view_digest; /* from bbv_log_digest(), unless the write is one run */
    int64_t origin, position, bytes;
    struct bbv_span span;
    bool direct; /* cleared if the staging file system refuses O_DIRECT */
};

static inline bool bbv_one_run(const struct bbv_write *write)
{
    return write->span.hi - write->span.lo == write->bytes;
}

#define BBV_KNOWN_LAYOUTS 16

struct bbv_log {
    struct bbv_ledger *ledger;
    bool held;
    int slot;
    struct bbv_kept files[2]; /* the records and the layouts; they outlive their names */
    int64_t serial, capacity, file_limit;
    char *map;
    struct bbv_span mapped;
    int64_t small_streak;
    bool direct_refused, cramped;

    struct {
        XXH128_hash_t digest;
        int64_t offset;
    } known[BBV_KNOWN_LAYOUTS];
    int64_t known_count, layouts_end;

    struct bbv_record prepared;
    struct bbv_span prepared_span;
    bool prepared_in_map;
};

struct bbv_stored_layout bbv_log_describe(const struct bbv_layout *view);
XXH128_hash_t bbv_log_digest(const struct bbv_layout *view);

/* A log makes its files when it is first appended to. A `held` one is for data whose homes may be
 * on other nodes. */
void bbv_log_start(struct bbv_log *log, struct bbv_ledger *ledger, int64_t capacity, bool held);
/* Ends the log; its records stay until they land. It may be appended to again, as a new log. */
void bbv_log_close(struct bbv_log *log);

/* -ENOSPC at the capacity, as on a full device. */
int bbv_log_prepare(struct bbv_log *log, struct bbv_write *write);
void bbv_log_abandon(struct bbv_log *log);

/* Whose write a record is. */
enum bbv_author {
    BBV_OF_NODE,   /* a handle within this node: refused while anyone else can reach the file */
    BBV_OF_GROUP,  /* refused while the group is stopped */
    BBV_FORWARDED, /* staged earlier on some node of the group */
};

/* The record has been staged for `age` already. -EBUSY if it is refused; -EAGAIN, with the record
 * still prepared, if the destination must be marked first. */
int bbv_log_commit(struct bbv_log *log, enum bbv_author author, int64_t age);

/* Both steps in one. */
int bbv_log_append(struct bbv_log *log, struct bbv_write *write, enum bbv_author author,
                   int64_t age);

/* Frees the buffer that the process's logs share. */
void bbv_log_forget_buffer(void);

#endif
