#include "agent/courier.h"

#include "agent/recall.h"
#include "base/memory.h"
#include "order/rules.h"
#include "store/reader.h"

#include <fcntl.h>

#define ROUTES 32

struct courier {
    struct bbv_log *own;
    struct bbv_group group;
    bool forwards;
    int64_t age;
    int error;
    uint64_t open; /* a bit for each route */
    int64_t nodes[ROUTES];
    struct bbv_connection routes[ROUTES];
};

static void start(struct courier *courier, struct bbv_log *own, bool forwards, int64_t age)
{
    BBV_REQUIRE(!own->held);
    courier->own = own;
    courier->group = bbv_ledger_group(own->ledger);
    courier->forwards = forwards;
    courier->age = age;
    courier->error = 0;
    courier->open = 0;
}

/* What a sync has made safe here must be as safe at its home before this node lets go of it. */
static bool must_sync(const struct courier *courier)
{
    return courier->forwards && bbv_ledger_facts(courier->own->ledger).durable;
}

static void close_routes(struct courier *courier, uint64_t routes)
{
    routes &= courier->open;
    courier->open &= ~routes;
    struct bbv_request last =
        bbv_request_for(&courier->group, must_sync(courier) ? BBV_ASK_SYNC : BBV_ASK_END);
    for (uint64_t left = routes; left; left &= left - 1)
        if (!courier->routes[__builtin_ctzll(left)].owed)
            bbv_connection_send(&courier->routes[__builtin_ctzll(left)], last, NULL);
    for (uint64_t left = routes; left; left &= left - 1)
        courier->error = bbv_first_error(
            courier->error,
            (int)bbv_min(bbv_connection_close(&courier->routes[__builtin_ctzll(left)]), 0));
}

static void send_piece(struct courier *courier, int64_t node, const struct bbv_write *piece,
                       bool last)
{
    int route = (int)(node % ROUTES);
    uint64_t bit = UINT64_C(1) << route;
    if (courier->open & bit && courier->nodes[route] != node)
        close_routes(courier, bit);
    if (!(courier->open & bit))
        bbv_connect_to_node(&courier->routes[route], courier->own->ledger,
                            courier->nodes[route] = node);
    courier->open |= bit;
    struct bbv_request request =
        bbv_request_for(&courier->group, courier->forwards ? BBV_ASK_KEEP : BBV_ASK_APPEND);
    request.age = courier->age;
    request.unanswered = !last;
    bbv_connection_send(&courier->routes[route], request, piece);
    courier->error = bbv_first_error(courier->error, courier->routes[route].error);
}

/* The longest piece from `done` on that has one home and fits a request. */
static struct bbv_write clip(const struct courier *courier, const struct bbv_write *write,
                             int64_t done)
{
    struct bbv_write piece = *write;
    piece.skip += done;
    piece.position += done;
    piece.bytes -= done;
    bool one_run = bbv_one_run(write);
    int64_t lo = one_run ? write->span.lo + done
                         : write->origin + bbv_layout_offset(write->view, piece.position);
    int64_t end = bbv_home_end(courier->group.homes, lo);
    if (end < write->span.hi)
        piece.bytes = one_run
                          ? end - lo
                          : bbv_layout_position(write->view, end - write->origin) - piece.position;
    if (bbv_home_of(courier->group.homes, lo) != courier->group.node)
        piece.bytes = bbv_min(piece.bytes, BBV_WIRE_DATA);
    piece.span = (struct bbv_span){
        lo, one_run ? lo + piece.bytes
                    : write->origin +
                          bbv_layout_offset(write->view, piece.position + piece.bytes - 1) + 1};
    BBV_REQUIRE(piece.bytes > 0 && piece.span.hi <= end);
    return piece;
}

static void carry(struct courier *courier, struct bbv_write *write)
{
    for (int64_t done = 0; !courier->error && done < write->bytes;) {
        struct bbv_write piece = clip(courier, write, done);
        int64_t home = bbv_home_of(courier->group.homes, piece.span.lo);
        done += piece.bytes;
        piece.direct &= piece.bytes == write->bytes && home == courier->group.node;
        if (home == courier->group.node)
            courier->error =
                bbv_log_append(courier->own, &piece,
                               courier->forwards ? BBV_FORWARDED : BBV_OF_GROUP, courier->age);
        else
            send_piece(courier, home, &piece, !courier->forwards && done == write->bytes);
        write->direct = piece.direct;
    }
}

int bbv_send_home(struct bbv_log *own, struct bbv_write *write)
{
    struct courier courier;
    start(&courier, own, false, 0);
    carry(&courier, write);
    close_routes(&courier, ~UINT64_C(0));
    bbv_group_note_homed(own->ledger, write->span);
    return courier.error;
}

static int64_t forward_stretch(struct courier *courier, const struct bbv_stretch *stretch)
{
    struct bbv_reader reader;
    struct bbv_reading reading;
    struct bbv_write write = {.view = &reading.layout};
    int64_t layout = BBV_NO_LAYOUT;
    int64_t bytes = 0;
    courier->error = bbv_reader_open(&reader, courier->own->ledger, stretch);
    for (int64_t at = stretch->records.lo; !courier->error && at < stretch->records.hi;
         at = reading.next) {
        if ((courier->error = bbv_reader_check(&reader, at, true, &reading)))
            break;
        const struct bbv_record *record = reading.record;
        if (record->layout != layout && record->layout != BBV_NO_LAYOUT) {
            layout = record->layout;
            write.view_digest = bbv_log_digest(&reading.layout);
        }
        write.buffer = (struct bbv_buffer){&BBV_LAYOUT_BYTES, (intptr_t)reading.data};
        write.origin = record->origin;
        write.position = record->position;
        write.bytes = record->bytes;
        write.span = reading.span;
        carry(courier, &write);
        bbv_reader_touch(&reader, reading.data, record->bytes);
        bytes += record->bytes;
    }
    bbv_reader_close(&reader);
    return bytes;
}

/* Held records meet no others, so the order in which they arrive does not matter. */
static int forward_cut(struct bbv_log *own)
{
    struct bbv_ledger *ledger = own->ledger;
    int64_t slots = bbv_ledger_slots(ledger);
    int64_t room = slots * (int64_t)sizeof(struct bbv_stretch);
    struct bbv_stretch *stretches = bbv_pages(room);
    if (!stretches)
        return -ENOMEM;
    struct courier courier;
    start(&courier, own, true, bbv_max(bbv_now() - bbv_ledger_facts(ledger).since, 0));
    int64_t bytes = 0;
    for (int64_t i = 0, count = bbv_ledger_stretches(ledger, stretches, slots);
         !courier.error && i < count; i++)
        bytes += forward_stretch(&courier, &stretches[i]);
    bbv_pages_free(stretches, room);
    close_routes(&courier, ~UINT64_C(0));
    int error = courier.error || !must_sync(&courier) ? courier.error : bbv_ledger_sync(ledger);
    return error ? error : bbv_ledger_finish_cut(ledger, BBV_CUT_HELD, bytes);
}

int bbv_forward_held(struct bbv_log *own)
{
    struct bbv_ledger *ledger = own->ledger;
    int error = bbv_ledger_lock(ledger, BBV_LOCK_WRITER, F_WRLCK, true);
    if (error)
        return error;
    /* Forwarding frees as much as it takes. */
    int64_t capacity = own->capacity;
    own->capacity = BBV_LIMIT;
    if (bbv_ledger_cut(ledger, BBV_CUT_HELD) && !(error = forward_cut(own)))
        bbv_ledger_release(ledger, 0, 1);
    own->capacity = capacity;
    bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    return error;
}
