/* The marker: an extended attribute on the destination for each node that holds data for it.
 *
 * It tells other nodes that the file is incomplete, and lets recovery tell the job's own changes to
 * the file from anyone else's. For that, the job takes a short lease before it changes the file
 * and stamps the file's time and size afterwards: a later modification time is not its doing.
 * On a file system without extended attributes the ledger's own stamp has to do. */
#ifndef BBV_MARKER_H
#define BBV_MARKER_H

#include "store/ledger.h"

/* Marks the file as having pending data, if it is not marked so. */
int bbv_marker_open(struct bbv_ledger *ledger, int fd);
/* Changes the mark of a file that has pending data; setting it again shows a sign of life. */
void bbv_marker_set(struct bbv_ledger *ledger, int fd, enum bbv_mark mark);
/* Stamps the file as it is now, and marks it idle if nothing is pending. */
void bbv_marker_stamp(struct bbv_ledger *ledger, int fd);
/* Takes the marker off a file for which no node is known to have anything pending. */
void bbv_marker_remove(struct bbv_ledger *ledger, int fd);
/* Takes the marker off, unless another node of the group still needs its stamp. */
void bbv_marker_retire(struct bbv_ledger *ledger, int fd);

/* Whether some node may have staged data, whose recovery would ask who changed the file. */
static inline bool bbv_changes_matter(const struct bbv_ledger_file *file)
{
    return file->mark >= BBV_MARK_OPEN || file->live.elsewhere.count || file->live.loose;
}

/* Bracket every change to the destination. A long change renews its lease as it goes. */
void bbv_change_begin(struct bbv_ledger *ledger, int fd, int64_t bytes);
void bbv_change_renew(struct bbv_ledger *ledger, int fd, int64_t bytes);
void bbv_change_end(struct bbv_ledger *ledger);

/* Why the staged data of a dead job may not be put on this file; NULL if it may. */
const char *bbv_marker_doubt(const struct bbv_ledger *ledger, int fd);

/* False if the file is known to have no marker. */
bool bbv_marker_possible(int fd);

/* Waits for the nodes that are landing a closed file, given by `fd` or, if that is -1, by path.
 * Markers of `ledger`, which may be NULL, and of its group are passed over. Warns, and returns an
 * error, if the file stays incomplete; with `unclosed`, -EBUSY says that a job has not closed it.
 */
int bbv_marker_await(const struct bbv_ledger *ledger, const char *path, int fd, bool unclosed);

/* Removes every marker, for a file whose missing data nobody wants any more. */
int bbv_marker_clear(int fd);

#endif
