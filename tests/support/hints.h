/* The hints of the MPI standard, ROMIO and OMPIO, for random tests to choose from. */
#ifndef TEST_HINTS_H
#define TEST_HINTS_H

#include "random.h"

#include <mpi.h>
#include <stddef.h>

#define SWITCH "enable", "disable", "automatic"
#define TRUTH "true", "false", "true"

static const struct {
    const char *key, *values[3];
} HINTS[] = {
    {"access_style", {"write_mostly", "random", "read_once,sequential"}},
    {"cb_block_size", {"64", "1000", "1048576"}},
    {"cb_buffer_size", {"1000", "4096", "1048576"}},
    {"cb_config_list", {"*:1", "*:2", "*:*"}},
    {"cb_nodes", {"1", "2", "3"}},
    {"collective_buffering", {TRUTH}},
    {"direct_read", {TRUTH}},
    {"direct_write", {TRUTH}},
    {"file_perm", {"0600", "0644", "0666"}},
    {"ind_rd_buffer_size", {"100", "4096", "1048576"}},
    {"ind_wr_buffer_size", {"100", "4096", "1048576"}},
    {"mpiio_coll_contiguous", {TRUTH}},
    {"mpiio_concurrency", {TRUTH}},
    {"nb_proc", {"1", "2", "16"}},
    {"num_io_nodes", {"1", "2", "16"}},
    {"romio_cb_alltoall", {SWITCH}},
    {"romio_cb_ds_threshold", {"0", "2", "100"}},
    {"romio_cb_fr_alignment", {"1", "64", "4096"}},
    {"romio_cb_fr_type", {"aar", "fsize", "1024"}},
    {"romio_cb_read", {SWITCH}},
    {"romio_cb_write", {SWITCH}},
    {"romio_ds_read", {SWITCH}},
    {"romio_ds_write", {SWITCH}},
    {"romio_lustre_co_ratio", {"1", "2", "4"}},
    {"romio_lustre_coll_threshold", {"0", "100", "4096"}},
    {"romio_lustre_ds_in_coll", {SWITCH}},
    {"romio_min_fdomain_size", {"1", "512", "8192"}},
    {"romio_synchronized_flush", {SWITCH}},
    {"romio_visibility_immediate", {TRUTH}},
    {"start_iodevice", {"0", "1", "2"}},
    {"stripe_size", {"512", "4096", "1048576"}},
    {"stripe_width", {"1", "2", "8"}},
    {"striping_factor", {"1", "2", "8"}},
    {"striping_unit", {"512", "4096", "1048576"}},
};

/* Left out are romio_no_indep_rw, which is a promise that the caller must keep, and romio_cb_pfr,
 * under which ROMIO's own collective writes abort. */
static inline void add_random_hints(uint64_t *seed, MPI_Info info)
{
    for (size_t i = 0; i < sizeof HINTS / sizeof *HINTS; i++)
        if (random_chance(seed, 25))
            MPI_Info_set(info, HINTS[i].key, HINTS[i].values[random_in(seed, 0, 2)]);
}

#endif
