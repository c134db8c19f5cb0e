#include "agent/protocol.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

int bbv_message_send(int socket, const struct bbv_message *message, int passed, int flags)
{
    union control control = {.room = {0}};
    struct iovec data = {(void *)message, sizeof *message};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1};
    if (passed >= 0) {
        control.header.cmsg_len = CMSG_LEN(sizeof passed);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.room + CMSG_LEN(0), &passed, sizeof passed);
        packet.msg_control = &control;
        packet.msg_controllen = sizeof control;
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL | flags)) < 0 ? bbv_errno() : 0;
}

int bbv_message_receive(int socket, struct bbv_message *message, int *passed)
{
    union control control;
    struct iovec data = {message, sizeof *message};
    struct msghdr packet = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    *passed = -1;
    ssize_t length = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return bbv_errno();
    if (CMSG_FIRSTHDR(&packet))
        memcpy(passed, control.room + CMSG_LEN(0), sizeof *passed);
    message->ledger[sizeof message->ledger - 1] = '\0';
    return length == sizeof *message ? 0 : -EPIPE;
}

int bbv_agent_socket(const struct bbv_staging *staging, const char *name, bool listens)
{
    /* The directory's own path may be too long for a socket address. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", staging->fd, name);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (listens ? SOCK_NONBLOCK : 0), 0);
    if (fd < 0)
        return bbv_errno();
    /* An agent that has stopped reading must not hold the program up for long. */
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 5}, sizeof(struct timeval));
    const struct sockaddr *any = (const struct sockaddr *)&address;
    if (listens ? !bind(fd, any, sizeof address) && !listen(fd, SOMAXCONN)
                : !TEMP_FAILURE_RETRY(connect(fd, any, sizeof address)))
        return fd;
    int error = bbv_errno();
    close(fd);
    return error;
}
