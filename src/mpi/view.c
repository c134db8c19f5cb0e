#include "mpi/view.h"

#include "mpi/position.h"

#include <string.h>

#define MANY_RUNS 1024

/* Shares of the file are summed as fractions of this. */
#define WHOLE (INT64_C(1) << 40)

struct bbv_view bbv_default_view(void)
{
    return (struct bbv_view){.native = true,
                             .layout = BBV_LAYOUT_BYTES,
                             .etype_size = 1,
                             .filetype = MPI_DATATYPE_NULL,
                             .keeper = MPI_DATATYPE_NULL,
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

/* MPI flattens a filetype, which can take longer than staging the data. One that only repeats a run
 * tiles the file just as that run does alone, so MPI is given this instead; else NULL. */
static MPI_Datatype shortened(const struct bbv_view *view)
{
    const struct bbv_layout *layout = &view->layout;
    MPI_Datatype run;
    MPI_Datatype tile = MPI_DATATYPE_NULL;
    MPI_Aint first = 0;
    MPI_Aint extent = 0;
    if (view->problem || !layout->root || view->named_etype == MPI_DATATYPE_NULL ||
        view->type->origin < 0)
        return tile;
    struct bbv_node node = bbv_node_at(layout->words, layout->root, layout->size);
    int64_t bytes = node.size / node.count;
    PMPI_Type_get_extent(view->named_etype, &first, &extent);
    if (node.kind != BBV_NODE_REPEAT || node.child || node.count < MANY_RUNS || node.lo ||
        node.stride <= bytes || layout->extent / node.count != node.stride ||
        layout->extent % node.count || extent != view->etype_size || bytes % extent ||
        node.stride % extent || bytes > INT_MAX ||
        PMPI_Type_contiguous((int)(bytes / extent), view->named_etype, &run))
        return tile;
    if (!PMPI_Type_create_resized(run, 0, node.stride, &tile))
        PMPI_Type_commit(&tile);
    PMPI_Type_free(&run);
    return tile;
}

void bbv_view_release(struct bbv_view *view)
{
    int finalized = 0;
    if (view->keeper != MPI_DATATYPE_NULL && !PMPI_Finalized(&finalized) && !finalized)
        PMPI_Type_free(&view->keeper);
    bbv_type_put(view->type);
}

static int give_view(MPI_File handle, struct bbv_view *view, MPI_Offset displacement,
                     MPI_Datatype etype, MPI_Datatype filetype, const char *representation,
                     MPI_Info info)
{
    MPI_Datatype tile = shortened(view);
    if (tile == MPI_DATATYPE_NULL)
        return bbv_next.File_set_view(handle, displacement, etype, filetype, representation, info);
    /* The program may free its type. A duplicate would copy all of it; this only refers to it. */
    PMPI_Type_contiguous(0, filetype, &view->keeper);
    int code = bbv_next.File_set_view(handle, view->origin, etype, tile, representation, info);
    PMPI_Type_free(&tile);
    return code;
}

int bbv_get_view(MPI_File handle, MPI_Offset *displacement, MPI_Datatype *etype,
                 MPI_Datatype *filetype, char *representation)
{
    struct bbv_visit visit = bbv_enter(handle);
    int code = visit.mpi->File_get_view(handle, displacement, etype, filetype, representation);
    if (!code && visit.file && visit.file->own.view.keeper != MPI_DATATYPE_NULL) {
        bbv_datatype_release(*filetype);
        *filetype = bbv_datatype_within(visit.file->own.view.keeper);
        *displacement = visit.file->own.view.displacement;
    }
    return bbv_leave(&visit, code);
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
    int code = !vote.changed
                   ? MPI_SUCCESS
                   : give_view(handle, &view, displacement, etype, filetype, representation, info);
    struct bbv_view spare = view;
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
        spare = file->own.view;
        file->own.view = view;
        file->own.position_in_mpi = true;
        file->agreed.ranks_tile = vote.share >= WHOLE && vote.bytes >= vote.hi + vote.negated_lo;
    }
    pthread_mutex_unlock(&file->own.mutex);
    bbv_view_release(&spare);
    return bbv_leave(&visit, code);
}
