/* hdf5 CASE FILE: what parallel HDF5 does that MPI's sync rule alone does not cover. Each case
 * reads its data back, before and after closing. */
#include "support/check.h"

#include <hdf5.h>
#include <stdbool.h>
#include <string.h>

#define ROWS 64
#define COLUMNS 48 /* for each rank */
#define FILL (-7)

static int rank, ranks;

static hid_t transfer(bool collective)
{
    hid_t list = H5Pcreate(H5P_DATASET_XFER);
    H5Pset_dxpl_mpio(list, collective ? H5FD_MPIO_COLLECTIVE : H5FD_MPIO_INDEPENDENT);
    return list;
}

static hid_t create_dataset(hid_t file, const char *name, bool chunked, bool filled,
                            bool compressed)
{
    hid_t space = H5Screate_simple(2, (hsize_t[]){ROWS, (hsize_t)COLUMNS * ranks}, NULL);
    hid_t list = H5Pcreate(H5P_DATASET_CREATE);
    if (chunked)
        H5Pset_chunk(list, 2, (hsize_t[]){ROWS / 2, 32});
    if (compressed)
        H5Pset_deflate(list, 1);
    if (filled)
        H5Pset_fill_value(list, H5T_NATIVE_INT, &(int){FILL});
    hid_t dataset = H5Dcreate2(file, name, H5T_NATIVE_INT, space, H5P_DEFAULT, list, H5P_DEFAULT);
    CHECK(dataset >= 0);
    H5Pclose(list);
    H5Sclose(space);
    return dataset;
}

/* Writes this rank's columns of every `step`th row from `first` on. */
static void write_rows(hid_t dataset, int first, int step, bool collective)
{
    static int values[ROWS][COLUMNS];
    for (int row = 0; row < ROWS / step; row++)
        for (int column = 0; column < COLUMNS; column++)
            values[row][column] = (first + row * step) * 1000 + rank * COLUMNS + column;
    hsize_t count[] = {(hsize_t)(ROWS / step), COLUMNS};
    hid_t memory = H5Screate_simple(2, count, NULL);
    hid_t space = H5Dget_space(dataset);
    H5Sselect_hyperslab(space, H5S_SELECT_SET, (hsize_t[]){(hsize_t)first, (hsize_t)rank * COLUMNS},
                        (hsize_t[]){(hsize_t)step, 1}, count, NULL);
    hid_t list = transfer(collective);
    OK(H5Dwrite(dataset, H5T_NATIVE_INT, memory, space, list, values));
    H5Pclose(list);
    H5Sclose(space);
    H5Sclose(memory);
}

static void check_dataset(hid_t file, const char *name, bool odd_rows_written)
{
    hid_t dataset = H5Dopen2(file, name, H5P_DEFAULT);
    int *found = calloc((size_t)ROWS * COLUMNS * ranks, sizeof(int));
    OK(H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, found));
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS * ranks; column++)
            EQUAL(found[row * COLUMNS * ranks + column],
                  row % 2 && !odd_rows_written ? FILL : row * 1000 + column);
    free(found);
    H5Dclose(dataset);
}

static void make_groups(hid_t file, int count, bool create)
{
    for (int i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "group-%d", i);
        OK(H5Gclose(create ? H5Gcreate2(file, name, H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT)
                           : H5Gopen2(file, name, H5P_DEFAULT)));
    }
}

/* For the benchmark. */
static void write_many(hid_t access, const char *path, bool collective)
{
    enum {
        DATASETS = 200
    };
    char names[DATASETS][16];
    double began = MPI_Wtime();
    hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, access);
    for (int i = 0; i < DATASETS; i++) {
        snprintf(names[i], sizeof names[i], "field-%d", i);
        hid_t dataset = create_dataset(file, names[i], false, false, false);
        write_rows(dataset, 0, 1, collective);
        H5Dclose(dataset);
    }
    OK(H5Fclose(file));
    if (!rank)
        printf("seconds %f\n", MPI_Wtime() - began);
    file = H5Fopen(path, H5F_ACC_RDONLY, access);
    for (int i = 0; i < DATASETS; i++)
        check_dataset(file, names[i], true);
    OK(H5Fclose(file));
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    rank = world_rank();
    ranks = world_size();
    const char *name = argv[1];
    bool compressed = strstr(name, "compressed");
    bool filled = strstr(name, "fill");
    bool chunked = compressed || strstr(name, "chunked");
    int groups = strstr(name, "groups") ? 4000 : 0;
    hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    if (strstr(name, "timed")) {
        write_many(access, argv[2], !strstr(name, "independent"));
        return MPI_Finalize();
    }
    hid_t file = H5Fcreate(argv[2], H5F_ACC_TRUNC, H5P_DEFAULT, access);

    hid_t plain = create_dataset(file, "plain", false, false, false);
    write_rows(plain, 0, 1, true);
    H5Dclose(plain);
    hid_t dataset = create_dataset(file, "data", chunked, filled, compressed);
    write_rows(dataset, 0, 2, !strstr(name, "independent"));
    if (!filled)
        write_rows(dataset, 1, 2, true);
    if (strstr(name, "left-open"))
        return MPI_Finalize();
    H5Dclose(dataset);
    make_groups(file, groups, true);
    for (int round = 0; round < 2; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        check_dataset(file, "plain", true);
        check_dataset(file, "data", !filled);
        make_groups(file, groups, false);
        OK(H5Fclose(file));
        file = round ? file : H5Fopen(argv[2], H5F_ACC_RDONLY, access);
    }
    H5Pclose(access);
    return MPI_Finalize();
}
