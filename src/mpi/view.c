#include "mpi/view.h"

#include "mpi/position.h"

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

/* Decoding a bad type would go to the error handler of MPI_COMM_WORLD. */
static bool committed(const struct bbv_file *file, MPI_Datatype etype, MPI_Datatype filetype)
{
    if (!etype || etype == MPI_DATATYPE_NULL || !filetype || filetype == MPI_DATATYPE_NULL)
        return false;
    enum bbv_direction direction = file->agreed.amode & MPI_MODE_RDONLY ? BBV_READ : BBV_WRITE;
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
    if (!native || file->agreed.amode & MPI_MODE_SEQUENTIAL || displacement < 0 ||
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
    const struct bbv_view *old = &file->own.view;
    return !view->problem && !old->problem && view->named_etype != MPI_DATATYPE_NULL &&
           view->named_etype == old->named_etype && view->filetype == old->filetype &&
           (view->type->named || view->type == old->type) &&
           view->displacement == old->displacement && !file->own.shared_pointer_moved &&
           !file->own.split.active;
}

/* What the ranks tell each other of a view before they set it. */
struct vote {
    /* Maxima. */
    int64_t changed, negated_lo, hi;
    /* Sums. */
    int64_t share, bytes;
};

static struct vote take_vote(struct bbv_file *file, const struct bbv_view *view, bool changed)
{
    const struct bbv_layout *layout = &view->layout;
    struct vote vote = {.changed = changed, .negated_lo = -BBV_LIMIT};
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
    if (!file || !file->agreed.managed)
        return bbv_leave(&visit, visit.mpi->File_set_view(handle, displacement, etype, filetype,
                                                          representation, info));
    struct bbv_view view = decode_view(file, displacement, etype, filetype,
                                       representation && !strcasecmp(representation, "native"));
    /* Whether another spelling will do is for MPI to say. */
    struct vote vote = take_vote(file, &view,
                                 !unchanged(file, &view) || info != MPI_INFO_NULL ||
                                     strcmp(representation, "native") != 0);
    int code = !vote.changed ? MPI_SUCCESS
                             : visit.mpi->File_set_view(handle, displacement, etype, filetype,
                                                        representation, info);
    struct bbv_type *spare = view.type;
    pthread_mutex_lock(&file->own.mutex);
    if (code == MPI_SUCCESS) {
        bbv_position_set(file, 0);
        file->own.shared_pointer_moved = false;
        file->own.shared_position = -1;
    }
    if (code == MPI_SUCCESS && vote.changed) {
        /* The same type at another displacement is stored as the same layout. */
        view.digested = file->own.view.digested && view.type == file->own.view.type;
        view.digest = file->own.view.digest;
        spare = file->own.view.type;
        file->own.view = view;
        file->own.position_in_mpi = true;
        file->agreed.ranks_tile = vote.share >= WHOLE && vote.bytes >= vote.hi + vote.negated_lo;
    }
    pthread_mutex_unlock(&file->own.mutex);
    bbv_type_put(spare);
    return bbv_leave(&visit, code);
}
