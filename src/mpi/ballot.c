#include "mpi/ballot.h"

#include "base/filesystem.h"
#include "base/system.h"
#include "recovery/attach.h"
#include "recovery/strangers.h"

#include <string.h>
#include <sys/stat.h>

#define LEAST_WINDOW INT64_C(64)
#define MOST_WINDOW (1024 * BBV_MIB) /* its length must fit an int */

/* Joins this node's ledger, or says why not. */
static enum bbv_reason attach(struct bbv_own *own, int found, int *problem, int *error)
{
    enum bbv_reason reason = BBV_STAGED;
    if (own->settings.mode == BBV_MODE_OFF)
        reason = BBV_OFF;
    else if (found)
        reason = found == -EMFILE ? BBV_RESOURCES : BBV_NO_POSIX_PATH;
    else if (!bbv_settings_select(&own->settings, own->name, own->path))
        reason = BBV_EXCLUDED;

    int failure = bbv_area_get(own->settings.dir, !reason, &own->area);
    if (!reason && !failure)
        failure = bbv_attach(&own->ledger, &own->area->staging, own->identity, own->kept.fd, error);
    if (reason || !failure)
        return reason;
    if (failure == -EMFILE || failure == -ENOMEM || *error)
        return BBV_RESOURCES;
    *problem = failure;
    return BBV_STAGING_DIRECTORY;
}

static void complain(const struct bbv_file *file, int problem)
{
    static atomic_flag complained = ATOMIC_FLAG_INIT;
    int world_rank = 0;
    int initialized = 0;
    /* With a file per process, every rank would say the same. */
    if (file->team.size == 1 && !PMPI_Initialized(&initialized) && initialized)
        PMPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    if (!atomic_flag_test_and_set(&complained))
        bbv_say(world_rank ? BBV_INFO : BBV_WARN,
                "cannot stage in BBVIEW_DIR=%s: %s; writing natively", file->own.settings.dir,
                bbv_ledger_problem(problem));
}

static int64_t key_of(const void *data, size_t bytes)
{
    return (int64_t)(XXH3_64bits_withSeed(data, bytes, bbv_boot_id()) >> 2);
}

/* Ranks share their ledgers if they share a staging directory and a mount of the destination. */
static int64_t node_key(const struct bbv_own *own)
{
    if (!own->area)
        return key_of(own->settings.dir, strlen(own->settings.dir));
    struct bbv_identity directory = own->area->staging.directory.identity;
    return key_of((const uint64_t[]){directory.device, directory.inode, own->identity.device},
                  3 * sizeof(uint64_t));
}

static struct bbv_ballot cast(struct bbv_file *file, const struct bbv_opening *opening,
                              int *problem)
{
    struct bbv_own *own = &file->own;
    struct bbv_destination destination;
    int found = bbv_keep(&own->kept, bbv_destination_find(&destination, own->name,
                                                          bbv_file_writes(file), &opening->before));
    own->mpi_fd = destination.mpi_fd;
    own->identity = destination.glance.identity;
    own->path = strdup(destination.path[0] ? destination.path : own->name);
    own->settings = bbv_process_settings(!opening->rank);
    bbv_hints_read(opening->info, &own->settings, !opening->rank);
    const struct bbv_settings *settings = &own->settings;
    int kind = found ? found : bbv_filesystem_of(own->kept.fd);
    struct stat network = {0};
    if (opening->size > 1)
        stat("/proc/self/ns/net", &network);

    struct bbv_ballot ballot = {.mode = settings->mode,
                                .stage = settings->stage,
                                .consistency = settings->consistency,
                                .negated_window = -settings->buffer_size,
                                .remote = !bbv_filesystem_local(kind),
                                .on_nfs = kind == BBV_FS_NFS,
                                .reports = settings->report || settings->level >= BBV_INFO,
                                .eager = settings->scheduled && !settings->guarded,
                                .partial = opening->partial,
                                .found = own->mpi_fd >= 0,
                                .unfound = own->mpi_fd < 0,
                                .inode = (int64_t)(own->identity.inode & (BBV_LIMIT - 1)),
                                .network = key_of(&network.st_ino, sizeof network.st_ino),
                                .block_size = destination.glance.block_size,
                                .size = destination.glance.size,
                                .existed = opening->past.existed,
                                .recent = opening->past.recent,
                                .has_token = opening->past.has_token};
    ballot.negated_inode = -ballot.inode;
    ballot.negated_network = -ballot.network;
    /* The last rank asks the file server while the others make the ledger. A claim asks anyway. */
    ballot.marked = opening->rank == opening->size - 1 && settings->mode != BBV_MODE_OFF &&
                    (found || (opening->partial && bbv_file_writes(file)) ||
                     bbv_strangers_present(own->kept.fd, 0, 0));
    int error = own->path ? 0 : -ENOMEM;
    ballot.unmanaged = error ? BBV_RESOURCES : attach(own, found, problem, &error);
    ballot.error = -error;
    ballot.strange_node = !own->ledger || !bbv_ledger_sharing(own->ledger).whole;
    if (!opening->rank && bbv_file_writes(file))
        ballot.facts = bbv_hints_facts(file->handle, opening->info);
    for (size_t i = 0; !opening->rank && i < BBV_COUNT(ballot.secret); i++)
        ballot.secret[i] = bbv_random();
    ballot.team = bbv_team_bid(&file->team, opening->comm, node_key(own));
    ballot.complainer = *problem ? opening->size - opening->rank : 0;
    return ballot;
}

