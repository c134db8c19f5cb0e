/* A tool that loads as Darshan does: it defines each call under both names, goes on to the next
 * library's PMPI name, and writes its log through MPI-IO inside MPI_Finalize. The log is the file
 * profile.log, with each rank's count of writes. */
#include <dlfcn.h>
#include <mpi.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, "P" #name))
#define ALIAS(name) __typeof__(name) P##name __attribute__((alias(#name)))

static int writes;

int MPI_File_open(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    return NEXT(MPI_File_open)(comm, filename, amode, info, fh);
}
ALIAS(MPI_File_open);

int MPI_File_write_all(MPI_File fh, const void *buf, int count, MPI_Datatype datatype,
                       MPI_Status *status)
{
    writes++;
    return NEXT(MPI_File_write_all)(fh, buf, count, datatype, status);
}
ALIAS(MPI_File_write_all);

/* The library knows Darshan by this name. */
void darshan_core_shutdown(void)
{
    int rank;
    MPI_File log;
    PMPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_File_open(MPI_COMM_WORLD, "profile.log", MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_EXCL,
                  MPI_INFO_NULL, &log);
    PMPI_File_write_at_all(log, rank * (MPI_Offset)sizeof writes, &writes, 1, MPI_INT,
                           MPI_STATUS_IGNORE);
    PMPI_File_close(&log);
}

int MPI_Finalize(void)
{
    darshan_core_shutdown();
    return NEXT(MPI_Finalize)();
}
ALIAS(MPI_Finalize);
