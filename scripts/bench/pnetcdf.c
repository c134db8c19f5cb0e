/* The output loop through PnetCDF, in collective mode. Growing variables are record variables. */
#include "loop.h"

#include <pnetcdf.h>

#define NC(call) require((call) == NC_NOERR, #call)
#define OFFSETS(of)                                                                                \
    ((MPI_Offset[]){(MPI_Offset)(of)[STEP], (MPI_Offset)(of)[ROW], (MPI_Offset)(of)[COLUMN]})

static int file;

void library_create(const struct loop *loop)
{
    const MPI_Offset *whole = OFFSETS(loop->whole);
    int dimensions[DIMENSIONS];
    NC(ncmpi_create(MPI_COMM_WORLD, loop->path, NC_64BIT_DATA, MPI_INFO_NULL, &file));
    NC(ncmpi_def_dim(file, "time", loop->growing ? NC_UNLIMITED : whole[STEP], dimensions));
    NC(ncmpi_def_dim(file, "y", whole[ROW], &dimensions[ROW]));
    NC(ncmpi_def_dim(file, "x", whole[COLUMN], &dimensions[COLUMN]));
    for (int i = 0; i < VARIABLES; i++)
        NC(ncmpi_def_var(file, loop->names[i], NC_UINT64, DIMENSIONS, dimensions, &(int){0}));
    NC(ncmpi_enddef(file));
}

void library_put(const struct loop *loop, int variable, struct slab slab, const uint64_t *data)
{
    const MPI_Offset *start = OFFSETS(slab.start);
    const MPI_Offset *count = OFFSETS(slab.count);
    const unsigned long long *values = (const unsigned long long *)data;
    if (!loop->batched) {
        NC(ncmpi_put_vara_ulonglong_all(file, variable, start, count, values));
        return;
    }
    NC(ncmpi_iput_vara_ulonglong(file, variable, start, count, values, NULL));
    if (variable == VARIABLES - 1)
        NC(ncmpi_wait_all(file, NC_REQ_ALL, NULL, NULL));
}

void library_open(const struct loop *loop)
{
    NC(ncmpi_open(MPI_COMM_SELF, loop->path, NC_NOWRITE, MPI_INFO_NULL, &file));
}

void library_get(int variable, uint64_t *data)
{
    NC(ncmpi_get_var_ulonglong_all(file, variable, (unsigned long long *)data));
}

void library_close(void)
{
    NC(ncmpi_close(file));
}
