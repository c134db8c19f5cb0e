/* The loops that move bytes between a layout and a packed stream. */
#ifndef BBV_COPY_H
#define BBV_COPY_H

#include "layout/layout.h"

/* Data laid out in memory. The address is an integer because MPI_BOTTOM is no object. */
struct bbv_buffer {
    const struct bbv_layout *layout;
    intptr_t address;
};

/* Packs a stretch of the buffer's stream. */
void bbv_gather(struct bbv_buffer buffer, int64_t position, int64_t bytes, void *packed);

/* Spreads packed bytes over one piece, whose offsets count from `address`. */
void bbv_scatter(const struct bbv_piece *piece, intptr_t address, const void *packed);

#endif
