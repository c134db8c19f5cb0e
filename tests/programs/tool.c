/* A profiling tool of the usual kind, to stand before or behind the library. */
#include <mpi.h>
#include <stdio.h>

static int opens, writes;

int MPI_File_open(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    opens++;
    return PMPI_File_open(comm, filename, amode, info, fh);
}

int MPI_File_write_all(MPI_File fh, const void *buf, int count, MPI_Datatype datatype,
                       MPI_Status *status)
{
    writes++;
    return PMPI_File_write_all(fh, buf, count, datatype, status);
}

int MPI_File_write_at_all(MPI_File fh, MPI_Offset offset, const void *buf, int count,
                          MPI_Datatype datatype, MPI_Status *status)
{
    writes++;
    return PMPI_File_write_at_all(fh, offset, buf, count, datatype, status);
}

int MPI_Finalize(void)
{
    printf("tool saw %d opens and %d writes\n", opens, writes);
    return PMPI_Finalize();
}
