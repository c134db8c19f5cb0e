#include "cases.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

const char *path;
int rank, ranks;

MPI_File open_on(MPI_Comm comm, const char *name, int amode)
{
    MPI_File file;
    OK(MPI_File_open(comm, name, amode, MPI_INFO_NULL, &file));
    return file;
}

MPI_File open_new(void)
{
    return open_on(MPI_COMM_WORLD, path, NEW);
}

struct bbview_counters counters_of(MPI_File file)
{
    struct bbview_counters counters;
    OK(bbview_get_counters(file, &counters));
    return counters;
}

int *sequence(int first, int count)
{
    int *values = malloc(((size_t)count + 1) * sizeof *values);
    for (int i = 0; i < count; i++)
        values[i] = first + i;
    return values;
}

int write_dealt(MPI_File file, int first, int count, int run)
{
    MPI_Datatype block;
    MPI_Datatype tile;
    MPI_Type_contiguous(run, MPI_INT, &block);
    MPI_Type_create_resized(block, 0, (MPI_Aint)4 * run * ranks, &tile);
    MPI_Type_commit(&tile);
    OK(MPI_File_set_view(file, (MPI_Offset)4 * run * rank, MPI_INT, tile, "native", MPI_INFO_NULL));
    MPI_Type_free(&tile);
    MPI_Type_free(&block);
    int *values = sequence(0, count);
    for (int i = 0; i < count; i++)
        values[i] = first + (i / run * ranks + rank) * run + i % run;
    int code = MPI_File_write_all(file, values, count, MPI_INT, IGNORE);
    free(values);
    return code;
}

void check_sequence(const char *name, int first, int count)
{
    FILE *file = fopen(name, "rb");
    CHECK(file);
    int *found = sequence(0, count);
    EQUAL(fread(found, sizeof *found, (size_t)count + 1, file), count);
    for (int i = 0; i < count; i++)
        EQUAL(found[i], first + i);
    free(found);
    fclose(file);
}

void pause_for(int milliseconds)
{
    nanosleep(&(struct timespec){milliseconds / 1000, milliseconds % 1000 * 1000000L}, NULL);
}

void barrier(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

void checkpoint(const char *name)
{
    char signal[PATH_MAX];
    snprintf(signal, sizeof signal, "%s.%d", name, rank);
    barrier();
    char temporary[PATH_MAX + 8];
    snprintf(temporary, sizeof temporary, "new.%s", signal);
    FILE *file = fopen(temporary, "w");
    fprintf(file, "%d", getpid());
    fclose(file);
    OK(rename(temporary, signal));
    while (!access(signal, F_OK))
        pause_for(5);
    barrier();
}

int main(int argc, char **argv)
{
    extern const struct test_case __start_cases[], __stop_cases[];
    const struct test_case *found = NULL;
    for (const struct test_case *each = __start_cases; argc == 3 && each < __stop_cases; each++)
        found = strcmp(each->name, argv[1]) ? found : each;
    if (!found)
        return 2;
    path = argv[2];
    if (!found->starts_mpi) {
        MPI_Init(&argc, &argv);
        rank = world_rank();
        ranks = world_size();
    }
    found->run();
    if (!found->starts_mpi)
        OK(MPI_Finalize());
    return 0;
}
