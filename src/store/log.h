/* Appends one rank's writes through one handle to its log. One thread at a time.
 *
 * An append has two steps. Preparing copies the data and may fail; committing gives the record its
 * order and makes it count. So a collective write is staged by all of its ranks or by none. */
#ifndef BBV_LOG_H
#define BBV_LOG_H

#include "layout/copy.h"
#include "store/ledger.h"

struct bbv_write {
    struct bbv_buffer buffer;
    const struct bbv_layout *view;
    XXH128_hash_t view_digest; /* from bbv_log_digest(), unless the view is contiguous */
    int64_t origin, position, bytes;
    struct bbv_span span;
    bool direct; /* cleared if the staging file system refuses O_DIRECT */
};

#define BBV_KNOWN_LAYOUTS 16

struct bbv_log {
    struct bbv_ledger *ledger;
    int fd, slot;
    int64_t capacity, file_limit;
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

XXH128_hash_t bbv_log_digest(const struct bbv_layout *view);

/* A log makes its files when it is first appended to. */
void bbv_log_start(struct bbv_log *log, struct bbv_ledger *ledger, int64_t capacity);
/* Whether all the records of a log that has its files have landed. */
bool bbv_log_empty(const struct bbv_log *log);
/* Ends the log; its records stay until they land. It may be appended to again, as a new log. */
void bbv_log_close(struct bbv_log *log);

/* -ENOSPC at the capacity, as on a full device. */
int bbv_log_prepare(struct bbv_log *log, struct bbv_write *write);
void bbv_log_abandon(struct bbv_log *log);

/* A write that no other node hears of is `alone`; it is refused with -EBUSY while the file spans
 * nodes. `destination` is for the marker. */
int bbv_log_commit(struct bbv_log *log, int destination, bool alone);

/* Frees the buffer that the process's logs share. */
void bbv_log_forget_buffer(void);

#endif
