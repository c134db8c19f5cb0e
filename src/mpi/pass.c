#include "mpi/pass.h"

#include "agent/settle.h"
#include "base/handlers.h"
#include "mpi/position.h"
#include "mpi/replay.h"
#include "mpi/settling.h"
#include "recovery/lease.h"
#include "store/pending.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <unistd.h>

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

static enum bbv_cause cause_of(const struct bbv_operation *op)
{
    return op->access.direction == BBV_WRITE ? BBV_BY_PASSED_WRITE : BBV_BY_READ;
}

static void lease(struct bbv_file *file, int64_t bytes)
{
    if (!bbv_change_covered(file->own.ledger, bytes))
        bbv_change_renew(file->own.ledger, bbv_file_fd(file), bytes, true);
}

/* The bracket would slow down a short write, and matters only if the node starts to stage. */
static int forward_change(const struct bbv_operation *op, const struct bbv_access *access)
{
    struct bbv_file *file = op->file;
    struct bbv_ledger *ledger = file->own.ledger;
    const struct bbv_write *write = &op->write;
    bool bracketed = access->scope == BBV_TOGETHER ||
                     write->span.hi - write->span.lo > SHORT_WRITE ||
                     bbv_changes_matter(bbv_ledger_mark(ledger));
    if (bracketed) {
        bbv_change_begin(ledger);
        lease(file, write->bytes);
    }
    int code = bbv_forward(&bbv_next, file->handle, access);
    if (!bracketed && !bbv_changes_matter(bbv_ledger_mark(ledger)))
        return code;
    if (!bracketed)
        bbv_change_begin(ledger);
    lease(file, 0);
    bbv_change_end(ledger, -1);
    return code;
}

/* Needs the mutex. It is kept to make an individual pointer's update one step, and with the
 * writer's lock, for which the next thread to take the mutex might wait. */
static int hand_over(struct bbv_operation *op, const struct bbv_access *access,
                     enum bbv_reason reason, bool writer_locked)
{
    struct bbv_file *file = op->file;
    bool writes = access->direction == BBV_WRITE;
    bool changes = writes && file->agreed.managed && bbv_file_writes(file);
    bool keeps_mutex =
        writer_locked || (access->pointer == BBV_INDIVIDUAL && access->scope == BBV_ALONE);
    if (access->pointer == BBV_INDIVIDUAL)
        bbv_position_yield(file);
    if (access->pointer == BBV_SHARED)
        bbv_shared_pointer_moves(file);
    if (!keeps_mutex)
        pthread_mutex_unlock(&file->own.mutex);

    int code = changes ? forward_change(op, access) : bbv_forward(&bbv_next, file->handle, access);

    if (!keeps_mutex)
        pthread_mutex_lock(&file->own.mutex);
    if (writes) {
        file->own.tally.reasons[reason]++;
        file->own.tally.bytes_passed += code ? 0 : op->write.bytes;
        file->own.passed_since_sync = true;
        if (changes && !file->agreed.terms.local)
            bbv_ledger_signals(file->own.ledger)->passed++;
        op->passed = true;
    }
    return code;
}

/* MPI may read the whole span of a write that has gaps, and write it back. Write-back must stay
 * away meanwhile; so must the other ranks' shares, if the program made one collective call. */
static short lock_for(const struct bbv_operation *op, enum bbv_reason reason)
{
    const struct bbv_write *write = &op->write;
    if (!op->file->agreed.managed || op->access.direction != BBV_WRITE ||
        op->access.scope != BBV_ALONE || (reason == BBV_BAD_ARGUMENT && !op->parted))
        return F_UNLCK;
    bool sieves = write->span.hi - write->span.lo != write->bytes;
    if (sieves && op->parted)
        return F_WRLCK;
    if (sieves || op->parted)
        return F_RDLCK;
    return F_UNLCK;
}

/* The same for the shares on other nodes, which MPI sieves under a lock of this kind. */
static void lock_bytes(const struct bbv_operation *op, short type)
{
    const struct bbv_write *write = &op->write;
    struct flock lock = {
        .l_type = type, .l_whence = SEEK_SET, .l_start = write->span.lo, .l_len = write->bytes};
    if (op->parted && op->file->agreed.spans_nodes && write->bytes && bbv_one_run(write))
        TEMP_FAILURE_RETRY(fcntl(bbv_file_fd(op->file), F_SETLKW, &lock));
}