static enum bbv_reason why_unmanaged(const struct bbv_ballot *all, int nodes)
{
    if (all->unmanaged)
        return (enum bbv_reason)all->unmanaged;
    /* MPI may reach a file that has a path in some other way, such as an object store's library. */
    if (!all->found)
        return BBV_NO_POSIX_PATH;
    if (all->facts.locks_others_out || all->inode != -all->negated_inode)
        return BBV_FILE_SYSTEM;
    return nodes > BBV_MAX_NODES ? BBV_RESOURCES : BBV_STAGED;
}

static struct bbv_agreed conclude(const struct bbv_ballot *all, int amode, int nodes)
{
    enum bbv_reason unmanaged = why_unmanaged(all, nodes);
    return (struct bbv_agreed){
        .id = all->team.fresh_id,
        .mode = all->mode,
        .amode = amode,
        .terms = {.always = all->stage == BBV_STAGE_ALWAYS,
                  .waits_at_close = all->mode == BBV_MODE_SAFE,
                  .local = !all->remote,
                  .gathers = all->facts.gathers,
                  .stripe = all->facts.stripe ? all->facts.stripe : all->block_size},
        .reports = all->reports,
        .managed = !unmanaged,
        .spans_nodes = nodes > 1,
        .share_loopback = all->network == -all->negated_network,
        .on_nfs = all->on_nfs,
        .claims = !unmanaged && all->partial && all->strange_node &&
                  all->consistency == BBV_CONSISTENCY_POSIX,
        .trusts = all->partial && all->consistency == BBV_CONSISTENCY_MPI,
        .eager = all->eager && all->mode == BBV_MODE_SAFE,
        /* ROMIO may not have opened the file on all ranks, and would write to another descriptor.
         */
        .mpi_lands = !all->unfound && (!all->on_nfs || all->facts.locks_on_nfs),
        .writers = all->facts.writers,
        .never = unmanaged                     ? unmanaged
                 : amode & MPI_MODE_SEQUENTIAL ? BBV_SEQUENTIAL
                                               : BBV_STAGED};
}

int bbv_hold_ballot(struct bbv_file *file, const struct bbv_opening *opening,
                    struct bbv_ballot *agreed)
{
    int problem = 0;
    struct bbv_ballot own = file && file->own.name ? cast(file, opening, &problem)
                                                   : (struct bbv_ballot){.error = ENOMEM};
    *agreed = own;
    int error = opening->size > 1
                    ? bbv_comm_agree(opening->comm, (int64_t *)agreed, sizeof *agreed / 8)
                    : 0;
    if (error || agreed->error || !file)
        return bbv_first_error(error, -(int)agreed->error);
    if (problem && own.complainer == agreed->complainer)
        complain(file, problem);

    bool needs_team = !agreed->unmanaged || agreed->reports;
    if (!needs_team ||
        bbv_team_form(&file->team, opening->comm, own.team.node_key, &agreed->team)) {
        bbv_team_leave(&file->team);
        agreed->unmanaged = bbv_max(agreed->unmanaged, BBV_RESOURCES);
    }
    file->agreed = conclude(agreed, file->agreed.amode, file->team.nodes);
    file->team.wakeful = file->agreed.terms.local;
    struct bbv_settings *settings = &file->own.settings;
    settings->mode = agreed->mode;
    settings->stage = agreed->stage;
    settings->consistency = agreed->consistency;
    settings->buffer_size = bbv_min(bbv_max(-agreed->negated_window, LEAST_WINDOW), MOST_WINDOW);
    if (!file->agreed.managed && file->own.ledger) {
        bbv_detach(file->own.ledger, bbv_file_fd(file));
        file->own.ledger = NULL;
    }
    return 0;
}
