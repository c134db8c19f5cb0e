#include "mpi/claim.h"

#include "mpi/destination.h"
#include "mpi/group.h"
#include "mpi/tokens.h"
#include "recovery/lease.h"
#include "recovery/marker.h"
#include "recovery/signature.h"
#include "recovery/strangers.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

struct bbv_past bbv_past_of(const char *name)
{
    struct stat status;
    const char *bare = bbv_unprefixed(name);
    if (stat(name, &status) && (!bare || stat(bare, &status)))
        return (struct bbv_past){.existed = errno != ENOENT};
    struct bbv_glance glance = BBV_GLANCE_OF_STAT(&status);
    return (struct bbv_past){.existed = true,
                             .recent = bbv_is_recent(&glance),
                             .has_token =
                                 bbv_is_signed(glance.identity.inode, glance.modified_at) ||
                                 bbv_token_claimed_before(glance.identity)};
}

void bbv_claim_abandon(const char *name)
{
    const char *bare = bbv_unprefixed(name);
    int fd = open(name, O_PATH | O_CLOEXEC);
    if (fd < 0 && (!bare || (fd = open(bare, O_PATH | O_CLOEXEC)) < 0))
        return;
    struct bbv_glance glance;
    if (!bbv_glance_afresh(fd, &glance))
        bbv_token_take_sticky(fd, &glance);
    close(fd);
}

/* A handle that will not stage only shows that it is there, and an input file is left alone. */
void bbv_claim_begin(struct bbv_file *file, struct bbv_past past)
{
    BBV_REQUIRE(file->agreed.claims);
    struct bbv_ledger *ledger = file->own.ledger;
    struct bbv_agreed *agreed = &file->agreed;
    bool stages = bbv_file_writes(file) && !agreed->never && agreed->member == agreed->spans_nodes;
    agreed->creates = !past.existed;
    if (!stages || (past.existed && !past.has_token)) {
        if (stages)
            bbv_sharing_contest(ledger);
        file->own.shows = bbv_file_writes(file) || past.recent || past.has_token;
        if (!file->team.rank && file->own.shows)
            bbv_mark_present(ledger, bbv_file_fd(file));
        return;
    }
    bbv_token_note_claim(file->own.identity);
    file->own.shows = true;
    file->own.beside_claim = file->own.twins && bbv_ledger_signals(ledger)->yields;
    struct bbv_sharing sharing = bbv_ledger_sharing(ledger);
    if (!bbv_file_leads(file) || sharing.contested ||
        (!agreed->member && (sharing.members || sharing.rivals)))
        return;
    int fd = bbv_file_fd(file);
    if ((agreed->member ? bbv_mark_group(ledger, fd, !file->team.node, true)
                        : bbv_mark_open(ledger, fd, true)) ||
        bbv_file_attend(file, true)) {
        bbv_sharing_contest(ledger);
        bbv_mark_yielded(ledger, fd);
    }
}

/* A team of one has a new id for each file. */
static int64_t team_of(const struct bbv_file *file)
{
    return file->team.size > 1 ? file->team.id : 0;
}

/* Rule 4, once the file is marked. A signature counts if it is an earlier job's or this team's. */
static bool may_be_open_elsewhere(struct bbv_file *file, int fd)
{
    struct bbv_glance glance;
    if (bbv_glance_afresh(fd, &glance))
        return true;
    /* Only its owner can take a token off. */
    bool is_signed = glance.owner == bbv_process.user &&
                     bbv_is_signed(glance.identity.inode, glance.modified_at);
    file->own.old_signature = is_signed ? glance.modified_at : 0;
    int64_t began = bbv_process.started_at + bbv_ledger_stamp(file->own.ledger).skew;
    bool made_here = file->agreed.creates && bbv_token_take_sticky(fd, &glance);
    bool untouched =
        is_signed && (glance.modified_at < began || bbv_token_is_teams(&glance, team_of(file)));
    return !made_here && !untouched && !file->own.beside_claim;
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
    if (fd < 0 || file->agreed.mode == BBV_MODE_OFF || !(marked || file->own.shows))
        return 0;
    int64_t own = own_marker(file, fd);
    bool alone = claims && !bbv_strangers_present(fd, own, 0);
    int error = alone ? 0 : bbv_strangers_await(fd, file->own.path, own, !file->agreed.trusts);
    if (claims && (may_be_open_elsewhere(file, fd) ||
                   (!alone && bbv_strangers_present(fd, own, bbv_process.started_at))))
        bbv_sharing_contest(file->own.ledger);
    /* A closed file that cannot be completed is not to be read. One that is being made anew may. */
    return error >= 0 ? 0 : error == -EBUSY || file->agreed.amode & MPI_MODE_CREATE ? 1 : error;
}

/* It lies after the last one, so no other team has the same. */
static int64_t choose_signature(struct bbv_file *file)
{
    struct bbv_glance glance;
    if (bbv_glance_at(bbv_file_fd(file), &glance) || !(glance.changed_at % BBV_SECOND))
        return 0;
    int64_t now = bbv_now() + bbv_ledger_stamp(file->own.ledger).skew;
    return bbv_signature_after(glance.identity.inode,
                               bbv_max(bbv_max(now, glance.changed_at), file->own.old_signature));
}

/* A file that others have come to is signed too, for later jobs, but the team does not take the
 * signature for its own. Whoever comes now says so first, and then looks for a signature. */
void bbv_claim_sign(struct bbv_file *file)
{
    struct bbv_own *own = &file->own;
    struct bbv_signals *signals = bbv_ledger_signals(own->ledger);
    struct {
        int64_t signature, changed, shared;
    } any = {file->team.rank ? 0 : choose_signature(file),
             file->agreed.creates || own->tally.bytes_staged || own->tally.bytes_passed,
             bbv_ledger_facts(own->ledger).holders != file->team.node_size};
    if (BBV_AGREE(&file->team, &any) || !any.signature || !any.changed || any.shared)
        return;
    signals->signature = any.signature;
    int64_t visited = signals->visited;
    if (!BBV_AGREE(&file->team, &visited))
        bbv_token_remember(own->identity, any.signature, visited ? BBV_NO_TEAM : team_of(file));
}

void bbv_file_fence(struct bbv_file *file)
{
    if (!file->own.must_fence || !bbv_file_writes(file) ||
        !atomic_exchange(&file->own.must_fence, false))
        return;
    int fd = bbv_file_fd(file);
    bbv_strangers_fence(fd, own_marker(file, fd));
}
