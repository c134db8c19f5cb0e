#include "land/exchange.h"

#include <stdlib.h>
#include <string.h>

/* A message is pieces, each followed by its runs and its padded data. It is sent once it is this
 * long, and the piece that takes it there may be all runs. */
#define MESSAGE (256 * BBV_KIB)
#define ROOM (MESSAGE + BBV_MERGE_SLICE * (1 + (int64_t)sizeof(struct bbv_run)) + BBV_PAGE)

static void paint_message(struct bbv_inbox *inbox, size_t bytes)
{
    struct bbv_exchange *exchange = (struct bbv_exchange *)inbox;
    for (char *next = inbox->buffer; next < inbox->buffer + bytes;) {
        struct bbv_piece *piece = (struct bbv_piece *)next;
        piece->runs = (const struct bbv_run *)(piece + 1);
        char *data = (char *)(piece->runs + piece->run_count);
        bbv_window_paint(exchange->window, piece, data);
        next = data + bbv_round_up(piece->bytes * piece->count, 8);
    }
}

int bbv_exchange_create(struct bbv_exchange *exchange, const struct bbv_crew *crew,
                        struct bbv_window *window)
{
    /* Most of the room is never touched, so huge pages would only cost time. */
    char *memory = malloc(2 * ROOM);
    *exchange = (struct bbv_exchange){.inbox = {memory ? memory + ROOM : NULL, ROOM, paint_message},
                                      .crew = crew,
                                      .window = window,
                                      .out = memory};
    return memory ? 0 : -ENOMEM;
}

void bbv_exchange_destroy(struct bbv_exchange *exchange)
{
    free(exchange->out);
}

static void send_message(struct bbv_exchange *exchange)
{
    const struct bbv_crew *crew = exchange->crew;
    if (exchange->used)
        crew->send(crew->team, exchange->to, exchange->out, exchange->used, &exchange->inbox);
    exchange->used = 0;
}

static void append(struct bbv_exchange *exchange, const void *data, size_t bytes)
{
    if (bytes)
        memcpy(exchange->out + exchange->used, data, bytes);
    exchange->used += (size_t)bbv_round_up((int64_t)bytes, 8);
}

static void send_piece(void *context, const struct bbv_piece *piece, const char *data)
{
    struct bbv_exchange *exchange = context;
    append(exchange, piece, sizeof *piece);
    append(exchange, piece->runs, (size_t)piece->run_count * sizeof *piece->runs);
    append(exchange, data, (size_t)(piece->bytes * piece->count));
    if (exchange->used >= MESSAGE)
        send_message(exchange);
}

void bbv_exchange_round(struct bbv_exchange *exchange, struct bbv_merge *merge, int64_t at,
                        int64_t size)
{
    const struct bbv_crew *crew = exchange->crew;
    BBV_REQUIRE(at % size == 0);
    int64_t first = at / size % crew->writers;
    /* Each node begins at another place, so that they do not all send to one writer at once. */
    for (int step = 1, remote = 0; step <= crew->writers; step++) {
        exchange->to = (crew->node + step) % crew->writers;
        if (crew->on_this_node(crew->team, exchange->to) ||
            remote++ % crew->node_size != crew->lane)
            continue;
        int64_t lo = at + (exchange->to + crew->writers - first) % crew->writers * size;
        if (!bbv_spans_meet(merge->span, (struct bbv_span){lo, lo + size}))
            continue;
        bbv_merge_visit(merge, (struct bbv_span){lo, lo + size}, send_piece, exchange);
        send_message(exchange);
    }
    crew->finish(crew->team, &exchange->inbox);
}
