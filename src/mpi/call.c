#include "mpi/call.h"

#include "mpi/view.h"

static bool arguments_bad(const struct bbv_file *file, const struct bbv_access *access)
{
    int forbidden = access->direction == BBV_WRITE ? MPI_MODE_RDONLY : MPI_MODE_WRONLY;
    return access->count < 0 || access->type == MPI_DATATYPE_NULL || !access->type ||
           (access->pointer == BBV_EXPLICIT && access->at < 0) || file->amode & forbidden ||
           (access->form == BBV_NONBLOCKING && !access->request) ||
           (access->pointer != BBV_SHARED && file->amode & MPI_MODE_SEQUENTIAL);
}

static void find_memory_type(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    if (call->access.type == file->named_datatype) {
        call->memory = file->named_type;
        call->memory->references++;
        return;
    }
    if (!(file->amode & MPI_MODE_SEQUENTIAL) &&
        (call->raised = bbv_check_type(file, call->access.direction, call->access.type)))
        return;
    call->memory = bbv_type_get(call->access.type);
    if (call->memory && call->memory->named && !call->memory->error) {
        bbv_type_put(file->named_type);
        file->named_datatype = call->access.type;
        file->named_type = call->memory;
        call->memory->references++;
    }
}

void bbv_call_place(struct bbv_call *call, MPI_Offset at)
{
    const struct bbv_view *view = &call->file->view;
    struct bbv_write *write = &call->write;
    write->view = &view->layout;
    write->origin = view->origin;
    if (write->bytes && (!bbv_advance(0, at, view->etype_size, &write->position) ||
                         !bbv_layout_span(write->view, write->origin, write->position, write->bytes,
                                          &write->span))) {
        write->span = BBV_EVERYTHING;
        call->problem = call->problem ? call->problem : BBV_DATATYPE;
    }
}

void bbv_call_describe(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    const struct bbv_access *access = &call->access;
    struct bbv_write *write = &call->write;
    write->span = BBV_EVERYTHING;
    call->problem = BBV_BAD_ARGUMENT;
    if (arguments_bad(file, access))
        return;
    find_memory_type(call);
    if (call->raised)
        return;
    call->problem = file->never ? file->never : call->memory ? BBV_DATATYPE : BBV_RESOURCES;
    if (!call->memory || call->memory->layout.size < 0 ||
        !bbv_advance(0, access->count, call->memory->layout.size, &write->bytes)) {
        write->bytes = 0;
        return;
    }
    call->problem = file->never ? file->never : file->view.problem;
    if (file->view.problem || !file->managed || file->amode & MPI_MODE_SEQUENTIAL)
        return;
    /* One MPI refuses part of an etype and another does not; that is theirs to decide. */
    if (write->bytes % file->view.etype_size) {
        call->problem = BBV_BAD_ARGUMENT;
        return;
    }
    if (!call->problem)
        call->problem = file->atomic ? BBV_ATOMIC : call->memory->error ? BBV_DATATYPE : BBV_STAGED;
    write->buffer =
        (struct bbv_buffer){&call->memory->layout, (intptr_t)access->buf + call->memory->origin};
    if (!write->bytes)
        write->span = BBV_NOTHING;
    if (access->pointer != BBV_SHARED)
        bbv_call_place(call, access->pointer == BBV_EXPLICIT ? access->at : bbv_position(file));
}

/* Counts are given in bytes: with the call's own type, the MPIs count differently. */
static int fill_status(void *bytes, MPI_Status *status)
{
    PMPI_Status_set_elements_x(status, MPI_BYTE, (intptr_t)bytes);
    PMPI_Status_set_cancelled(status, 0);
    return MPI_SUCCESS;
}

static int nothing_to_free(void *bytes)
{
    (void)bytes;
    return MPI_SUCCESS;
}

static int nothing_to_cancel(void *bytes, int complete)
{
    (void)bytes, (void)complete;
    return MPI_SUCCESS;
}

int bbv_call_complete(const struct bbv_call *call, int64_t bytes)
{
    const struct bbv_access *access = &call->access;
    void *state = (void *)(intptr_t)bytes;
    if (access->form != BBV_NONBLOCKING)
        return access->status == MPI_STATUS_IGNORE || !access->status
                   ? MPI_SUCCESS
                   : fill_status(state, access->status);
    int code = PMPI_Grequest_start(fill_status, nothing_to_free, nothing_to_cancel, state,
                                   access->request);
    return code ? code : PMPI_Grequest_complete(*access->request);
}
