/* pnetcdf CASE FILE VARIABLES: fill mode, a redef that moves data, and independent mode. */
#include "support/check.h"

#include <pnetcdf.h>
#include <stdbool.h>
#include <string.h>

#define ROWS 90
#define COLUMNS 78 /* for each rank */

static int value_of(int variable, int row, int column, int round)
{
    return round * 100000000 + variable * 30000 + row * 300 + column;
}

static void put(int file, int variable, int owner, int rows, int round, bool collective)
{
    static int values[ROWS][COLUMNS];
    for (int row = 0; row < rows; row++)
        for (int column = 0; column < COLUMNS; column++)
            values[row][column] = value_of(variable, row, owner * COLUMNS + column, round);
    OK((collective ? ncmpi_put_vara_int_all : ncmpi_put_vara_int)(
        file, variable, (MPI_Offset[]){0, (MPI_Offset)owner * COLUMNS},
        (MPI_Offset[]){rows, COLUMNS}, values[0]));
}

static void check_file(const char *path, int variables, bool filled, bool independent)
{
    int file;
    int width = COLUMNS * world_size();
    int *found = calloc((size_t)ROWS * (size_t)width, sizeof *found);
    OK(ncmpi_open(MPI_COMM_WORLD, path, NC_NOWRITE, MPI_INFO_NULL, &file));
    for (int variable = 0; variable < variables; variable++) {
        OK(ncmpi_get_var_int_all(file, variable, found));
        for (int i = 0; i < ROWS * width; i++)
            EQUAL(found[i],
                  filled && i / width == ROWS - 1
                      ? NC_FILL_INT
                      : value_of(variable, i / width, i % width, independent && i < width));
    }
    OK(ncmpi_close(file));
    free(found);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    bool filled = !strcmp(argv[1], "fill");
    bool independent = !strcmp(argv[1], "independent");
    int variables = (int)strtol(argv[3], NULL, 10);
    int file;
    int dimensions[2];
    double began = MPI_Wtime();
    OK(ncmpi_create(MPI_COMM_WORLD, argv[2], NC_CLOBBER | NC_64BIT_DATA, MPI_INFO_NULL, &file));
    OK(ncmpi_set_fill(file, filled ? NC_FILL : NC_NOFILL, NULL));
    OK(ncmpi_def_dim(file, "y", ROWS, &dimensions[0]));
    OK(ncmpi_def_dim(file, "x", (MPI_Offset)COLUMNS * world_size(), &dimensions[1]));
    for (int i = 0; i < variables; i++) {
        char name[32];
        snprintf(name, sizeof name, "v%d", i);
        OK(ncmpi_def_var(file, name, NC_INT, 2, dimensions, &(int){0}));
    }
    OK(ncmpi_enddef(file));
    for (int i = 0; i < variables; i++)
        put(file, i, world_rank(), ROWS - filled, 0, true);

    if (!strcmp(argv[1], "redef")) {
        static char history[20000];
        memset(history, 'h', sizeof history);
        OK(ncmpi_redef(file));
        OK(ncmpi_put_att_text(file, NC_GLOBAL, "history", sizeof history, history));
        OK(ncmpi_enddef(file));
    }
    if (independent) {
        OK(ncmpi_begin_indep_data(file));
        for (int i = 0; i < variables; i++)
            put(file, i, (world_rank() + 1) % world_size(), 1, 1, false);
        OK(ncmpi_end_indep_data(file));
    }
    OK(ncmpi_close(file));
    if (!world_rank())
        printf("seconds %f\n", MPI_Wtime() - began);
    check_file(argv[2], variables, filled, independent);
    return MPI_Finalize();
}
