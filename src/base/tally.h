/* What a handle counts, and the report line that is made of it. */
#ifndef BBV_TALLY_H
#define BBV_TALLY_H

#include "base/text.h"

/* Why a write passed through. When ranks differ, the largest speaks for the call. */
enum bbv_reason {
    BBV_STAGED,
    BBV_FAST_DESTINATION,
    BBV_LONG_RUNS,
    BBV_FREQUENT_FLUSHES,
    BBV_GAPS,
    BBV_INDEPENDENT_ACROSS_NODES,
    BBV_NONBLOCKING_ACROSS_NODES,
    BBV_SHARED_POINTER,
    BBV_OTHER_GROUP,
    BBV_POSIX_DESCRIPTOR,
    BBV_OTHER_NODE,
    BBV_FILE_SYSTEM,
    BBV_SCHEDULER,
    BBV_THREADS,
    BBV_CAPACITY,
    BBV_STAGING_ERROR,
    BBV_DATATYPE,
    BBV_DEVICE_MEMORY,
    BBV_DATA_REPRESENTATION,
    BBV_ATOMIC,
    BBV_SEQUENTIAL,
    BBV_NO_AGENT,
    BBV_RESOURCES,
    BBV_STAGING_DIRECTORY,
    BBV_NO_POSIX_PATH,
    BBV_EXCLUDED,
    BBV_OFF,
    BBV_BAD_ARGUMENT,
    BBV_REASON_COUNT,
};

/* What forced a flush. */
enum bbv_cause {
    BBV_BY_CLOSE,
    BBV_BY_SYNC,
    BBV_BY_READ,
    BBV_BY_PASSED_WRITE,
    BBV_BY_OVERLAP,
    BBV_BY_RESIZE,
    BBV_BY_OPEN,
    BBV_BY_POSIX,
    BBV_BY_CAPACITY,
    BBV_BY_AGE,
    BBV_BY_REQUEST,
    BBV_CAUSE_COUNT,
};

struct bbv_label {
    const char *name;
    const char *advice; /* NULL if there is nothing to change */
};

extern const struct bbv_label bbv_reasons[BBV_REASON_COUNT];
extern const struct bbv_label bbv_causes[BBV_CAUSE_COUNT];

/* All words, so that ranks can reduce it as an array: two maxima, then sums. */
struct bbv_tally {
    int64_t blocked, hidden; /* nanoseconds */
    int64_t bytes_staged, bytes_direct, bytes_passed, write_backs, messages;
    int64_t requests_saved; /* those that native MPI would have made for the staged writes */
    int64_t bytes_recovered;
    int64_t reasons[BBV_REASON_COUNT];
    int64_t causes[BBV_CAUSE_COUNT];
};

struct bbv_report {
    const char *path, *mode;
    int64_t ranks, nodes;
    struct bbv_tally tally;
};

int64_t bbv_tally_flushes(const struct bbv_tally *tally);

void bbv_tally_table(FILE *out, const struct bbv_tally *tally);
void bbv_report_table(FILE *out, const struct bbv_report *report);

#define BBV_REPORT_SUFFIX ".jsonl"
#define BBV_RECOVERY_MODE "recovery"

/* Appends the JSON line to a file, or to this user's file in a directory, and prints the table on
 * standard error, as asked. The line also says when, and for which user, job and program. */
void bbv_report_publish(const struct bbv_report *report, const char *file, bool table);
/* The line for a file on which recovery has landed what a dead job left on this node. */
void bbv_report_recovered(const char *path, int64_t bytes);

#endif
