/* The one function that writes staged data to a destination, and its two outlets: MPI, where ranks
 * lend a handle, and a descriptor. */
#ifndef BBV_OUTLET_H
#define BBV_OUTLET_H

#include "base/base.h"

struct bbv_outlet {
    int fd;
    bool disposable; /* nothing else will write through `fd`, so its flags may be changed */
    bool locks;      /* another node may be sieving, under a byte-range lock */

    /* Asked before each write. An error ends the landing. */
    int (*permit)(void *context, int64_t bytes);
    void *permit_context;

    /* Writes through MPI; `together`, as all ranks do. Returns how many bytes are sure to be
     * written. The rest go through the descriptor, which also tells why MPI failed. */
    int64_t (*mpi)(void *context, struct bbv_span extent, const char *data, bool together);
    void *mpi_context;

    int writing; /* `fd`, or a descriptor that suits the amount better */
};

int bbv_outlet_open(struct bbv_outlet *outlet, int64_t bytes);
int bbv_outlet_close(struct bbv_outlet *outlet);

/* Bracket the writes of one window. */
int bbv_outlet_lock(const struct bbv_outlet *outlet, struct bbv_span span);
void bbv_outlet_unlock(const struct bbv_outlet *outlet, struct bbv_span span);

int bbv_outlet_write(const struct bbv_outlet *outlet, struct bbv_span extent, const char *data,
                     bool together);

#endif
