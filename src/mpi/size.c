#include "mpi/size.h"

#include "agent/settle.h"
#include "base/system.h"
#include "mpi/claim.h"
#include "mpi/replay.h"
#include "mpi/settling.h"
#include "recovery/lease.h"
#include "store/pending.h"

int bbv_file_size(struct bbv_file *file, MPI_Offset *size)
{
    /* The staged end is read first, because data may land in between. */
    int64_t staged =
        !file->agreed.managed ? bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_READ, false)
        : bbv_may_be_due(file->own.ledger) ? bbv_staged_end(file->own.ledger, bbv_file_fd(file))
                                           : 0;
    int result = staged < 0 ? (int)staged : bbv_next.File_get_size(file->handle, size);
    if (!result)
        *size = bbv_max(*size, staged);
    return result;
}

int bbv_get_size(MPI_File handle, MPI_Offset *size)
{
    struct bbv_visit visit = bbv_enter(handle);
    return bbv_leave(&visit, visit.file ? bbv_file_size(visit.file, size)
                                        : visit.mpi->File_get_size(handle, size));
}

/* Reduced by maximum. */
struct sizes {
    int64_t most, negated_least, staged_end;
};

/* Open MPI preallocates through the view. Its ranks each look at the size while the first is
 * already extending the file, and fall out of step if they see different ones. Bad arguments are
 * MPI's. */
static bool preallocates_itself(const struct bbv_file *file, const struct sizes *all)
{
#ifdef OPEN_MPI
    return all->most > 0 && all->most == -all->negated_least &&
           !(file->agreed.amode & (MPI_MODE_RDONLY | MPI_MODE_SEQUENTIAL));
#else
    (void)file, (void)all;
    return false;
#endif
}

static int64_t staged_end_here(const struct bbv_file *file)
{
    struct bbv_pending pending = bbv_ledger_pending(file->own.ledger, BBV_NOTHING);
    return !file->agreed.member && bbv_ledger_sharing(file->own.ledger).homes_open
               ? BBV_LIMIT
               : bbv_max(pending.end, bbv_max(pending.held_end, pending.homed.hi));
}

static int resize_managed(struct bbv_file *file, MPI_Offset size, bool preallocate,
                          __typeof__(MPI_File_set_size) *resize)
{
    struct bbv_ledger *ledger = file->own.ledger;
    struct bbv_team *team = &file->team;
    struct sizes all = {size, -bbv_max(size, 0), staged_end_here(file)};
    BBV_AGREE(team, &all);
    /* Preallocating reads the file and writes it again. */
    int error = all.staged_end && (preallocate || -all.negated_least < all.staged_end)
                    ? bbv_replay(file, BBV_BY_RESIZE, BBV_REPLAY_PLAIN)
                    : 0;
    if (error)
        return error;
    if (!team->rank) {
        bbv_file_fence(file);
        bbv_change_begin(ledger);
        bbv_change_renew(ledger, bbv_file_fd(file), preallocate ? bbv_max(size, 0) : 0, true);
        bbv_expect_size(ledger, bbv_file_fd(file), -all.negated_least);
    }
    bbv_team_error(team, 0);
    int code = preallocate && preallocates_itself(file, &all)
                   ? bbv_team_error(team, team->rank ? 0
                                                     : bbv_fallocate(bbv_file_fd(file),
                                                                     (struct bbv_span){0, size}))
                   : resize(file->handle, size);
    if (!team->rank)
        bbv_change_end(ledger, bbv_file_fd(file));
    bbv_ledger_know_size(ledger, 0);
    file->own.passed_since_sync = true;
    bbv_team_error(team, 0);
    return code;
}

int bbv_resize(MPI_File handle, MPI_Offset size, bool preallocate)
{
    struct bbv_visit visit = bbv_enter(handle);
    struct bbv_file *file = visit.file;
    __typeof__(MPI_File_set_size) *resize =
        preallocate ? visit.mpi->File_preallocate : visit.mpi->File_set_size;
    if (file && file->agreed.managed)
        return bbv_leave(&visit, resize_managed(file, size, preallocate, resize));
    if (file)
        bbv_file_fence(file);
    int error = file ? bbv_replay(file, BBV_BY_RESIZE, BBV_REPLAY_PLAIN) : 0;
    return bbv_leave(&visit, bbv_first_error(resize(handle, size), error));
}
