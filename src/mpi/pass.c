#include "mpi/pass.h"

#include "agent/settle.h"
#include "mpi/defer.h"
#include "mpi/flush.h"
#include "mpi/view.h"
#include "recovery/marker.h"

#define SHORT_WRITE (16 * BBV_KIB)

#define KEY(direction, pointer, scope, form)                                                       \
    ((((direction)*3 + (pointer)) * 2 + (scope)) * 3 + (form))

#define AT_EXPLICIT access->at,
#define AT_INDIVIDUAL
#define AT_SHARED
#define END_BLOCKING , access->status
#define END_NONBLOCKING , access->request
#define END_SPLIT
#define CALL(name, count, pointer, form)                                                           \
    mpi->name(handle, AT_##pointer(void *) access->buf, count, access->type END_##form)
#define CASE(name, direction, pointer, scope, form)                                                \
    case KEY(BBV_##direction, BBV_##pointer, BBV_##scope, BBV_##form):                             \
        code = BBV_IF_MPI4(access->large ? CALL(name##_c, access->count, pointer, form) :)         \
            CALL(name, (int)access->count, pointer, form);                                         \
        break;

int bbv_forward(const struct bbv_calls *mpi, MPI_File handle, const struct bbv_access *access)
{
    int code = MPI_ERR_INTERN;
    switch (KEY(access->direction, access->pointer, access->scope, access->form)) {
        BBV_DATA_CALLS(CASE)
    default:
        break;
    }
    return code;
}

static enum bbv_cause cause_of(const struct bbv_call *call)
{
    return call->access.direction == BBV_WRITE ? BBV_BY_PASSED_WRITE : BBV_BY_READ;
}

/* The bracket would slow down a short write, and matters only if the node starts to stage. */
static int forward_change(const struct bbv_call *call, const struct bbv_access *access)
{
    struct bbv_file *file = call->file;
    const struct bbv_write *write = &call->write;
    bool bracketed = access->scope == BBV_TOGETHER ||
                     write->span.hi - write->span.lo > SHORT_WRITE ||
                     bbv_changes_matter(file->ledger.file);
    if (bracketed)
        bbv_change_begin(&file->ledger, file->fd, write->bytes);
    int code = bbv_forward(&bbv_next, file->viewer, access);
    if (!bracketed && (bracketed = bbv_changes_matter(file->ledger.file)))
        bbv_change_begin(&file->ledger, file->fd, 0);
    if (bracketed)
        bbv_change_end(&file->ledger);
    return code;
}

/* Needs the mutex. It is kept to make an individual pointer's update one step, and with the
 * writer's lock, for which the next thread to take the mutex might wait. */
static int hand_over(struct bbv_call *call, const struct bbv_access *access, enum bbv_reason reason,
                     bool writer_locked)
{
    struct bbv_file *file = call->file;
    bool writes = access->direction == BBV_WRITE;
    bool changes = writes && file->managed && !(file->amode & MPI_MODE_RDONLY);
    bool keeps_mutex =
        writer_locked || (access->pointer == BBV_INDIVIDUAL && access->scope == BBV_ALONE);
    int error =
        bbv_defer_resolve(file, access->form == BBV_NONBLOCKING ? BBV_ALONE : access->scope);
    if (!error && access->pointer == BBV_SHARED && file->viewer != file->handle) {
        bbv_say(BBV_WARN, "%s: ranks whose views differ cannot use the shared pointer", file->path);
        error = -ENOTSUP;
    }
    if (error)
        return error;
    if (access->pointer == BBV_INDIVIDUAL)
        bbv_position_yield(file);
    if (access->pointer == BBV_SHARED)
        bbv_shared_pointer_moves(file);
    if (!keeps_mutex)
        pthread_mutex_unlock(&file->mutex);

    int code = bbv_defer_raise(file, changes ? forward_change(call, access)
                                             : bbv_forward(&bbv_next, file->viewer, access));

    if (!keeps_mutex)
        pthread_mutex_lock(&file->mutex);
    if (writes) {
        file->tally.reasons[reason]++;
        file->tally.bytes_passed += code ? 0 : call->write.bytes;
        file->passed_since_sync = true;
        call->passed = true;
    }
    return code;
}

/* MPI may read the whole span of a write that has gaps, and write it back. Write-back must stay
 * away meanwhile; so must the other ranks' shares, if the program made one collective call. */
static short lock_for(const struct bbv_call *call, enum bbv_reason reason)
{
    const struct bbv_write *write = &call->write;
    if (!call->file->managed || call->access.direction != BBV_WRITE ||
        call->access.scope != BBV_ALONE || (reason == BBV_BAD_ARGUMENT && !call->parted))
        return F_UNLCK;
    bool sieves = write->span.hi - write->span.lo != write->bytes;
    if (sieves && call->parted)
        return F_WRLCK;
    if (sieves || call->parted)
        return F_RDLCK;
    return F_UNLCK;
}

int bbv_pass_alone(struct bbv_call *call, enum bbv_reason reason)
{
    struct bbv_file *file = call->file;
    const struct bbv_write *write = &call->write;
    struct bbv_access access = call->access;
    if (call->raised)
        return call->raised;
    short lock = lock_for(call, reason);
    /* A collective call reaches over the other ranks' spans too. */
    struct bbv_span span = access.scope == BBV_TOGETHER ? BBV_EVERYTHING : write->span;
    int error = bbv_settle_alone(file, span, cause_of(call), lock);
    /* The other ranks of a collective are waiting for this one, whatever it has found. */
    if (error && access.scope == BBV_ALONE)
        return error;
    if (lock == F_UNLCK)
        return bbv_first_error(hand_over(call, &access, reason, false), error);

    MPI_Status status;
    if (access.form == BBV_NONBLOCKING) {
        access.form = BBV_BLOCKING;
        access.status = &status;
    }
    int code = hand_over(call, &access, reason, true);
    bbv_settle_release(&file->ledger);
    MPI_Count bytes = write->bytes;
    if (code || call->access.form != BBV_NONBLOCKING)
        return code;
    PMPI_Get_elements_x(&status, MPI_BYTE, &bytes);
    return bbv_call_complete(call, bytes);
}

struct bbv_census bbv_census_of(const struct bbv_call *call)
{
    struct bbv_span span = call->write.span;
    return (struct bbv_census){call->problem == BBV_BAD_ARGUMENT,
                               bbv_ledger_any_pending(&call->file->ledger),
                               bbv_span_empty(span) ? -BBV_LIMIT : -span.lo, span.hi};
}

/* MPI returns early to a rank with bad arguments and leaves the others waiting, so each rank goes
 * alone. That is not possible for an ordered call, which then fails on all. */
static int pass_apart(struct bbv_call *call)
{
    struct bbv_file *file = call->file;
    bool ordered = call->access.pointer == BBV_SHARED;
    bbv_call_part(call);
    int result = -EINVAL;
    pthread_mutex_lock(&file->mutex);
    if (!ordered || call->problem == BBV_BAD_ARGUMENT)
        result = bbv_pass_alone(call, BBV_BAD_ARGUMENT);
    pthread_mutex_unlock(&file->mutex);
    bbv_team_error(&file->team, 0);
    return result;
}

int bbv_pass_together(struct bbv_call *call, enum bbv_reason reason, const struct bbv_census *all)
{
    struct bbv_file *file = call->file;
    if (all->bad)
        return pass_apart(call);
    struct bbv_span span = {-all->negated_lo, all->hi};
    enum bbv_cause cause = cause_of(call);
    if (all->pending) {
        struct bbv_pending pending = bbv_touched(&file->ledger, file->fd, span, true);
        int64_t touches = pending.touches || pending.touches_elsewhere;
        BBV_AGREE(&file->team, &touches);
        int error = touches ? bbv_settle_all(file, cause) : 0;
        if (error)
            return error;
    }
    if (cause == BBV_BY_READ)
        bbv_file_note_flush(file, span, cause, false);
    pthread_mutex_lock(&file->mutex);
    int code = hand_over(call, &call->access, reason, false);
    pthread_mutex_unlock(&file->mutex);
    return cause == BBV_BY_READ
               ? code
               : bbv_first_error(code, bbv_team_error(&file->team, bbv_error_of_code(code)));
}
