#include "agent/network.h"

#include "agent/wire.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define CONNECT_PATIENCE (4 * BBV_SECOND)

static socklen_t length_of(const union bbv_address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->v4 : sizeof address->v6;
}

/* An accepted connection inherits the option. */
static int new_socket(const union bbv_address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return bbv_errno();
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

static int or_close(int fd, int error)
{
    if (error)
        close(fd);
    return error ? error : fd;
}

int bbv_listen(union bbv_address *address)
{
    int fd = new_socket(address);
    socklen_t length = length_of(address);
    return fd < 0 ? fd
                  : or_close(fd, bind(fd, &address->any, length) || listen(fd, SOMAXCONN) ||
                                         getsockname(fd, &address->any, &length)
                                     ? bbv_errno()
                                     : 0);
}

int bbv_await_socket(int fd, short events, int64_t patience)
{
    for (int64_t deadline = bbv_now() + patience, left = patience;;
         left = bbv_max(deadline - bbv_now(), 0)) {
        int ready = poll(&(struct pollfd){fd, events, 0}, 1, (int)(left / BBV_MILLISECOND));
        if (ready >= 0 || errno != EINTR)
            return ready > 0 ? 0 : ready ? bbv_errno() : -ETIMEDOUT;
    }
}

int bbv_connect(const union bbv_address *address)
{
    int fd = new_socket(address);
    /* What a killed process has not yet got across must not arrive later. */
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1}, sizeof(struct linger));
    return fd < 0
               ? fd
               : or_close(fd, connect(fd, &address->any, length_of(address)) && errno != EINPROGRESS
                                  ? bbv_errno()
                                  : bbv_await_socket(fd, POLLOUT, CONNECT_PATIENCE));
}

/* An agent that has yet to turn to this connection shows life, and sends nothing else meanwhile. */
static int await_room(int fd)
{
    int64_t signs[64];
    int error;
    while ((error = bbv_await_socket(fd, POLLOUT, BBV_PATIENCE)) == -ETIMEDOUT &&
           recv(fd, signs, sizeof signs, MSG_DONTWAIT) > 0)
        continue;
    return error;
}

int bbv_send_all(int fd, struct iovec *parts, size_t count, bool more)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    while (message.msg_iovlen) {
        ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT | (more ? MSG_MORE : 0));
        int error = sent >= 0 ? 0 : errno == EAGAIN ? await_room(fd) : bbv_errno();
        if (error)
            return error;
        size_t left = sent < 0 ? 0 : (size_t)sent;
        for (; message.msg_iovlen && left >= message.msg_iov->iov_len; message.msg_iovlen--)
            left -= message.msg_iov++->iov_len;
        if (left)
            *message.msg_iov = (struct iovec){(char *)message.msg_iov->iov_base + left,
                                              message.msg_iov->iov_len - left};
    }
    return 0;
}

int bbv_receive_all(int fd, void *data, size_t bytes)
{
    for (size_t have = 0; have < bytes;) {
        ssize_t got = recv(fd, (char *)data + have, bytes - have, MSG_DONTWAIT);
        int error = got > 0           ? 0
                    : !got            ? -ECONNRESET
                    : errno == EAGAIN ? bbv_await_socket(fd, POLLIN, BBV_PATIENCE)
                                      : bbv_errno();
        if (error)
            return error;
        have += got > 0 ? (size_t)got : 0;
    }
    return 0;
}
