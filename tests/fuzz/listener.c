/* Fuzzes a running agent through its recall port, on loopback. Only the one right request may get
 * an answer, and the agent must still give that afterwards. */
#include "agent/client.h"
#include "agent/peers.h"
#include "agent/recall.h"
#include "agent/server.h"
#include "fuzz.h"
#include "recovery/recover.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#define NAME "fuzz.agent"

static struct bbv_staging staging;
static struct bbv_address address;

static void *serve(void *socket)
{
    bbv_agent_serve(&staging, NAME, *(int *)socket);
    abort();
}

static void start_agent(void)
{
    static struct bbv_agent_link link;
    static struct bbv_ledger ledger;
    static int door;
    int destination = open("destination", O_WRONLY | O_CREAT, 0600);
    MUST(!bbv_staging_open(&staging, ".", true));
    MUST(!bbv_attach(&ledger, &staging, (struct bbv_identity){1, 1}, destination, &(int){0}));
    bbv_peers_join(&ledger, 1, false);
    door = bbv_agent_socket(&staging, NAME, true);
    bbv_agent_link_start(&link, &staging, "");
    link.socket = bbv_agent_socket(&staging, NAME, false);
    pthread_t thread;
    MUST(link.socket >= 0 && !pthread_create(&thread, NULL, serve, &door));
    MUST(!bbv_agent_attend(&link, &ledger, destination, &(int64_t){0}));
    MUST(!bbv_agent_listen(&link, &ledger, "lo", &address));
}

/* Sends bytes in two parts, and says whether an answer came. */
static bool answered(const void *bytes, size_t length, size_t first_part)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    /* libFuzzer's timer interrupts calls. */
    MUST(!TEMP_FAILURE_RETRY(connect(fd, &address.socket.any, sizeof address.socket.v4)) ||
         errno == EISCONN);
    /* Resetting the connection leaves no port waiting. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    send(fd, bytes, first_part, MSG_NOSIGNAL);
    send(fd, (const char *)bytes + first_part, length - first_part, MSG_NOSIGNAL);
    shutdown(fd, SHUT_WR);
    int64_t reply;
    ssize_t got = TEMP_FAILURE_RETRY(recv(fd, &reply, sizeof reply, MSG_WAITALL));
    close(fd);
    return got > 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!staging.usage)
        start_agent();
    struct bbv_request right = {BBV_RECALL_MAGIC, BBV_ASK_END, address.file, {0}};
    memcpy(right.token, address.token, sizeof right.token);

    /* The input says how the request differs from the right one, which it could never guess. */
    struct input input = {data, size};
    uint8_t bytes[4096] = {0};
    size_t split = take(&input, 1);
    size_t length = input.size < sizeof bytes ? input.size : sizeof bytes;
    memcpy(bytes, &right, sizeof right);
    for (size_t i = 0; i < length; i++)
        bytes[i] ^= input.data[i];
    struct bbv_request sent;
    memcpy(&sent, bytes, sizeof sent);
    sent.question = sent.question == BBV_ASK_LAND ? BBV_ASK_END : sent.question;
    bool valid = length >= sizeof sent && !memcmp(&sent, &right, sizeof sent);

    bool answer = answered(bytes, length, split < length ? split : length);
    MUST(answer == valid || (valid && length > sizeof sent));
    MUST(answered(&right, sizeof right, 0));
    return 0;
}
