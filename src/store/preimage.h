/* What the destination held under the cut records before they began to land, as far as that was
 * cheap to learn. A different cut forgets it, and so do its end and a reboot. It needs the writer's
 * lock.
 */
#ifndef BBV_PREIMAGE_H
#define BBV_PREIMAGE_H

#include "base/ranges.h"
#include "store/ledger.h"

#define BBV_SAMPLES 4
#define BBV_SAMPLE_BYTES (64 * BBV_KIB)

struct bbv_preimage {
    _Atomic bool known;
    int64_t size; /* from here on there was nothing */
    struct bbv_span samples[BBV_SAMPLES];
};

struct bbv_preimage *bbv_ledger_preimage(const struct bbv_ledger *ledger);
/* The bytes of a sample. */
int bbv_preimage_put(struct bbv_ledger *ledger, int sample, const char *data);
int bbv_preimage_get(struct bbv_ledger *ledger, int sample, char *data);

/* Where the cut records may lie. */
void bbv_ledger_cut_ranges(struct bbv_ledger *ledger, struct bbv_ranges *ranges);

#endif
