#include "mpi/defer.h"

#include "base/system.h"
#include "mpi/destination.h"
#include "mpi/view.h"

#include <string.h>

/* MPI takes a millisecond or more for this many. */
#define MANY_RUNS 32768

/* Each may come to need a communicator and descriptors. */
#define MOST_FILES 32

static int deferring_files;
/* A program that once needed a second handle will probably do so again, and pay twice. */
static bool regretted;

static bool may_defer(const struct bbv_file *file)
{
    return !file->never && !file->atomic && !file->twins && !(file->amode & MPI_MODE_RDONLY) &&
           bbv_calls_serialized() && (!regretted || file->policy.setup.always) &&
           deferring_files < MOST_FILES && !strchr(file->name, ':') && !strchr(file->path, ':');
}

struct bbv_defer_vote bbv_defer_vote(const struct bbv_file *file, const struct bbv_view *view)
{
    const struct bbv_layout *layout = &view->layout;
    struct bbv_span span = {BBV_LIMIT, BBV_LIMIT};
    /* Whatever MPI might refuse is left for it to see. */
    if (view->problem || layout->size % view->etype_size || !may_defer(file) ||
        (layout->size && !bbv_layout_span(layout, view->origin, 0, layout->size, &span)) ||
        span.lo < view->displacement)
        return (struct bbv_defer_vote){.unfit = true};
    return (struct bbv_defer_vote){layout->size &&
                                       bbv_layout_runs(layout, layout->size) >= MANY_RUNS,
                                   false, span.lo, -span.lo};
}

bool bbv_defer_agreed(const struct bbv_file *file, const struct bbv_defer_vote *all)
{
    return all->large && !all->unfit && (file->team.size == 1 || all->first != -all->negated_first);
}

static void let_go(struct bbv_file *file)
{
    if (file->keeper == MPI_DATATYPE_NULL)
        return;
    PMPI_Type_free(&file->keeper);
    deferring_files--;
}

void bbv_defer_note(struct bbv_file *file, MPI_Datatype filetype)
{
    let_go(file);
    file->viewer = file->handle;
    if (filetype == MPI_DATATYPE_NULL)
        return;
    /* The program may free its type. A duplicate would copy all of it; this only refers to it. */
    PMPI_Type_contiguous(0, filetype, &file->keeper);
    deferring_files++;
    file->viewer = MPI_FILE_NULL;
}

int bbv_get_view(MPI_File handle, MPI_Offset *displacement, MPI_Datatype *etype,
                 MPI_Datatype *filetype, char *representation)
{
    struct bbv_visit visit = bbv_enter(handle);
    int code = visit.mpi->File_get_view(handle, displacement, etype, filetype, representation);
    if (!code && visit.file && visit.file->keeper != MPI_DATATYPE_NULL) {
        bbv_datatype_release(*filetype);
        *filetype = bbv_datatype_within(visit.file->keeper);
    }
    return bbv_leave(&visit, code);
}

static int open_second_handle(struct bbv_file *file)
{
    regretted = true;
    /* Lustre's drivers want the file's own name, if it still has one. */
    char path[PATH_MAX];
    if (bbv_path_of(file->fd, path) || strchr(path, ':') ||
        !bbv_name_leads_to(path, file->identity))
        bbv_link_of(file->fd, path);
    /* On MPI_COMM_SELF itself, Open MPI would reset the shared pointer of another handle there. */
    MPI_Comm alone;
    MPI_Info hints;
    int code = bbv_pmpi.File_get_info(file->handle, &hints);
    if (code)
        return code;
    if (!(code = PMPI_Comm_split(MPI_COMM_SELF, 0, 0, &alone))) {
        int amode = file->amode & (MPI_MODE_WRONLY | MPI_MODE_RDWR);
        code = bbv_next.File_open(alone, path, amode, hints, &file->second_handle);
        PMPI_Comm_free(&alone);
    }
    PMPI_Info_free(&hints);
    if (code)
        file->second_handle = MPI_FILE_NULL;
    return code ? bbv_error_of_code(code)
                : PMPI_File_set_errhandler(file->second_handle, MPI_ERRORS_RETURN);
}

static int give_view(struct bbv_file *file, MPI_File handle)
{
    MPI_Offset displacement;
    MPI_Datatype etype;
    MPI_Datatype filetype;
    char representation[MPI_MAX_DATAREP_STRING];
    int code =
        bbv_pmpi.File_get_view(file->handle, &displacement, &etype, &filetype, representation);
    if (code)
        return code;
    bbv_datatype_release(filetype);
    filetype = bbv_datatype_within(file->keeper);
    bbv_position_set(file, bbv_position(file));
    code = bbv_next.File_set_view(handle, displacement, etype, filetype, "native", MPI_INFO_NULL);
    bbv_datatype_release(etype);
    bbv_datatype_release(filetype);
    return code;
}

/* A twin that was opened since may have moved the shared pointer, which setting the view resets. */
static int give_view_together(struct bbv_file *file)
{
    MPI_Offset position = 0;
    bbv_team_error(&file->team, 0);
    if (!file->team.rank && file->twins)
        PMPI_File_get_position_shared(file->handle, &position);
    int64_t shared = position;
    BBV_AGREE(&file->team, &shared);
    int code = give_view(file, file->handle);
    if (code)
        return code;
    bbv_defer_note(file, MPI_DATATYPE_NULL);
    return shared ? bbv_pmpi.File_seek_shared(file->handle, shared, MPI_SEEK_SET) : MPI_SUCCESS;
}

int bbv_defer_resolve(struct bbv_file *file, enum bbv_scope scope)
{
    if (file->keeper == MPI_DATATYPE_NULL)
        return 0;
    if (scope == BBV_TOGETHER || file->team.size == 1)
        return give_view_together(file);
    if (file->viewer != MPI_FILE_NULL)
        return 0;
    int result = file->second_handle == MPI_FILE_NULL ? open_second_handle(file) : 0;
    if (!result && !(result = bbv_error_of_code(give_view(file, file->second_handle))))
        file->viewer = file->second_handle;
    return result;
}

int bbv_defer_raise(const struct bbv_file *file, int code)
{
    if (code && file->viewer != file->handle)
        PMPI_File_call_errhandler(file->handle, code);
    return code;
}

int bbv_defer_sync(struct bbv_file *file)
{
    return file->second_handle == MPI_FILE_NULL
               ? 0
               : bbv_error_of_code(bbv_next.File_sync(file->second_handle));
}

int bbv_defer_close(struct bbv_file *file)
{
    bbv_defer_note(file, MPI_DATATYPE_NULL);
    return file->second_handle == MPI_FILE_NULL
               ? 0
               : bbv_error_of_code(bbv_next.File_close(&file->second_handle));
}
