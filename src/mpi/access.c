/* Sorts the many read and write calls into the few cases that the library tells apart. */
#include "agent/settle.h"
#include "base/handlers.h"
#include "mpi/claim.h"
#include "mpi/pass.h"
#include "mpi/write.h"

/* Needs the mutex. */
static void note_return(const struct bbv_operation *op)
{
    if (op->access.direction == BBV_WRITE)
        bbv_policy_wrote(&op->file->own.policy, op->passed ? op->write.bytes : 0, op->began,
                         bbv_now());
}

/* Whether a read might have to wait for a write, or tell the policy that it did not. */
static bool writes_matter(const struct bbv_file *file)
{
    return bbv_may_be_due(file->own.ledger) || !bbv_span_empty(file->own.policy.written);
}

/* `passes` is a reason that all ranks have for not staging a write. */
static int alone(struct bbv_operation *op, enum bbv_reason passes)
{
    struct bbv_file *file = op->file;
    bool writes = op->access.direction == BBV_WRITE;
    pthread_mutex_lock(&file->own.mutex);
    /* Nothing has to be known of a call that cannot be staged, touch anything or be counted. */
    if (writes ? file->agreed.managed || file->agreed.reports
               : file->agreed.managed && writes_matter(file))
        bbv_operation_describe(op);
    else
        op->problem = file->agreed.never;
    int result = writes ? bbv_write_alone(op, passes) : bbv_pass_alone(op, BBV_STAGED);
    note_return(op);
    pthread_mutex_unlock(&file->own.mutex);
    return result;
}

/* Where the shared pointer is. MPI may keep it in a file, so it is asked only if need be. */
static int find_shared_pointer(struct bbv_file *file, bool known, int64_t *start)
{
    *start = file->own.shared_position;
    if (known)
        return 0;
    MPI_Offset position = 0;
    int code =
        file->team.rank ? MPI_SUCCESS : PMPI_File_get_position_shared(file->handle, &position);
    struct {
        int64_t error, start;
    } shared = {-bbv_error_of_code(code), position};
    BBV_AGREE(&file->team, &shared);
    *start = shared.start;
    return bbv_first_error(code, (int)-shared.error);
}

/* Turns an ordered write into one at explicit offsets, and moves the shared pointer afterwards. */
static int write_ordered(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    struct bbv_team *team = &file->team;
    int64_t length = op->write.bytes / file->own.view.etype_size;
    struct {
        int64_t problem, unknown, length;
    } all = {op->problem, file->own.shared_position < 0, length};
    BBV_AGREE_AND_SUM(team, &all, length);
    int64_t start = 0;
    int result =
        all.problem ? bbv_write_together(op) : find_shared_pointer(file, !all.unknown, &start);
    if (all.problem || result)
        return result;

    op->access.pointer = BBV_EXPLICIT;
    op->access.at = start + bbv_team_sum_before(team, length);
    bbv_operation_place(op, op->access.at);
    result = bbv_write_together(op);
    bbv_shared_pointer_moves(file);
    result =
        result ? result : bbv_pmpi.File_seek_shared(file->handle, start + all.length, MPI_SEEK_SET);
    if (!result)
        file->own.shared_position = start + all.length;
    return result;
}

static int together(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    pthread_mutex_lock(&file->own.mutex);
    bbv_operation_describe(op);
    pthread_mutex_unlock(&file->own.mutex);
    if (op->access.direction == BBV_WRITE)
        return op->access.pointer == BBV_SHARED ? write_ordered(op) : bbv_write_together(op);
    struct bbv_census census = bbv_census_of(op);
    BBV_AGREE(&file->team, &census);
    return bbv_pass_together(op, BBV_STAGED, &census);
}

/* A split collective may wait for the other ranks at its beginning, so all of it happens there. */
static int split(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    if (file->own.split.active)
        return -EALREADY;
    op->access.form = BBV_BLOCKING;
    op->access.status = &file->own.split.status;
    int result = together(op);
    file->own.split.active = !result;
    return result;
}

/* A nonblocking collective must not wait, so its ranks cannot agree on anything. It is an
 * independent write wherever those can be staged. Otherwise MPI does it at its leisure, and may
 * sieve as it does. */
static int nonblocking_write(struct bbv_operation *op)
{
    struct bbv_agreed *agreed = &op->file->agreed;
    if ((agreed->spans_nodes && !agreed->homes_serve) || agreed->never || agreed->atomic ||
        !op->file->own.view.native)
        agreed->suspended = agreed->spans_nodes;
    else
        bbv_operation_part(op);
    return alone(op, BBV_STAGED);
}

static int dispatch(struct bbv_operation *op)
{
    const struct bbv_access *access = &op->access;
    struct bbv_file *file = op->file;
    struct bbv_history *history = &file->agreed.history;
    if (access->direction == BBV_WRITE)
        bbv_file_fence(file);
    if (access->scope == BBV_ALONE || !file->agreed.managed || !bbv_file_writes(file))
        return alone(op, BBV_STAGED);
    if (access->form == BBV_NONBLOCKING)
        return access->direction == BBV_WRITE ? nonblocking_write(op) : alone(op, BBV_STAGED);
    if (access->direction == BBV_WRITE && history->coast && !file->own.split.active) {
        history->coast--;
        return alone(op, history->verdict);
    }
    int result = access->form == BBV_SPLIT ? split(op) : together(op);
    pthread_mutex_lock(&file->own.mutex);
    note_return(op);
    pthread_mutex_unlock(&file->own.mutex);
    return result;
}

/* A read from the page cache is so quick that even looking at its arguments would show. */
static bool goes_straight(const struct bbv_file *file, const struct bbv_access *access)
{
    return access->direction == BBV_READ && file->agreed.managed &&
           (access->scope == BBV_ALONE || file->agreed.amode & MPI_MODE_RDONLY) &&
           (access->pointer == BBV_EXPLICIT ||
            (access->pointer == BBV_INDIVIDUAL && !file->own.position_here)) &&
           !writes_matter(file);
}

static int operate(struct bbv_file *file, const struct bbv_access *access)
{
    struct bbv_operation op = {.file = file, .access = *access};
    if (access->direction == BBV_WRITE)
        op.began = bbv_now();
    int result = dispatch(&op);
    bbv_type_put(op.memory);
    if (result && access->form == BBV_NONBLOCKING && access->scope == BBV_ALONE && access->request)
        *access->request = MPI_REQUEST_NULL;
    return result;
}

int bbv_access(MPI_File handle, const struct bbv_access *access)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    /* On NFS, MPI locks even what it reads, and a handler may have to land around that. */
    bool holds = file && file->agreed.on_nfs && access->scope == BBV_ALONE;
    if (holds)
        bbv_handlers_hold();
    int result = !file || goes_straight(file, access) ? bbv_forward(visit.mpi, handle, access)
                                                      : operate(file, access);
    if (holds)
        bbv_handlers_release();
    return bbv_leave(&visit, result);
}

bool bbv_end_split(MPI_File handle, MPI_Status *status)
{
    struct bbv_visit visit = bbv_enter(handle);
    bool active = visit.file && visit.file->own.split.active;
    if (active) {
        visit.file->own.split.active = false;
        if (status != MPI_STATUS_IGNORE && status)
            *status = visit.file->own.split.status;
    }
    bbv_leave(&visit, MPI_SUCCESS);
    return active;
}
