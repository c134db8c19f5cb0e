/* How the ranks that have opened a file choose, as one, whether and how to stage it. */
#ifndef BBV_BALLOT_H
#define BBV_BALLOT_H

#include "mpi/claim.h"
#include "mpi/destination.h"
#include "mpi/file.h"
#include "mpi/hints.h"

/* What a rank knows before MPI opens the file. */
struct bbv_opening {
    MPI_Comm comm;
    MPI_Info info;
    int rank, size;
    bool partial; /* the communicator is not the whole job */
    struct bbv_free_descriptors before;
    bool looked; /* at the name, and `past` is what it found */
    struct bbv_past past;
};

/* Reduced by maximum. */
struct bbv_ballot {
    struct bbv_team_bid team;
    struct bbv_mpi_facts facts;
    int64_t mode, stage, consistency, negated_window, remote, on_nfs, reports, eager, partial;
    int64_t found, unfound; /* MPI's descriptor */
    int64_t inode, negated_inode, network, negated_network, block_size, size;
    int64_t existed, recent, has_token, strange_node;
    int64_t secret[BBV_SECRET_BYTES / 8];
    int64_t unmanaged;  /* the reason */
    int64_t complainer; /* the number of ranks less the first whose staging directory is unusable */
    int64_t marked;     /* the destination may have markers */
    int64_t error;
};

/* Collective. Fills in the file's team and what is agreed, and joins the node's ledger. `file` is
 * NULL on a rank that has no memory for it. */
int bbv_hold_ballot(struct bbv_file *file, const struct bbv_opening *opening,
                    struct bbv_ballot *agreed);

#endif
