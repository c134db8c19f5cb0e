#include "agent/connection.h"

#include "agent/network.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#define IDLE_CONNECTIONS 16
#define SLICE (32 * BBV_KIB)

static struct place {
    atomic_flag taken;
    bool full;
    struct bbv_connection connection;
} places[IDLE_CONNECTIONS];

static void hang_up(struct bbv_connection *connection)
{
    /* A reset overtakes the data that has not been read, even if a forked child shares the socket.
     */
    (void)!connect(bbv_kept_fd(&connection->socket), &(struct sockaddr){.sa_family = AF_UNSPEC},
                   sizeof(struct sockaddr));
    bbv_kept_close(&connection->socket);
}

/* Takes the place of an idle connection to that address or, with NULL, an empty one. */
static struct place *take_place(const union bbv_address *address)
{
    for (struct place *place = places; place < places + IDLE_CONNECTIONS; place++) {
        if (atomic_flag_test_and_set(&place->taken))
            continue;
        if (address ? place->full &&
                          !memcmp(place->connection.address.words, address->words, sizeof *address)
                    : !place->full)
            return place;
        atomic_flag_clear(&place->taken);
    }
    return NULL;
}

/* With no empty place, each makes way in turn. */
static struct place *make_place(void)
{
    static _Atomic unsigned turn;
    struct place *place = take_place(NULL);
    if (place)
        return place;
    place = &places[turn++ % IDLE_CONNECTIONS];
    if (atomic_flag_test_and_set(&place->taken))
        return NULL;
    if (place->full)
        hang_up(&place->connection);
    return place;
}

static bool reuse(struct bbv_connection *connection, const union bbv_address *address)
{
    struct place *place = take_place(address);
    if (!place)
        return false;
    *connection = place->connection;
    place->full = false;
    atomic_flag_clear(&place->taken);
    int fd = bbv_kept_fd(&connection->socket);
    if (fd >= 0 && bbv_await_socket(fd, POLLRDHUP, 0))
        return true;
    hang_up(connection);
    return false;
}

void bbv_connection_open(struct bbv_connection *connection, const union bbv_address *address)
{
    if (reuse(connection, address))
        return;
    *connection = (struct bbv_connection){.address = *address};
    connection->error = bbv_keep_in_place(&connection->socket, bbv_connect(address));
}

static int send_gathered(int fd, const struct bbv_write *piece, bool more)
{
    char slice[SLICE];
    int error = 0;
    for (int64_t done = 0, bytes; !error && done < piece->bytes; done += bytes) {
        bytes = bbv_min(SLICE, piece->bytes - done);
        bbv_gather(piece->buffer, piece->skip + done, bytes, slice);
        error = bbv_send_all(fd, &(struct iovec){slice, (size_t)bytes}, 1,
                             more || done + bytes < piece->bytes);
    }
    return error;
}

void bbv_connection_send(struct bbv_connection *connection, struct bbv_request request,
                         const struct bbv_write *piece)
{
    BBV_REQUIRE(!connection->owed && !piece == !bbv_request_has_piece(&request));
    struct iovec parts[3] = {{&request, sizeof request}};
    bool gathered = piece && !bbv_layout_dense(piece->buffer.layout, piece->skip + piece->bytes);
    if (piece) {
        request.span = piece->span;
        request.origin = piece->origin;
        request.position = piece->position;
        request.bytes = piece->bytes;
        parts[2] = (struct iovec){(void *)(piece->buffer.address + piece->skip),
                                  gathered ? 0 : (size_t)piece->bytes};
    }
    if (piece && !bbv_one_run(piece) && !XXH128_isEqual(connection->layout, piece->view_digest)) {
        connection->layout = piece->view_digest;
        request.has_layout = true;
        request.word_count = piece->view->word_count;
        request.root = piece->view->root;
        request.size = piece->view->size;
        request.extent = piece->view->extent;
        parts[1] = (struct iovec){(void *)piece->view->words,
                                  (size_t)request.word_count * sizeof(int64_t)};
    }
    int fd = connection->socket.fd;
    int error = connection->error ? connection->error : bbv_request_sound(&request) ? 0 : -E2BIG;
    error =
        error ? error : bbv_send_all(fd, parts, BBV_COUNT(parts), gathered || request.unanswered);
    connection->error = error || !gathered ? error : send_gathered(fd, piece, request.unanswered);
    connection->owed = !request.unanswered;
}

int64_t bbv_connection_close(struct bbv_connection *connection)
{
    BBV_REQUIRE(connection->owed);
    int64_t answer = BBV_STILL_WORKING;
    int error = connection->error;
    while (!error && answer == BBV_STILL_WORKING)
        error = bbv_receive_all(connection->socket.fd, &answer, sizeof answer);
    connection->owed = false;
    struct place *place = error || answer < 0 ? NULL : make_place();
    if (!place) {
        hang_up(connection);
        return error ? error : bbv_max(answer, -EHWPOISON);
    }
    place->connection = *connection;
    place->full = true;
    atomic_flag_clear(&place->taken);
    return answer;
}

void bbv_connections_forget(void)
{
    for (struct place *place = places; place < places + IDLE_CONNECTIONS; place++)
        if (!atomic_flag_test_and_set(&place->taken)) {
            if (place->full)
                hang_up(&place->connection);
            place->full = false;
            atomic_flag_clear(&place->taken);
        }
}
