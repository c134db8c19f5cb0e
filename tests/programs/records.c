/* records FILE COUNT [abort]: the ranks write COUNT records of 186 integers each, in turns. The
 * file is 0, 1, 2, and so on. As a shared object it stands for a module of an interpreter. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define LENGTH 186

int write_records(const char *path, int count)
{
    int rank;
    int ranks;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Datatype record;
    MPI_Datatype view;
    MPI_Type_contiguous(LENGTH, MPI_INT, &record);
    MPI_Aint bytes = LENGTH * sizeof(int);
    MPI_Type_create_resized(record, 0, bytes * ranks, &view);
    MPI_Type_commit(&view);
    MPI_File file;
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(MPI_COMM_WORLD, path, MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_set_view(file, bytes * rank, MPI_INT, view, "native", MPI_INFO_NULL);
    for (int i = 0; i < count; i++) {
        int values[LENGTH];
        for (int j = 0; j < LENGTH; j++)
            values[j] = (i * ranks + rank) * LENGTH + j;
        MPI_File_write_all(file, values, LENGTH, MPI_INT, MPI_STATUS_IGNORE);
    }
    MPI_Type_free(&view);
    MPI_Type_free(&record);
    return MPI_File_close(&file);
}

/* Nothing is on the stack, so that the last call is a jump, which hides its caller. */
int finish(void)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    static int length;
    MPI_Get_library_version(version, &length);
    printf("%.40s\n", version);
    return MPI_Finalize();
}

int main(int argc, char **argv)
{
    int code = write_records(argv[1], (int)strtol(argv[2], NULL, 10));
    return code ? code : argc > 3 ? MPI_Abort(MPI_COMM_WORLD, 7) : finish();
}
