#include "mpi/operation.h"

#include "mpi/position.h"

static bool arguments_bad(const struct bbv_file *file, const struct bbv_access *access)
{
    int forbidden = access->direction == BBV_WRITE ? MPI_MODE_RDONLY : MPI_MODE_WRONLY;
    return access->count < 0 || access->type == MPI_DATATYPE_NULL || !access->type ||
           (access->pointer == BBV_EXPLICIT && access->at < 0) || file->agreed.amode & forbidden ||
           (access->form == BBV_NONBLOCKING && !access->request) ||
           (access->pointer != BBV_SHARED && file->agreed.amode & MPI_MODE_SEQUENTIAL);
}

static void find_memory_type(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    if (op->access.type == file->own.named_datatype) {
        op->memory = file->own.named_type;
        op->memory->references++;
        return;
    }
    if (!(file->agreed.amode & MPI_MODE_SEQUENTIAL) &&
        (op->raised = bbv_check_type(file, op->access.direction, op->access.type)))
        return;
    op->memory = bbv_type_get(op->access.type);
    if (op->memory && op->memory->named && !op->memory->error) {
        bbv_type_put(file->own.named_type);
        file->own.named_datatype = op->access.type;
        file->own.named_type = op->memory;
        op->memory->references++;
    }
}

void bbv_operation_place(struct bbv_operation *op, MPI_Offset at)
{
    const struct bbv_view *view = &op->file->own.view;
    struct bbv_write *write = &op->write;
    write->view = &view->layout;
    write->origin = view->origin;
    if (write->bytes && (!bbv_advance(0, at, view->etype_size, &write->position) ||
                         !bbv_layout_span(write->view, write->origin, write->position, write->bytes,
                                          &write->span))) {
        write->span = BBV_EVERYTHING;
        op->problem = op->problem ? op->problem : BBV_DATATYPE;
    }
}

void bbv_operation_describe(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    const struct bbv_access *access = &op->access;
    struct bbv_write *write = &op->write;
    write->span = BBV_EVERYTHING;
    op->problem = BBV_BAD_ARGUMENT;
    if (arguments_bad(file, access))
        return;
    find_memory_type(op);
    if (op->raised)
        return;
    op->problem = file->agreed.never ? file->agreed.never
                  : op->memory       ? BBV_DATATYPE
                                     : BBV_RESOURCES;
    if (!op->memory || op->memory->layout.size < 0 ||
        !bbv_advance(0, access->count, op->memory->layout.size, &write->bytes)) {
        write->bytes = 0;
        return;
    }
    op->problem = file->agreed.never ? file->agreed.never : file->own.view.problem;
    if (file->own.view.problem || !file->agreed.managed || file->agreed.amode & MPI_MODE_SEQUENTIAL)
        return;
    /* One MPI refuses part of an etype and another does not; that is theirs to decide. */
    if (write->bytes % file->own.view.etype_size) {
        op->problem = BBV_BAD_ARGUMENT;
        return;
    }
    if (!op->problem)
        op->problem = file->agreed.atomic ? BBV_ATOMIC
                      : op->memory->error ? BBV_DATATYPE
                                          : BBV_STAGED;
    write->buffer =
        (struct bbv_buffer){&op->memory->layout, (intptr_t)access->buf + op->memory->origin};
    if (!write->bytes)
        write->span = BBV_NOTHING;
    if (access->pointer != BBV_SHARED)
        bbv_operation_place(op, access->pointer == BBV_EXPLICIT ? access->at : bbv_position(file));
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

int bbv_operation_complete(const struct bbv_operation *op, int64_t bytes)
{
    const struct bbv_access *access = &op->access;
    void *state = (void *)(intptr_t)bytes;
    if (access->form != BBV_NONBLOCKING)
        return access->status == MPI_STATUS_IGNORE || !access->status
                   ? MPI_SUCCESS
                   : fill_status(state, access->status);
    int code = PMPI_Grequest_start(fill_status, nothing_to_free, nothing_to_cancel, state,
                                   access->request);
    return code ? code : PMPI_Grequest_complete(*access->request);
}
