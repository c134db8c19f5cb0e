/* The MPI_File calls that move no data but depend on what is staged. */
#include "wrap.h"

BBV_EXPORT int MPI_File_open(MPI_Comm comm, const char *filename, int amode, MPI_Info info,
                             MPI_File *fh)
{
    bbv_find_mpi();
    return bbv_open(comm, filename, amode, info, fh);
}
BBV_ALIAS(File_open);

BBV_EXPORT int MPI_File_close(MPI_File *fh)
{
    bbv_find_mpi();
    return bbv_close(fh);
}
BBV_ALIAS(File_close);

BBV_EXPORT int MPI_File_delete(const char *filename, MPI_Info info)
{
    bbv_find_mpi();
    return bbv_delete(filename, info);
}
BBV_ALIAS(File_delete);

BBV_EXPORT int MPI_File_sync(MPI_File fh)
{
    bbv_find_mpi();
    return bbv_sync(fh);
}
BBV_ALIAS(File_sync);

BBV_EXPORT int MPI_File_set_view(MPI_File fh, MPI_Offset disp, MPI_Datatype etype,
                                 MPI_Datatype filetype, const char *datarep, MPI_Info info)
{
    bbv_find_mpi();
    return bbv_set_view(fh, disp, etype, filetype, datarep, info);
}
BBV_ALIAS(File_set_view);

BBV_EXPORT int MPI_File_get_view(MPI_File fh, MPI_Offset *disp, MPI_Datatype *etype,
                                 MPI_Datatype *filetype, char *datarep)
{
    bbv_find_mpi();
    return bbv_get_view(fh, disp, etype, filetype, datarep);
}
BBV_ALIAS(File_get_view);

BBV_EXPORT int MPI_File_set_atomicity(MPI_File fh, int flag)
{
    bbv_find_mpi();
    return bbv_set_atomicity(fh, flag);
}
BBV_ALIAS(File_set_atomicity);

BBV_EXPORT int MPI_File_set_size(MPI_File fh, MPI_Offset size)
{
    bbv_find_mpi();
    return bbv_resize(fh, size, false);
}
BBV_ALIAS(File_set_size);

BBV_EXPORT int MPI_File_preallocate(MPI_File fh, MPI_Offset size)
{
    bbv_find_mpi();
    return bbv_resize(fh, size, true);
}
BBV_ALIAS(File_preallocate);

BBV_EXPORT int MPI_File_get_size(MPI_File fh, MPI_Offset *size)
{
    bbv_find_mpi();
    return bbv_get_size(fh, size);
}
BBV_ALIAS(File_get_size);

BBV_EXPORT int MPI_File_get_info(MPI_File fh, MPI_Info *info_used)
{
    bbv_find_mpi();
    return bbv_get_info(fh, info_used);
}
BBV_ALIAS(File_get_info);

BBV_EXPORT int MPI_File_seek(MPI_File fh, MPI_Offset offset, int whence)
{
    bbv_find_mpi();
    return bbv_seek(fh, offset, whence);
}
BBV_ALIAS(File_seek);

BBV_EXPORT int MPI_File_seek_shared(MPI_File fh, MPI_Offset offset, int whence)
{
    bbv_find_mpi();
    return bbv_seek_shared(fh, offset, whence);
}
BBV_ALIAS(File_seek_shared);

BBV_EXPORT int MPI_File_get_position(MPI_File fh, MPI_Offset *offset)
{
    bbv_find_mpi();
    return bbv_get_position(fh, offset);
}
BBV_ALIAS(File_get_position);

BBV_EXPORT int MPI_File_get_byte_offset(MPI_File fh, MPI_Offset offset, MPI_Offset *disp)
{
    bbv_find_mpi();
    return bbv_get_byte_offset(fh, offset, disp);
}
BBV_ALIAS(File_get_byte_offset);
