/* Reads one log, in place. For the merge, and for forwarding. */
#ifndef BBV_READER_H
#define BBV_READER_H

#include "layout/layout.h"
#include "store/pending.h"

#define BBV_CHECKED_LAYOUTS 32

struct bbv_reader {
    struct bbv_ledger *ledger;
    struct bbv_stretch stretch;
    const char *log; /* maps `mapped` */
    struct bbv_span mapped;
    const char *layouts;
    int64_t layouts_size;
    int64_t checked[BBV_CHECKED_LAYOUTS], checked_count;
    struct bbv_span touched; /* this and the next count from the start of the mapping */
    int64_t fetched, touched_bytes;
};

/* A record, ready to be walked. */
struct bbv_reading {
    const struct bbv_record *record;
    struct bbv_layout layout;
    struct bbv_span span;
    const char *data;
    int64_t next; /* the next record's offset; 0 if the header was damaged */
};

/* Maps a stretch of a log, or as much of it as the file has. */
int bbv_reader_open(struct bbv_reader *reader, struct bbv_ledger *ledger,
                    const struct bbv_stretch *stretch);
struct bbv_name bbv_reader_name(const struct bbv_reader *reader);
void bbv_reader_close(struct bbv_reader *reader);

/* Reads the record at an offset, trusting nothing; its data is checked only if asked.
 * -EBADMSG for damage, with as much of the reading as was sound. */
int bbv_reader_check(struct bbv_reader *reader, int64_t offset, bool data,
                     struct bbv_reading *reading);

/* Reads a record that has been checked. */
const struct bbv_record *bbv_reader_record(const struct bbv_reader *reader, int64_t offset);
struct bbv_reading bbv_reader_reading(const struct bbv_reader *reader, int64_t offset);

/* Notes that a stretch was read, and unmaps such pages once they are many. */
void bbv_reader_touch(struct bbv_reader *reader, const void *from, int64_t bytes);

#endif
