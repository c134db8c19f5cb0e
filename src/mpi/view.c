#include "mpi/view.h"

#include "agent/settle.h"
#include "mpi/defer.h"
#include "mpi/flush.h"

#include <string.h>

/* Shares of the file are summed as fractions of this. */
#define WHOLE (INT64_C(1) << 40)

struct bbv_view bbv_default_view(void)
{
    return (struct bbv_view){.native = true,
                             .layout = BBV_LAYOUT_BYTES,
                             .etype_size = 1,
                             .filetype = MPI_DATATYPE_NULL,
                             .named_etype = MPI_DATATYPE_NULL};
}

MPI_Offset bbv_position(struct bbv_file *file)
{
    if (!file->position_here)
        file->position_here = !bbv_pmpi.File_get_position(file->viewer, &file->position);
    return file->position_here ? file->position : -1;
}

void bbv_position_set(struct bbv_file *file, MPI_Offset position)
{
    file->position = position;
    file->position_here = true;
    file->position_in_mpi = false;
}

void bbv_position_yield(struct bbv_file *file)
{
    if (!file->position_in_mpi)
        bbv_pmpi.File_seek(file->viewer, file->position, MPI_SEEK_SET);
    file->position_in_mpi = true;
    file->position_here = false;
}

/* Decoding a bad type would go to the error handler of MPI_COMM_WORLD. */
static bool committed(const struct bbv_file *file, MPI_Datatype etype, MPI_Datatype filetype)
{
    if (!etype || etype == MPI_DATATYPE_NULL || !filetype || filetype == MPI_DATATYPE_NULL)
        return false;
    enum bbv_direction direction = file->amode & MPI_MODE_RDONLY ? BBV_READ : BBV_WRITE;
    MPI_Errhandler handler = bbv_file_hush(file);
    bool good =
        !bbv_check_type(file, direction, etype) && !bbv_check_type(file, direction, filetype);
    bbv_file_unhush(file, handler);
    return good;
}

static struct bbv_view decode_view(const struct bbv_file *file, MPI_Offset displacement,
                                   MPI_Datatype etype, MPI_Datatype filetype, bool native)
{
    struct bbv_view view = bbv_default_view();
    view.native = native;
    view.problem = native ? BBV_DATATYPE : BBV_DATA_REPRESENTATION;
    if (!native || file->amode & MPI_MODE_SEQUENTIAL || displacement < 0 ||
        displacement > BBV_LIMIT || !committed(file, etype, filetype))
        return view;
    struct bbv_type *unit = bbv_type_get(etype);
    view.type = bbv_type_get(filetype);
    if (unit && view.type && unit->layout.size > 0 && !view.type->error) {
        view.problem = BBV_STAGED;
        view.layout = view.type->layout;
        view.origin = displacement + view.type->origin;
        view.etype_size = unit->layout.size;
        view.filetype = filetype;
        view.named_etype = unit->named ? etype : MPI_DATATYPE_NULL;
        view.displacement = displacement;
    }
    bbv_type_put(unit);
    return view;
}

/* Setting a large view costs MPI a tenth of a second, so the same one is not set again. */
static bool unchanged(const struct bbv_file *file, const struct bbv_view *view)
{
    const struct bbv_view *old = &file->view;
    return !view->problem && !old->problem && view->named_etype != MPI_DATATYPE_NULL &&
           view->named_etype == old->named_etype && view->filetype == old->filetype &&
           (view->type->named || view->type == old->type) &&
           view->displacement == old->displacement && !file->shared_pointer_moved &&
           !file->split.active;
}

/* What the ranks tell each other of a view before they set it. */
struct vote {
    /* Maxima. */
    int64_t changed, negated_lo, hi;
    struct bbv_defer_vote defer;
    /* Sums. */
    int64_t share, bytes;
};

static struct vote take_vote(struct bbv_file *file, const struct bbv_view *view, bool changed)
{
    const struct bbv_layout *layout = &view->layout;
    struct vote vote = {
        .changed = changed, .negated_lo = -BBV_LIMIT, .defer = bbv_defer_vote(file, view)};
    struct bbv_span span;
    if (!view->problem && layout->extent > 0 &&
        bbv_layout_span(layout, view->origin, 0, layout->size, &span)) {
        double share = (double)layout->size / (double)layout->extent;
        vote.negated_lo = -span.lo;
        vote.hi = span.hi;
        vote.share = share < 1 ? (int64_t)(share * (double)WHOLE) + 1 : WHOLE;
        vote.bytes = layout->size;
    }
    BBV_AGREE_AND_SUM(&file->team, &vote, share);
    return vote;
}

