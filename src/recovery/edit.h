/* A ledger's stamp and its marker, changed together under their locks. For marks.c and lease.c. */
#ifndef BBV_EDIT_H
#define BBV_EDIT_H

#include "recovery/marker.h"
#include "store/stamp.h"

#define BBV_LEASE BBV_SECOND

struct bbv_edit {
    struct bbv_ledger *ledger;
    int fd;
    struct bbv_stamp stamp;
    struct bbv_marker marker;
    bool exists, locked;
};

int bbv_edit_begin(struct bbv_edit *edit, struct bbv_ledger *ledger, int fd);
/* Returns the error that it is given. */
int bbv_edit_end(struct bbv_edit *edit, int error);

/* A node's own marker follows from its stamp. A group's is read, and is as its stamp if missing;
 * to change it, the edit `locks` the other nodes out. */
int bbv_edit_load(struct bbv_edit *edit, bool locks);
/* Writes the marker, and the first time learns the destination's clock from that. */
int bbv_edit_store(struct bbv_edit *edit, bool must_exist);

/* The latest modification time, by the destination's clock, that this node answers for. */
int64_t bbv_answered_until(const struct bbv_stamp *stamp);

/* In format 1 each node of a group had a marker, and answered for the times of the others. */
struct bbv_siblings {
    int fd;
    int64_t group, until;
    bool busy;
};

int bbv_survey_sibling(void *context, const struct bbv_marker *marker);

#endif