int bbv_pass_alone(struct bbv_operation *op, enum bbv_reason reason)
{
    struct bbv_file *file = op->file;
    const struct bbv_write *write = &op->write;
    struct bbv_access access = op->access;
    if (op->raised)
        return op->raised;
    short lock = lock_for(op, reason);
    /* A collective call reaches over the other ranks' spans too. */
    struct bbv_span span = access.scope == BBV_TOGETHER ? BBV_EVERYTHING : write->span;
    int error = bbv_settle_alone(file, span, cause_of(op), lock != F_UNLCK);
    if (!error && lock != F_UNLCK)
        error = bbv_ledger_lock(file->own.ledger, BBV_LOCK_WRITER, lock, true);
    /* The other ranks of a collective are waiting for this one, whatever it has found. */
    if (error && access.scope == BBV_ALONE)
        return error;
    if (lock == F_UNLCK)
        return bbv_first_error(hand_over(op, &access, reason, false), error);

    MPI_Status status;
    if (access.form == BBV_NONBLOCKING) {
        access.form = BBV_BLOCKING;
        access.status = &status;
    }
    lock_bytes(op, F_WRLCK);
    int code = hand_over(op, &access, reason, true);
    lock_bytes(op, F_UNLCK);
    bbv_ledger_unlock(file->own.ledger, BBV_LOCK_WRITER);
    MPI_Count bytes = write->bytes;
    if (code || op->access.form != BBV_NONBLOCKING)
        return code;
    PMPI_Get_elements_x(&status, MPI_BYTE, &bytes);
    return bbv_operation_complete(op, bytes);
}

struct bbv_census bbv_census_of(const struct bbv_operation *op)
{
    struct bbv_span span = op->write.span;
    return (struct bbv_census){op->problem == BBV_BAD_ARGUMENT,
                               bbv_may_be_due(op->file->own.ledger),
                               bbv_span_empty(span) ? -BBV_LIMIT : -span.lo, span.hi};
}

/* MPI returns early to a rank with bad arguments and leaves the others waiting, so each rank goes
 * alone. That is not possible for an ordered call, which then fails on all. */
static int pass_apart(struct bbv_operation *op)
{
    struct bbv_file *file = op->file;
    bool ordered = op->access.pointer == BBV_SHARED;
    bbv_operation_part(op);
    int result = -EINVAL;
    pthread_mutex_lock(&file->own.mutex);
    if (!ordered || op->problem == BBV_BAD_ARGUMENT)
        result = bbv_pass_alone(op, BBV_BAD_ARGUMENT);
    pthread_mutex_unlock(&file->own.mutex);
    bbv_team_error(&file->team, 0);
    return result;
}

int bbv_pass_together(struct bbv_operation *op, enum bbv_reason reason,
                      const struct bbv_census *all)
{
    struct bbv_file *file = op->file;
    if (all->bad)
        return pass_apart(op);
    struct bbv_span span = bbv_census_span(all);
    enum bbv_cause cause = cause_of(op);
    if (all->pending) {
        /* Each node speaks for itself, unless they are not the nodes that may have the data. */
        bool strange = !file->agreed.member && bbv_ledger_sharing(file->own.ledger).members;
        int64_t touches =
            bbv_file_leads(file) &&
            (strange || bbv_touches_here(file->own.ledger, bbv_file_fd(file), span, true));
        if (bbv_file_leads(file))
            bbv_refresh_cache(file->own.ledger, bbv_file_fd(file));
        BBV_AGREE(&file->team, &touches);
        int error = touches ? bbv_replay(file, cause, BBV_REPLAY_PLAIN) : 0;
        if (error)
            return error;
    }
    if (cause == BBV_BY_READ)
        bbv_file_note_flush(file, span, cause, false);
    pthread_mutex_lock(&file->own.mutex);
    /* MPI may lock bytes that a handler would have to land on. All ranks have come by now. */
    bbv_handlers_hold();
    int code = hand_over(op, &op->access, reason, false);
    bbv_handlers_release();
    pthread_mutex_unlock(&file->own.mutex);
    return cause == BBV_BY_READ
               ? code
               : bbv_first_error(code, bbv_team_error(&file->team, bbv_error_of_code(code)));
}
