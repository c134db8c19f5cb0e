/* The output loop through HDF5, with its defaults. A chunk is one step of one variable. */
#include "loop.h"

#include <hdf5.h>

#define H5(call) checked(call, #call)
#define SIZES(first, of) ((hsize_t[]){first, (of)[ROW], (of)[COLUMN]})

static hid_t file, transfer, datasets[VARIABLES];

static hid_t checked(hid_t result, const char *what)
{
    require(result >= 0, what);
    return result;
}

void library_create(const struct loop *loop)
{
    hid_t access = H5(H5Pcreate(H5P_FILE_ACCESS));
    H5(H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL));
    file = H5(H5Fcreate(loop->path, H5F_ACC_TRUNC, H5P_DEFAULT, access));
    transfer = H5(H5Pcreate(H5P_DATASET_XFER));
    if (loop->collective)
        H5(H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE));
    hid_t creation = H5(H5Pcreate(H5P_DATASET_CREATE));
    if (loop->chunked)
        H5(H5Pset_chunk(creation, DIMENSIONS, SIZES(1, loop->whole)));
    hid_t space =
        H5(H5Screate_simple(DIMENSIONS, SIZES(loop->growing ? 0 : loop->whole[STEP], loop->whole),
                            loop->growing ? SIZES(H5S_UNLIMITED, loop->whole) : NULL));
    for (int i = 0; i < VARIABLES; i++)
        datasets[i] = H5(H5Dcreate2(file, loop->names[i], H5T_NATIVE_UINT64, space, H5P_DEFAULT,
                                    creation, H5P_DEFAULT));
    H5(H5Sclose(space));
    H5(H5Pclose(creation));
    H5(H5Pclose(access));
}

void library_put(const struct loop *loop, int variable, struct slab slab, const uint64_t *data)
{
    if (loop->growing)
        H5(H5Dset_extent(datasets[variable], SIZES(slab.start[STEP] + 1, loop->whole)));
    hid_t memory = H5(H5Screate_simple(DIMENSIONS, SIZES(1, slab.count), NULL));
    hid_t space = H5(H5Dget_space(datasets[variable]));
    H5(H5Sselect_hyperslab(space, H5S_SELECT_SET, SIZES(slab.start[STEP], slab.start), NULL,
                           SIZES(1, slab.count), NULL));
    H5(H5Dwrite(datasets[variable], H5T_NATIVE_UINT64, memory, space, transfer, data));
    H5(H5Sclose(space));
    H5(H5Sclose(memory));
}

void library_open(const struct loop *loop)
{
    file = H5(H5Fopen(loop->path, H5F_ACC_RDONLY, H5P_DEFAULT));
    for (int i = 0; i < VARIABLES; i++)
        datasets[i] = H5(H5Dopen2(file, loop->names[i], H5P_DEFAULT));
}

void library_get(int variable, uint64_t *data)
{
    H5(H5Dread(datasets[variable], H5T_NATIVE_UINT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
}

void library_close(void)
{
    for (int i = 0; i < VARIABLES; i++)
        H5(H5Dclose(datasets[i]));
    H5(H5Fclose(file));
}
