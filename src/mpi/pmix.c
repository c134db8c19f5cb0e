#include "mpi/pmix.h"

#include "agent/protocol.h"
#include "base/scheduler.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/select.h>
#include <unistd.h>

/* PMIX_SERVER_URI, followed by a version, ends in the server's port. */
static long server_port(void)
{
    static const char NAME[] = "PMIX_SERVER_URI";
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, NAME, strlen(NAME)) && strstr(*entry, "tcp4://"))
            return strtol(strrchr(*entry, ':') + 1, NULL, 10);
    return 0;
}

void bbv_pmix_lend_connection(void)
{
    char *rest = getenv(BBV_TASK_VARIABLE);
    long port = rest ? server_port() : 0;
    if (!port)
        return;
    int task = (int)strtol(rest, &rest, 10);
    struct bbv_identity identity;
    if (bbv_identify(task, &identity) || identity.inode != strtoull(rest, NULL, 10))
        return;
    for (int fd = 0; fd < FD_SETSIZE; fd++) {
        struct sockaddr_in peer = {0};
        if (!getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) &&
            peer.sin_family == AF_INET && ntohs(peer.sin_port) == port)
            bbv_message_send(task, &(struct bbv_message){.passed = {fd, -1}}, MSG_DONTWAIT);
    }
}
