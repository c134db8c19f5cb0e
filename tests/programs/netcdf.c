/* netcdf FILE: netCDF-4 with its defaults, which fill a chunked variable before it is written. */
#include "support/check.h"

#include <netcdf.h>
#include <netcdf_par.h>

#define LENGTH 500 /* for each rank */
#define RECORDS 4

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    size_t total = (size_t)LENGTH * (size_t)world_size();
    int file;
    int dimensions[2];
    int variable;
    OK(nc_create_par(argv[1], NC_NETCDF4, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
    OK(nc_def_dim(file, "time", NC_UNLIMITED, &dimensions[0]));
    OK(nc_def_dim(file, "x", total + 1, &dimensions[1]));
    OK(nc_def_var(file, "field", NC_INT, 2, dimensions, &variable));
    OK(nc_enddef(file));
    OK(nc_var_par_access(file, variable, NC_COLLECTIVE));
    int *values = calloc(total + 1, sizeof *values);
    for (size_t record = 0; record < RECORDS; record++) {
        size_t start[] = {record, (size_t)world_rank() * LENGTH};
        for (size_t i = 0; i < LENGTH; i++)
            values[i] = (int)(record * total + start[1] + i);
        OK(nc_put_vara_int(file, variable, start, (size_t[]){1, LENGTH}, values));
    }
    OK(nc_close(file));

    OK(nc_open_par(argv[1], NC_NOWRITE, MPI_COMM_WORLD, MPI_INFO_NULL, &file));
    for (size_t record = 0; record < RECORDS; record++) {
        OK(nc_get_vara_int(file, variable, (size_t[]){record, 0}, (size_t[]){1, total + 1},
                           values));
        for (size_t i = 0; i <= total; i++)
            EQUAL(values[i], i < total ? (int)(record * total + i) : NC_FILL_INT);
    }
    OK(nc_close(file));
    free(values);
    return MPI_Finalize();
}
