#include "order/doubt.h"

const char *bbv_doubt(struct bbv_claim claim, struct bbv_evidence found)
{
    if (found.inode != claim.inode)
        return "it has been replaced";
    if (found.size < claim.size)
        return "it has been truncated";
    /* A reader takes a signature off by adding a nanosecond to the stamped time. */
    if ((claim.at_rest && found.size != claim.size) || found.mtime < claim.since ||
        found.mtime > bbv_max(claim.until, claim.since + 1))
        return "it has been modified";
    return claim.fenced ? "it has been replaced or modified" : NULL;
}
