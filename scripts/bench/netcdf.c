/* The output loop through netCDF-4, with its defaults, which fill each variable first. */
#include "loop.h"

#include <netcdf.h>
#include <netcdf_par.h>

#define NC(call) require((call) == NC_NOERR, #call)

static int file;

void library_create(const struct loop *loop)
{
    int dimensions[DIMENSIONS];
    NC(nc_create_par(loop->path, NC_NETCDF4, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
    NC(nc_def_dim(file, "time", loop->growing ? NC_UNLIMITED : loop->whole[STEP], dimensions));
    NC(nc_def_dim(file, "y", loop->whole[ROW], &dimensions[ROW]));
    NC(nc_def_dim(file, "x", loop->whole[COLUMN], &dimensions[COLUMN]));
    for (int i = 0; i < VARIABLES; i++) {
        NC(nc_def_var(file, loop->names[i], NC_UINT64, DIMENSIONS, dimensions, &(int){0}));
        if (loop->chunked)
            NC(nc_def_var_chunking(file, i, NC_CHUNKED,
                                   (size_t[]){1, loop->whole[ROW], loop->whole[COLUMN]}));
        if (loop->collective)
            NC(nc_var_par_access(file, i, NC_COLLECTIVE));
    }
    NC(nc_enddef(file));
}

void library_put(const struct loop *loop, int variable, struct slab slab, const uint64_t *data)
{
    (void)loop;
    NC(nc_put_vara(file, variable, slab.start, slab.count, data));
}

void library_open(const struct loop *loop)
{
    NC(nc_open(loop->path, NC_NOWRITE, &file));
}

void library_get(int variable, uint64_t *data)
{
    NC(nc_get_var(file, variable, data));
}

void library_close(void)
{
    NC(nc_close(file));
}
