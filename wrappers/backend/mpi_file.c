/* The MPI_File calls that move no data but depend on what is staged. */
#include "wrap.h"

int bbv_on_File_open(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    return bbv_open(comm, filename, amode, info, fh);
}

int bbv_open_unseen(MPI_Comm comm, const char *filename, int amode, MPI_Info info, MPI_File *fh)
{
    /* Only a file that must be new is sure to have nothing staged. */
    if (!(amode & MPI_MODE_EXCL))
        return bbv_open(comm, filename, amode, info, fh);
    const struct bbv_calls *mpi = bbv_descend();
    return bbv_ascend(mpi, mpi->File_open(comm, filename, amode, info, fh));
}

int bbv_on_File_close(MPI_File *fh)
{
    return bbv_close(fh);
}

int bbv_on_File_delete(const char *filename, MPI_Info info)
{
    return bbv_delete(filename, info);
}

int bbv_on_File_sync(MPI_File fh)
{
    return bbv_sync(fh);
}

int bbv_on_File_set_view(MPI_File fh, MPI_Offset disp, MPI_Datatype etype, MPI_Datatype filetype,
                         const char *datarep, MPI_Info info)
{
    return bbv_set_view(fh, disp, etype, filetype, datarep, info);
}

int bbv_on_File_get_view(MPI_File fh, MPI_Offset *disp, MPI_Datatype *etype, MPI_Datatype *filetype,
                         char *datarep)
{
    return bbv_get_view(fh, disp, etype, filetype, datarep);
}

int bbv_on_File_set_atomicity(MPI_File fh, int flag)
{
    return bbv_set_atomicity(fh, flag);
}

int bbv_on_File_set_size(MPI_File fh, MPI_Offset size)
{
    return bbv_resize(fh, size, false);
}

int bbv_on_File_preallocate(MPI_File fh, MPI_Offset size)
{
    return bbv_resize(fh, size, true);
}

int bbv_on_File_get_size(MPI_File fh, MPI_Offset *size)
{
    return bbv_get_size(fh, size);
}

int bbv_on_File_get_info(MPI_File fh, MPI_Info *info_used)
{
    return bbv_get_info(fh, info_used);
}

int bbv_on_File_seek(MPI_File fh, MPI_Offset offset, int whence)
{
    return bbv_seek(fh, offset, whence);
}

int bbv_on_File_seek_shared(MPI_File fh, MPI_Offset offset, int whence)
{
    return bbv_seek_shared(fh, offset, whence);
}

int bbv_on_File_get_position(MPI_File fh, MPI_Offset *offset)
{
    return bbv_get_position(fh, offset);
}

int bbv_on_File_get_byte_offset(MPI_File fh, MPI_Offset offset, MPI_Offset *disp)
{
    return bbv_get_byte_offset(fh, offset, disp);
}
