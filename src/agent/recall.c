#include "agent/recall.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* It completes <net/if.h>, and must come after it. */
#include <linux/if.h>

#define CONNECT_PATIENCE (4 * BBV_SECOND)
#define LANDING_PATIENCE (20 * BBV_SECOND)

int bbv_request_parse(const void *received, size_t length, int64_t file,
                      const uint8_t token[BBV_TOKEN_BYTES])
{
    struct bbv_request request = {.magic = BBV_RECALL_MAGIC};
    if (length > sizeof request)
        return -EACCES;
    memcpy(&request, received, length);
    if (request.magic != BBV_RECALL_MAGIC)
        return -EACCES;
    if (length < sizeof request)
        return 0;
    /* The time taken says nothing of where the tokens differ. */
    volatile unsigned difference = 0;
    for (size_t i = 0; i < BBV_TOKEN_BYTES; i++)
        difference |= (unsigned)(request.token[i] ^ token[i]);
    if (difference || request.file != file ||
        (request.question != BBV_ASK_END && request.question != BBV_ASK_LAND))
        return -EACCES;
    return (int)request.question;
}

static socklen_t length_of(const struct sockaddr *address)
{
    return address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

static bool usable(const struct ifaddrs *candidate, const char *interface, int family)
{
    const struct sockaddr *address = candidate->ifa_addr;
    if (!address || address->sa_family != family ||
        !(candidate->ifa_flags & (IFF_RUNNING | IFF_LOWER_UP)) ||
        (family == AF_INET6 &&
         IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr)))
        return false;
    return interface ? !strcmp(candidate->ifa_name, interface)
                     : !(candidate->ifa_flags & IFF_LOOPBACK);
}

int bbv_recall_address(const char *interface, struct bbv_address *address)
{
    struct ifaddrs *all;
    if (getifaddrs(&all))
        return bbv_errno();
    static const int FAMILIES[] = {AF_INET, AF_INET6};
    int error = -ENODEV;
    for (size_t i = 0; i < BBV_COUNT(FAMILIES); i++)
        for (const struct ifaddrs *each = all; error && each; each = each->ifa_next)
            if (usable(each, interface, FAMILIES[i])) {
                memcpy(&address->socket, each->ifa_addr, length_of(each->ifa_addr));
                error = 0;
            }
    freeifaddrs(all);
    return error;
}

static int new_socket(const struct sockaddr *address)
{
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return fd < 0 ? bbv_errno() : fd;
}

int bbv_recall_listen(const char *interface, struct bbv_address *address)
{
    struct sockaddr *own = &address->socket.any;
    int error = bbv_recall_address(interface, address);
    int fd = error ? error : new_socket(own);
    if (fd < 0)
        return fd;
    socklen_t length = length_of(own);
    if (!bind(fd, own, length) && !listen(fd, SOMAXCONN) && !getsockname(fd, own, &length))
        return fd;
    error = bbv_errno();
    close(fd);
    return error;
}

static int wait_for(int fd, short events, int64_t patience)
{
    for (int64_t deadline = bbv_now() + patience;;) {
        int64_t left = bbv_max(deadline - bbv_now(), 0) / BBV_MILLISECOND;
        int ready = poll(&(struct pollfd){fd, events, 0}, 1, (int)left);
        if (ready >= 0 || errno != EINTR)
            return ready > 0 ? 0 : ready ? bbv_errno() : -ETIMEDOUT;
    }
}

int bbv_recall_ask(const struct bbv_address *address, enum bbv_question question)
{
    const struct sockaddr *peer = &address->socket.any;
    int fd = new_socket(peer);
    if (fd < 0)
        return fd;
    struct bbv_request request = {BBV_RECALL_MAGIC, question, address->file, {0}};
    memcpy(request.token, address->token, sizeof request.token);
    int error = connect(fd, peer, length_of(peer)) && errno != EINPROGRESS
                    ? bbv_errno()
                    : wait_for(fd, POLLOUT, CONNECT_PATIENCE);
    if (!error && send(fd, &request, sizeof request, MSG_NOSIGNAL) != sizeof request)
        error = bbv_errno();
    if (error)
        close(fd);
    return error ? error : fd;
}

int64_t bbv_recall_answer(int connection, enum bbv_question question)
{
    if (connection < 0)
        return connection;
    int64_t reply = BBV_STILL_LANDING;
    int error = 0;
    for (size_t have = 0; !error && (have || reply == BBV_STILL_LANDING); have %= sizeof reply) {
        error = wait_for(connection, POLLIN,
                         question == BBV_ASK_LAND ? LANDING_PATIENCE : CONNECT_PATIENCE);
        ssize_t got = error ? 0 : recv(connection, (char *)&reply + have, sizeof reply - have, 0);
        if (got > 0)
            have += (size_t)got;
        else if (!error && (!got || errno != EAGAIN))
            error = got ? bbv_errno() : -ECONNRESET;
    }
    close(connection);
    return error ? error : bbv_max(reply, -EHWPOISON);
}

int bbv_recall_probe(const struct bbv_address *address)
{
    return (int)bbv_min(bbv_recall_answer(bbv_recall_ask(address, BBV_ASK_END), BBV_ASK_END), 0);
}
