/* A window is a stretch of the destination in memory, with a map of the bytes that were written. */
#ifndef BBV_WINDOW_H
#define BBV_WINDOW_H

#include "layout/layout.h"

struct bbv_window {
    struct bbv_span span;
    struct bbv_span painted; /* around the written bytes, so that a sparse window costs little */
    int64_t capacity;
    char *data;
    uint64_t *covered; /* a bit for each byte */
};

int bbv_window_create(struct bbv_window *window, int64_t capacity);
void bbv_window_destroy(struct bbv_window *window);

/* Empties the window and puts it over a span that fits its capacity. */
void bbv_window_move(struct bbv_window *window, struct bbv_span span);

/* Copies a piece that lies within the span over what is there. A bbv_data_sink for a window. */
void bbv_window_paint(void *window, const struct bbv_piece *piece, const char *data);

/* The first stretch of written bytes at or after an offset; empty if there is none. */
struct bbv_span bbv_window_extent(const struct bbv_window *window, int64_t from);

static inline char *bbv_window_data(const struct bbv_window *window, int64_t offset)
{
    return window->data + (offset - window->span.lo);
}

#endif
