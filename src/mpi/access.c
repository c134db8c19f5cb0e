/* Sorts the many read and write calls into the few cases that the library tells apart. */
#include "mpi/defer.h"
#include "mpi/pass.h"
#include "mpi/write.h"

/* Needs the mutex. */
static void note_return(const struct bbv_call *call)
{
    if (call->access.direction == BBV_WRITE)
        bbv_policy_wrote(&call->file->policy, call->passed ? call->write.bytes : 0, call->began,
                         bbv_now());
}

/* Whether a read might have to wait for a write, or tell the policy that it did not. */
static bool writes_matter(const struct bbv_file *file)
{
    return bbv_ledger_any_pending(&file->ledger) || !bbv_span_empty(file->policy.written);
}

static int alone(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    bool writes = call->access.direction == BBV_WRITE;
    pthread_mutex_lock(&file->mutex);
    /* Nothing has to be known of a call that cannot be staged, touch anything or be counted. */
    if (writes ? file->managed || file->reports : file->managed && writes_matter(file))
        bbv_call_describe(call);
    else
        call->problem = file->never;
    int result = writes ? bbv_write_alone(call) : bbv_pass_alone(call, BBV_STAGED);
    note_return(call);
    pthread_mutex_unlock(&file->mutex);
    return result;
}

/* Where the shared pointer is. MPI may keep it in a file, so it is asked only if need be. */
static int find_shared_pointer(struct bbv_file *file, bool known, int64_t *start)
{
    *start = file->shared_position;
    if (known)
        return 0;
    MPI_Offset position = 0;
    int code = bbv_defer_resolve(file, BBV_TOGETHER);
    if (!code && !file->team.rank)
        code = PMPI_File_get_position_shared(file->handle, &position);
    struct {
        int64_t error, start;
    } shared = {-bbv_error_of_code(code), position};
    BBV_AGREE(&file->team, &shared);
    *start = shared.start;
    return bbv_first_error(code, (int)-shared.error);
}

/* Turns an ordered write into one at explicit offsets, and moves the shared pointer afterwards. */
static int write_ordered(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    struct bbv_team *team = &file->team;
    int64_t length = call->write.bytes / file->view.etype_size;
    struct {
        int64_t problem, unknown, length;
    } all = {call->problem, file->shared_position < 0, length};
    BBV_AGREE_AND_SUM(team, &all, length);
    int64_t start = 0;
    int result =
        all.problem ? bbv_write_together(call) : find_shared_pointer(file, !all.unknown, &start);
    if (all.problem || result)
        return result;

    call->access.pointer = BBV_EXPLICIT;
    call->access.at = start + bbv_team_sum_before(team, length);
    bbv_call_place(call, call->access.at);
    result = bbv_write_together(call);
    bbv_shared_pointer_moves(file);
    result =
        result ? result : bbv_pmpi.File_seek_shared(file->handle, start + all.length, MPI_SEEK_SET);
    if (!result)
        file->shared_position = start + all.length;
    return result;
}

static int together(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    pthread_mutex_lock(&file->mutex);
    bbv_call_describe(call);
    pthread_mutex_unlock(&file->mutex);
    if (call->access.direction == BBV_WRITE)
        return call->access.pointer == BBV_SHARED ? write_ordered(call) : bbv_write_together(call);
    struct bbv_census census = bbv_census_of(call);
    BBV_AGREE(&file->team, &census);
    return bbv_pass_together(call, BBV_STAGED, &census);
}

/* A split collective may wait for the other ranks at its beginning, so all of it happens there. */
static int split(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    if (file->split.active)
        return -EALREADY;
    call->access.form = BBV_BLOCKING;
    call->access.status = &file->split.status;
    int result = together(call);
    file->split.active = !result;
    return result;
}

/* A nonblocking collective must not wait, so its ranks cannot agree on anything. On one node it is
 * an independent write. Elsewhere MPI does it at its leisure, and may sieve as it does. */
static int nonblocking_write(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    if (bbv_file_spans_nodes(file) || file->never || file->atomic || !file->view.native)
        file->suspended = bbv_file_spans_nodes(file);
    else
        bbv_call_part(call);
    return alone(call);
}

static int dispatch(struct bbv_call *call)
{
    const struct bbv_access *access = &call->access;
    struct bbv_file *file = call->file;
    if (access->scope == BBV_ALONE || !file->managed || file->amode & MPI_MODE_RDONLY)
        return alone(call);
    if (access->form == BBV_NONBLOCKING)
        return access->direction == BBV_WRITE ? nonblocking_write(call) : alone(call);
    call->coasts = access->direction == BBV_WRITE && file->coast && !file->split.active;
    file->coast -= call->coasts;
    if (call->coasts)
        return alone(call);
    int result = access->form == BBV_SPLIT ? split(call) : together(call);
    pthread_mutex_lock(&file->mutex);
    note_return(call);
    pthread_mutex_unlock(&file->mutex);
    return result;
}

/* A read from the page cache is so quick that even looking at its arguments would show. */
static bool goes_straight(const struct bbv_file *file, const struct bbv_access *access)
{
    return access->direction == BBV_READ && file->managed && file->viewer == file->handle &&
           (access->scope == BBV_ALONE || file->amode & MPI_MODE_RDONLY) &&
           (access->pointer == BBV_EXPLICIT ||
            (access->pointer == BBV_INDIVIDUAL && !file->position_here)) &&
           !writes_matter(file);
}

int bbv_access(MPI_File handle, const struct bbv_access *access)
{
    struct bbv_visit visit = bbv_enter(handle);
    if (!visit.file || goes_straight(visit.file, access))
        return bbv_leave(&visit, bbv_forward(visit.mpi, handle, access));
    struct bbv_call call = {
        .file = visit.file,
        .access = *access,
    };
    if (access->direction == BBV_WRITE)
        call.began = bbv_now();
    int result = dispatch(&call);
    bbv_type_put(call.memory);
    if (result && access->form == BBV_NONBLOCKING && access->scope == BBV_ALONE && access->request)
        *access->request = MPI_REQUEST_NULL;
    return bbv_leave(&visit, result);
}

bool bbv_end_split(MPI_File handle, MPI_Status *status)
{
    struct bbv_visit visit = bbv_enter(handle);
    bool active = visit.file && visit.file->split.active;
    if (active) {
        visit.file->split.active = false;
        if (status != MPI_STATUS_IGNORE && status)
            *status = visit.file->split.status;
    }
    bbv_leave(&visit, MPI_SUCCESS);
    return active;
}
