#include "mpi/claim.h"

#include "mpi/destination.h"
#include "mpi/group.h"
#include "recovery/lease.h"
#include "recovery/marker.h"
#include "recovery/strangers.h"

#include <sys/stat.h>

/* The files that this process has claimed without a contest, as far as there is room. */
static _Atomic uint64_t claimed[4096];

static _Atomic uint64_t *place_of(struct bbv_identity identity, uint64_t *hash)
{
    *hash = XXH3_64bits(&identity, sizeof identity) | 1;
    return &claimed[(*hash >> 1) % BBV_COUNT(claimed)];
}

struct bbv_past bbv_past_of(const char *name, int amode)
{
    struct stat status;
    const char *bare = bbv_unprefixed(name);
    if (stat(name, &status) && (!bare || stat(bare, &status)))
        return (struct bbv_past){.existed = errno != ENOENT};
    uint64_t hash;
    const _Atomic uint64_t *place =
        place_of((struct bbv_identity){status.st_dev, status.st_ino}, &hash);
    return (struct bbv_past){.existed = true,
                             .empty = !status.st_size,
                             .made_anew = amode & MPI_MODE_CREATE,
                             .predates = bbv_nanoseconds(status.st_ctim) < bbv_process.started_at,
                             .staged_here = *place == hash};
}

static void contest(struct bbv_file *file)
{
    uint64_t hash;
    *place_of(file->own.identity, &hash) = 0;
    bbv_sharing_contest(file->own.ledger);
}

/* A handle that will not stage only shows that it is there, and an input file is left alone. */
void bbv_claim_begin(struct bbv_file *file, struct bbv_past past)
{
    struct bbv_ledger *ledger = file->own.ledger;
    const struct bbv_agreed *agreed = &file->agreed;
    if (!agreed->claims)
        return;
    bool stages = bbv_file_writes(file) && !agreed->never && agreed->member == agreed->spans_nodes;
    if (!stages || bbv_may_be_open_elsewhere(past)) {
        if (stages)
            contest(file);
        if (!file->team.rank && (bbv_file_writes(file) || !past.predates))
            bbv_mark_present(ledger, bbv_file_fd(file));
        return;
    }
    uint64_t hash;
    _Atomic uint64_t *place = place_of(file->own.identity, &hash);
    *place = hash;
    struct bbv_sharing sharing = bbv_ledger_sharing(ledger);
    if (!bbv_file_leads(file) || sharing.contested ||
        (!agreed->member && (sharing.members || sharing.rivals)))
        return;
    int fd = bbv_file_fd(file);
    if ((agreed->member ? bbv_mark_group(ledger, fd, !file->team.node, true)
                        : bbv_mark_open(ledger, fd, true)) ||
        bbv_file_attend(file, true)) {
        contest(file);
        bbv_mark_yielded(ledger, fd);
    }
}

static int64_t own_marker(struct bbv_file *file, int fd)
{
    int64_t own = 0;
    if (file->agreed.managed)
        return bbv_marker_id(file->own.ledger);
    bbv_areas_visit(fd, BBV_TO_LOOK, &own);
    return own;
}

/* Each marks before it looks, so of two that come at once one sees the other. */
int bbv_claim_finish(struct bbv_file *file, bool marked)
{
    int fd = bbv_file_fd(file);
    bool claims = file->agreed.claims && bbv_file_writes(file);
    if (fd < 0 || file->agreed.mode == BBV_MODE_OFF || !(marked || claims))
        return 0;
    int64_t own = own_marker(file, fd);
    if (claims && !bbv_strangers_present(fd, own, 0))
        return 0;
    int error = bbv_strangers_await(fd, file->own.path, own, !file->agreed.trusts);
    if (claims && bbv_strangers_present(fd, own, bbv_process.started_at))
        contest(file);
    /* A closed file that cannot be completed is not to be read. One that is being made anew may. */
    return error >= 0 ? 0 : error == -EBUSY || file->agreed.amode & MPI_MODE_CREATE ? 1 : error;
}

void bbv_file_fence(struct bbv_file *file)
{
    if (!file->own.must_fence || !bbv_file_writes(file) ||
        !atomic_exchange(&file->own.must_fence, false))
        return;
    int fd = bbv_file_fd(file);
    bbv_strangers_fence(fd, own_marker(file, fd));
}
