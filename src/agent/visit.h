/* Settling a file that the caller does not hold, through its node's ledger and its markers. Nothing
 * here allocates from the heap. */
#ifndef BBV_VISIT_H
#define BBV_VISIT_H

#include "store/staging.h"

enum bbv_purpose {
    BBV_TO_LOOK,    /* at the file's size or bytes, this once */
    BBV_TO_CHANGE,  /* the file or its name */
    BBV_TO_DESTROY, /* the bytes, so a failure to land them is no failure */
    BBV_TO_OPEN,    /* a descriptor, which this process keeps */
};

/* `fd` is the file, opened with O_PATH. Returns 1 if there was anything to do. `*own` gets the
 * marker of a ledger that is held here, and so has been dealt with. */
int bbv_visit_ledger(struct bbv_staging *staging, int fd, enum bbv_purpose purpose, int64_t *own);

/* The job is ending: has every node of the files that are staged here land. Files that ranks still
 * hold are left alone, unless the job `dies`. */
int bbv_visit_all(struct bbv_staging *staging, bool dies);

#endif
