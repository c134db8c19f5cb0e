/* Finds out, without a fault, whether the processor can read a buffer. Device memory and wild
 * pointers fail; asking the kernel works for every vendor's devices. */
#ifndef BBV_PROBE_H
#define BBV_PROBE_H

#include "layout/copy.h"

/* Starts as zeros. It remembers the last good pages for a moment, to spare small writes the call.
 */
struct bbv_probe {
    struct bbv_span pages;
    int64_t until;
    int process;
};

/* For the first `bytes` of the buffer's stream. */
bool bbv_readable(struct bbv_probe *probe, struct bbv_buffer buffer, int64_t bytes, int64_t now);

#endif
