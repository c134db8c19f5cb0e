/* TCP between nodes: which interface to use, and sockets that never wait for long. */
#ifndef BBV_NETWORK_H
#define BBV_NETWORK_H

#include "store/sharing.h"

#include <net/if.h>
#include <sys/uio.h>

struct bbv_interface {
    char name[IF_NAMESIZE];
    int64_t megabits; /* 0 if it does not say */
    union bbv_address address;
};

/* The interface of that name or, with NULL, the one that MPI's own traffic would prefer. */
int bbv_interface_choose(const char *name, struct bbv_interface *chosen);

/* Both return a descriptor. Listening fills in the port. */
int bbv_listen(union bbv_address *address);
int bbv_connect(const union bbv_address *address);

/* Both move all of the bytes, or fail after BBV_PATIENCE without progress. */
int bbv_send_all(int fd, struct iovec *parts, size_t count, bool more);
int bbv_receive_all(int fd, void *data, size_t bytes);

/* 0 once one of the events has come, or -ETIMEDOUT. */
int bbv_await_socket(int fd, short events, int64_t patience);

#endif
