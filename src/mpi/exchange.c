#include "mpi/exchange.h"

#include <stdlib.h>
#include <string.h>

/* A message is sent once it is this long. The piece that takes it there may be all runs. */
#define MESSAGE (256 * BBV_KIB)
#define ROOM (MESSAGE + BBV_MERGE_SLICE * (1 + (int64_t)sizeof(struct bbv_run)) + BBV_PAGE)

/* A message is this header, then pieces, each followed by its runs and its padded data. */
struct header {
    int64_t bytes, last;
};

int bbv_exchange_create(struct bbv_exchange *exchange, struct bbv_team *team,
                        struct bbv_window *window)
{
    /* Most of the room is never touched, so huge pages would only cost time. */
    char *memory = malloc(2 * ROOM);
    *exchange = (struct bbv_exchange){
        .team = team, .window = window, .out = memory, .in = memory ? memory + ROOM : NULL};
    return memory ? 0 : -ENOMEM;
}

void bbv_exchange_destroy(struct bbv_exchange *exchange)
{
    free(exchange->out);
}

static size_t padded_bytes(const struct bbv_piece *piece)
{
    return (size_t)bbv_round_up(piece->bytes * piece->count, 8);
}

static void paint_message(struct bbv_exchange *exchange)
{
    const struct header *header = (const struct header *)exchange->in;
    for (char *next = exchange->in + sizeof *header; next < exchange->in + header->bytes;) {
        struct bbv_piece *piece = (struct bbv_piece *)next;
        piece->runs = (const struct bbv_run *)(piece + 1);
        char *data = (char *)(piece->runs + piece->run_count);
        bbv_window_paint(exchange->window, piece, data);
        next = data + padded_bytes(piece);
    }
    if (header->last)
        exchange->from = MPI_PROC_NULL;
}

/* Every rank receives a message for each that it sends, so none can fill up and stall the ring. */
static void trade(struct bbv_exchange *exchange, bool last)
{
    *(struct header *)exchange->out = (struct header){(int64_t)exchange->used, last};
    bbv_team_swap(exchange->team, exchange->to, exchange->out, exchange->used, exchange->from,
                  exchange->in, ROOM);
    exchange->used = sizeof(struct header);
    if (last)
        exchange->to = MPI_PROC_NULL;
    if (exchange->from != MPI_PROC_NULL)
        paint_message(exchange);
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
        trade(exchange, false);
}

void bbv_exchange_round(struct bbv_exchange *exchange, struct bbv_merge *merge)
{
    const struct bbv_team *team = exchange->team;
    struct bbv_span own = exchange->window->span;
    for (int step = 1; step < team->nodes; step++) {
        int owner = (team->node + step) % team->nodes;
        int64_t shift = (owner - team->node) * (own.hi - own.lo);
        exchange->to = team->lane_ranks[owner];
        exchange->from = team->lane_ranks[(team->node + team->nodes - step) % team->nodes];
        exchange->used = sizeof(struct header);
        bbv_merge_visit(merge, (struct bbv_span){own.lo + shift, own.hi + shift}, send_piece,
                        exchange);
        do
            trade(exchange, true);
        while (exchange->from != MPI_PROC_NULL);
    }
}
