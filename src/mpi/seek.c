/* The calls that move or tell the file pointers. */
#include "mpi/position.h"
#include "mpi/replay.h"
#include "mpi/settling.h"
#include "mpi/size.h"

/* The position of the end of the file, staged data included; negative if MPI has to find it.
 * The MPIs differ on where a strided view ends. Once a file has been staged the answer always
 * comes from here, lest it depend on what has landed. */
static MPI_Offset end_position(struct bbv_file *file)
{
    const struct bbv_view *view = &file->own.view;
    struct bbv_span two;
    MPI_Offset size;
    if (view->problem || !view->layout.size ||
        !(bbv_layout_contiguous(&view->layout) || view->keeper != MPI_DATATYPE_NULL ||
          bbv_ledger_facts(file->own.ledger).used ||
          bbv_ledger_sharing(file->own.ledger).introduced) ||
        !bbv_layout_span(&view->layout, view->origin, 0, 2 * view->layout.size, &two) ||
        bbv_file_size(file, &size))
        return -1;
    int64_t position = size > two.lo ? bbv_layout_position(&view->layout, size - view->origin) : 0;
    return (position + view->etype_size - 1) / view->etype_size;
}

static int seek(struct bbv_file *file, MPI_Offset offset, int whence)
{
    MPI_Offset base = -1;
    if (file->agreed.managed && !file->own.view.problem &&
        !(file->agreed.amode & MPI_MODE_SEQUENTIAL))
        base = whence == MPI_SEEK_SET   ? 0
               : whence == MPI_SEEK_CUR ? bbv_position(file)
               : whence == MPI_SEEK_END ? end_position(file)
                                        : -1;
    int64_t position;
    if (base >= 0 && bbv_advance(base, 1, offset, &position) && position >= 0) {
        bbv_position_set(file, position);
        return MPI_SUCCESS;
    }
    int error =
        whence == MPI_SEEK_END ? bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_READ, false) : 0;
    if (error)
        return error;
    bbv_position_yield(file);
    return bbv_next.File_seek(file->handle, offset, whence);
}

int bbv_seek(MPI_File handle, MPI_Offset offset, int whence)
{
    struct bbv_visit visit = bbv_enter(handle);
    if (!visit.file)
        return bbv_leave(&visit, visit.mpi->File_seek(handle, offset, whence));
    pthread_mutex_lock(&visit.file->own.mutex);
    int result = seek(visit.file, offset, whence);
    pthread_mutex_unlock(&visit.file->own.mutex);
    return bbv_leave(&visit, result);
}

int bbv_seek_shared(MPI_File handle, MPI_Offset offset, int whence)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    int error = 0;
    if (file)
        bbv_shared_pointer_moves(file);
    if (file && whence == MPI_SEEK_END) {
        struct {
            int64_t end, unknown;
        } all = {-1, true};
        if (file->agreed.managed) {
            bbv_team_error(&file->team, 0);
            all.end = end_position(file);
            all.unknown = all.end < 0;
            BBV_AGREE(&file->team, &all);
        }
        if (all.unknown || !bbv_advance(all.end, 1, offset, &all.end)) {
            error = bbv_replay(file, BBV_BY_READ, BBV_REPLAY_PLAIN);
        } else {
            offset = all.end;
            whence = MPI_SEEK_SET;
        }
    }
    int code =
        error && file->agreed.managed ? error : visit.mpi->File_seek_shared(handle, offset, whence);
    return bbv_leave(&visit, bbv_first_error(code, error));
}

int bbv_get_position(MPI_File handle, MPI_Offset *position)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    bool here = false;
    if (file && position && !(file->agreed.amode & MPI_MODE_SEQUENTIAL)) {
        pthread_mutex_lock(&file->own.mutex);
        if ((here = file->own.position_here))
            *position = file->own.position;
        pthread_mutex_unlock(&file->own.mutex);
    }
    return bbv_leave(&visit, here ? MPI_SUCCESS : visit.mpi->File_get_position(handle, position));
}

int bbv_get_byte_offset(MPI_File handle, MPI_Offset position, MPI_Offset *offset)
{
    struct bbv_visit visit = bbv_enter(handle);
    const struct bbv_view *view =
        visit.file && visit.file->agreed.managed ? &visit.file->own.view : NULL;
    int64_t stream;
    struct bbv_span span;
    if (!view || view->problem || !offset || !bbv_advance(0, position, view->etype_size, &stream) ||
        !bbv_layout_span(&view->layout, view->origin, stream, 1, &span))
        return bbv_leave(&visit, visit.mpi->File_get_byte_offset(handle, position, offset));
    *offset = span.lo;
    return bbv_leave(&visit, MPI_SUCCESS);
}
