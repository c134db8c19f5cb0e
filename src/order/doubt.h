/* Old data never lands on newer data: whether a file is still as a dead job left it. */
#ifndef BBV_DOUBT_H
#define BBV_DOUBT_H

#include "base/base.h"

/* What the job answers for: modification times from `since` to `until`, and at least that size. */
struct bbv_claim {
    int64_t inode, since, until, size;
    bool at_rest; /* nothing was changing the file, so the size is exact */
    bool fenced;  /* the marker has been taken off */
};

struct bbv_evidence {
    int64_t inode, mtime, size;
};

/* Why the job's staged data may not be put on the file; NULL if it may. */
const char *bbv_doubt(struct bbv_claim claim, struct bbv_evidence found);

#endif