int bbv_set_view(MPI_File handle, MPI_Offset displacement, MPI_Datatype etype,
                 MPI_Datatype filetype, const char *representation, MPI_Info info)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    if (!file || !file->managed)
        return bbv_leave(&visit, visit.mpi->File_set_view(handle, displacement, etype, filetype,
                                                          representation, info));
    struct bbv_view view = decode_view(file, displacement, etype, filetype,
                                       representation && !strcasecmp(representation, "native"));
    /* Whether another spelling will do is for MPI to say. */
    struct vote vote = take_vote(file, &view,
                                 !unchanged(file, &view) || info != MPI_INFO_NULL ||
                                     strcmp(representation, "native") != 0);
    view.ranks_tile = vote.share >= WHOLE && vote.bytes >= vote.hi + vote.negated_lo;
    bool defers = bbv_defer_agreed(file, &vote.defer);
    int code = !vote.changed
                   ? MPI_SUCCESS
                   : visit.mpi->File_set_view(handle, displacement, etype,
                                              defers ? etype : filetype, representation, info);
    struct bbv_type *spare = view.type;
    pthread_mutex_lock(&file->mutex);
    if (code == MPI_SUCCESS) {
        bbv_position_set(file, 0);
        file->shared_pointer_moved = false;
        file->shared_position = -1;
    }
    if (code == MPI_SUCCESS && vote.changed) {
        /* The same type at another displacement is stored as the same layout. */
        view.digested = file->view.digested && view.type == file->view.type;
        view.digest = file->view.digest;
        spare = file->view.type;
        file->view = view;
        file->position_in_mpi = true;
        bbv_defer_note(file, defers ? filetype : MPI_DATATYPE_NULL);
    }
    pthread_mutex_unlock(&file->mutex);
    bbv_type_put(spare);
    return bbv_leave(&visit, code);
}

/* The position of the end of the file, staged data included; negative if MPI has to find it.
 * The MPIs differ on where a strided view ends. Once a file has been staged the answer always
 * comes from here, lest it depend on what has landed. */
static MPI_Offset end_position(struct bbv_file *file)
{
    const struct bbv_view *view = &file->view;
    struct bbv_span two;
    MPI_Offset size;
    if (view->problem || !view->layout.size ||
        !(bbv_layout_contiguous(&view->layout) || file->ledger.file->last_serial ||
          file->ledger.live->peer_count) ||
        !bbv_layout_span(&view->layout, view->origin, 0, 2 * view->layout.size, &two) ||
        bbv_file_size(file, &size))
        return -1;
    int64_t position = size > two.lo ? bbv_layout_position(&view->layout, size - view->origin) : 0;
    return (position + view->etype_size - 1) / view->etype_size;
}

static int seek(struct bbv_file *file, MPI_Offset offset, int whence)
{
    MPI_Offset base = -1;
    if (file->managed && !file->view.problem && !(file->amode & MPI_MODE_SEQUENTIAL))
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
        whence == MPI_SEEK_END ? bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_READ, F_UNLCK) : 0;
    if (error || (error = bbv_defer_resolve(file, BBV_ALONE)))
        return error;
    bbv_position_yield(file);
    return bbv_defer_raise(file, bbv_next.File_seek(file->viewer, offset, whence));
}

int bbv_seek(MPI_File handle, MPI_Offset offset, int whence)
{
    struct bbv_visit visit = bbv_enter(handle);
    if (!visit.file)
        return bbv_leave(&visit, visit.mpi->File_seek(handle, offset, whence));
    pthread_mutex_lock(&visit.file->mutex);
    int result = seek(visit.file, offset, whence);
    pthread_mutex_unlock(&visit.file->mutex);
    return bbv_leave(&visit, result);
}

int bbv_seek_shared(MPI_File handle, MPI_Offset offset, int whence)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    int error = file ? bbv_defer_resolve(file, BBV_TOGETHER) : 0;
    if (file)
        bbv_shared_pointer_moves(file);
    if (file && !error && whence == MPI_SEEK_END) {
        struct {
            int64_t end, unknown;
        } all = {-1, true};
        if (file->managed) {
            bbv_team_error(&file->team, 0);
            all.end = end_position(file);
            all.unknown = all.end < 0;
            BBV_AGREE(&file->team, &all);
        }
        if (all.unknown || !bbv_advance(all.end, 1, offset, &all.end)) {
            error = bbv_settle_all(file, BBV_BY_READ);
        } else {
            offset = all.end;
            whence = MPI_SEEK_SET;
        }
    }
    int code = error && file->managed ? error : visit.mpi->File_seek_shared(handle, offset, whence);
    return bbv_leave(&visit, bbv_first_error(code, error));
}

int bbv_get_position(MPI_File handle, MPI_Offset *position)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    bool here = false;
    if (file && position && !(file->amode & MPI_MODE_SEQUENTIAL)) {
        pthread_mutex_lock(&file->mutex);
        if ((here = file->position_here))
            *position = file->position;
        pthread_mutex_unlock(&file->mutex);
    }
    if (file && file->viewer != MPI_FILE_NULL)
        handle = file->viewer;
    return bbv_leave(&visit, here ? MPI_SUCCESS : visit.mpi->File_get_position(handle, position));
}

int bbv_get_byte_offset(MPI_File handle, MPI_Offset position, MPI_Offset *offset)
{
    struct bbv_visit visit = bbv_enter(handle);
    const struct bbv_view *view = visit.file && visit.file->managed ? &visit.file->view : NULL;
    int64_t stream;
    struct bbv_span span;
    if (!view || view->problem || !offset || !bbv_advance(0, position, view->etype_size, &stream) ||
        !bbv_layout_span(&view->layout, view->origin, stream, 1, &span))
        return bbv_leave(&visit, visit.mpi->File_get_byte_offset(handle, position, offset));
    *offset = span.lo;
    return bbv_leave(&visit, MPI_SUCCESS);
}
