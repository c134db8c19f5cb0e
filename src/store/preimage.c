#include "store/preimage.h"

#include "base/system.h"
#include "store/inside.h"

#include <unistd.h>

struct bbv_preimage *bbv_ledger_preimage(const struct bbv_ledger *ledger)
{
    return &ledger->live->preimage;
}

static struct bbv_span place_of(const struct bbv_ledger *ledger, int sample)
{
    struct bbv_span span = ledger->live->preimage.samples[sample];
    int64_t at = BBV_SAMPLES_AT + sample * BBV_SAMPLE_BYTES;
    return (struct bbv_span){at, at + span.hi - span.lo};
}

int bbv_preimage_put(struct bbv_ledger *ledger, int sample, const char *data)
{
    struct bbv_span place = place_of(ledger, sample);
    return bbv_write_fully(bbv_ledger_fd(ledger), data, place.hi - place.lo, place.lo);
}

int bbv_preimage_get(struct bbv_ledger *ledger, int sample, char *data)
{
    return bbv_read_fully(bbv_ledger_fd(ledger), data, place_of(ledger, sample));
}

void bbv_ledger_cut_ranges(struct bbv_ledger *ledger, struct bbv_ranges *ranges)
{
    bbv_ledger_enter(ledger);
    *ranges = ledger->live->older;
    bbv_ledger_leave(ledger);
}
