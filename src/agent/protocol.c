#include "agent/protocol.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(BBV_PASSED * sizeof(int))];
};

int bbv_message_send(int socket, const struct bbv_message *message, int flags)
{
    union control control = {.room = {0}};
    struct iovec data = {(void *)message, sizeof *message};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1};
    size_t bytes = sizeof(int) * (message->passed[0] < 0 ? 0 : message->passed[1] < 0 ? 1 : 2);
    if (bytes) {
        control.header.cmsg_len = CMSG_LEN(bytes);
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        memcpy(control.room + CMSG_LEN(0), message->passed, bytes);
        packet.msg_control = &control;
        packet.msg_controllen = CMSG_SPACE(bytes);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, MSG_NOSIGNAL | flags)) < 0 ? bbv_errno() : 0;
}

int bbv_message_receive(int socket, struct bbv_message *message)
{
    union control control;
    struct iovec data = {message, sizeof *message};
    struct msghdr packet = {.msg_iov = &data,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof control};
    ssize_t length = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return bbv_errno();
    message->passed[0] = message->passed[1] = -1;
    if (CMSG_FIRSTHDR(&packet))
        memcpy(message->passed, control.room + CMSG_LEN(0), control.header.cmsg_len - CMSG_LEN(0));
    message->ledger.text[sizeof message->ledger.text - 1] = '\0';
    return length == sizeof *message ? 0 : -EPIPE;
}

int bbv_agent_socket(struct bbv_staging *staging, const char *name, bool listens)
{
    /* The directory's own path may be too long for a socket address. */
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s",
             bbv_staging_fd(staging), name);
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

static int clear_socket(void *staging, const char *name)
{
    int fd = bbv_agent_socket(staging, name, false);
    if (fd >= 0)
        close(fd);
    else if (fd == -ECONNREFUSED)
        unlinkat(bbv_staging_fd(staging), name, 0);
    return 0;
}

void bbv_agent_clear_sockets(struct bbv_staging *staging)
{
    int lock = bbv_staging_lock_agents(staging);
    if (lock >= 0)
        bbv_staging_each(staging, BBV_AGENT_SUFFIX, clear_socket, staging);
    bbv_staging_unlock(lock);
}
