#include "layout/probe.h"

#include <sys/uio.h>
#include <unistd.h>

/* Devices map their memory in blocks of at least this size, so one address speaks for a block. */
#define DEVICE_BLOCK (2 * BBV_MIB)

/* Less than it takes to free pages and have a device's memory mapped in their place. */
#define MEMORY (100 * BBV_MICROSECOND)

static bool both_readable(int process, int64_t first, int64_t second)
{
    char bytes[2];
    struct iovec from[] = {{(void *)(intptr_t)first, 1}, {(void *)(intptr_t)second, 1}};
    ssize_t got = process_vm_readv(process, &(struct iovec){bytes, 2}, 1, from, 2, 0);
    /* A sandbox that forbids the call says nothing about the addresses. */
    return got == 2 || (got < 0 && errno != EFAULT);
}

struct tour {
    int process;
    int64_t block;
    bool readable;
};

static void visit_piece(void *context, const struct bbv_piece *piece)
{
    struct tour *tour = context;
    for (int64_t k = 0; tour->readable && k < bbv_max(piece->run_count, 1); k++) {
        int64_t first = piece->offset + (piece->run_count ? piece->runs[k].offset : 0);
        int64_t last = first + (piece->count - 1) * piece->stride;
        if (first / DEVICE_BLOCK != tour->block || last / DEVICE_BLOCK != tour->block)
            tour->readable = both_readable(tour->process, first, last);
        tour->block = last / DEVICE_BLOCK;
    }
}

bool bbv_readable(struct bbv_probe *probe, struct bbv_buffer buffer, int64_t bytes, int64_t now)
{
    const struct bbv_layout *layout = buffer.layout;
    struct bbv_span span;
    if (!bbv_layout_bounds(layout, (bytes - 1) / layout->size + 1, &span))
        return false;
    span = (struct bbv_span){buffer.address + span.lo, buffer.address + span.hi};
    if (now < probe->until && span.lo >= probe->pages.lo && span.hi <= probe->pages.hi)
        return true;
    probe->process = probe->process ? probe->process : getpid();
    struct tour tour = {probe->process, -1, both_readable(probe->process, span.lo, span.hi - 1)};
    /* Only a type that is mostly gap can reach into several allocations. */
    if (span.hi - span.lo > DEVICE_BLOCK && (span.hi - span.lo) / 64 > bytes) {
        bbv_layout_walk(layout, buffer.address, 0, bytes, visit_piece, &tour);
    } else if (tour.readable) {
        probe->pages =
            (struct bbv_span){bbv_round_down(span.lo, BBV_PAGE), bbv_round_up(span.hi, BBV_PAGE)};
        probe->until = now + MEMORY;
    }
    return tour.readable;
}
