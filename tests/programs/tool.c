/* A profiling tool of the usual kind, to stand before or behind the library. */
#include <mpi.h>
#include <stdio.h>

static int opens, writes, large_views;

int MPI_File_open(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    opens++;
    return PMPI_File_open(comm, filename, amode, info, fh);
}

int MPI_File_set_view(MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                      const char *datarep, MPI_Info info)
{
    int size;
    PMPI_Type_size(filetype, &size);
    large_views += size > 100000;
    return PMPI_File_set_view(fh, disp, etype, filetype, datarep, info);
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
    printf("tool saw %d large views\n", large_views);
    return PMPI_Finalize();
}
