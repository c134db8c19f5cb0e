/* Keeps one whole checkpoint at all times without waiting for the file system.
 *
 *     mpicc checkpoint.c $(pkg-config --cflags --libs bbview) -o checkpoint
 *     BBVIEW_MODE=burst mpirun -n 2 ./checkpoint
 */
#include <bbview.h>

#include <stdio.h>

enum {
    CELLS = 1000,
    STEPS = 3
};

static int write_checkpoint(const char *name, const double *field, int rank)
{
    MPI_File file;
    if (MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                      &file))
        return 1;
    int failed = MPI_File_write_at_all(file, (MPI_Offset)sizeof *field * CELLS * rank, field, CELLS,
                                       MPI_DOUBLE, MPI_STATUS_IGNORE);
    struct bbview_counters counters;
    if (rank == 0 && bbview_get_counters(file, &counters) == MPI_SUCCESS)
        printf("%s: rank 0 staged %lld bytes\n", name, (long long)counters.bytes_staged);
    return MPI_File_close(&file) || failed;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    static double field[CELLS];
    char names[STEPS][32];
    int failed = 0;
    for (int step = 0; step < STEPS && !failed; step++) {
        snprintf(names[step], sizeof names[step], "step-%d.ckpt", step);
        failed = write_checkpoint(names[step], field, rank);
        for (int i = 0; i < CELLS; i++)
            field[i] += rank + 1;
        if (!failed && rank == 0 && step > 0 && bbview_wait(names[step]) == MPI_SUCCESS)
            remove(names[step - 1]);
    }
    return MPI_Finalize() || failed;
}
