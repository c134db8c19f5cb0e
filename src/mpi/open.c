/* Opening a file: the ranks choose, as one, whether and how to stage it. */
#include "agent/peers.h"
#include "agent/settle.h"
#include "mpi/close.h"
#include "mpi/destination.h"
#include "mpi/entry.h"
#include "mpi/hints.h"
#include "mpi/view.h"
#include "mpi/write.h"
#include "recovery/marker.h"
#include "recovery/recover.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LEAST_WINDOW INT64_C(64)
#define MOST_WINDOW (1024 * BBV_MIB) /* its length must fit an int */

/* Reduced by maximum. */
struct ballot {
    struct bbv_team_bid team;
    int64_t mode, stage, consistency, negated_window, remote, reports;
    struct bbv_mpi_facts facts;
    int64_t unmanaged;  /* the reason */
    int64_t complainer; /* the number of ranks less the first whose staging directory is unusable */
    int64_t marked;     /* the destination may have markers */
    int64_t error;
};

static bool writes(const struct bbv_file *file)
{
    return !(file->amode & MPI_MODE_RDONLY);
}

/* Joins this node's ledger, or says why not. */
static enum bbv_reason attach(struct bbv_file *file, int found, int *problem, int *error)
{
    const struct bbv_settings *settings = &file->settings;
    enum bbv_reason reason = BBV_STAGED;
    if (settings->mode == BBV_MODE_OFF)
        reason = BBV_OFF;
    else if (found)
        reason = found == -EMFILE ? BBV_RESOURCES : BBV_NO_POSIX_PATH;
    else if (!bbv_settings_select(settings, file->name, file->path))
        reason = BBV_EXCLUDED;

    int failure = bbv_area_get(settings->dir, !reason, &file->area);
    if (!reason && !failure)
        failure = bbv_attach(&file->ledger, &file->area->staging, file->identity, file->fd, error);
    file->managed = !reason && !failure;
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
                "cannot stage in BBVIEW_DIR=%s: %s; writing natively", file->settings.dir,
                bbv_ledger_problem(problem));
}

static struct ballot cast(struct bbv_file *file, MPI_Comm comm, MPI_Info info,
                          const struct bbv_free_descriptors *before, int *problem)
{
    struct bbv_destination destination;
    int found = bbv_destination_find(&destination, file->name, writes(file), before);
    file->fd = destination.fd;
    file->identity = destination.identity;
    file->path = strdup(destination.path[0] ? destination.path : file->name);
    int rank = 0;
    int size = 1;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    file->settings = bbv_process_settings(!rank);
    bbv_hints_read(info, &file->settings, !rank);

    int error = file->path ? 0 : -ENOMEM;
    const struct bbv_settings *settings = &file->settings;
    /* The last rank asks the file server while the others make the ledger. */
    bool marked = rank == size - 1 &&
                  (found || (settings->mode != BBV_MODE_OFF && bbv_marker_possible(file->fd)));
    struct ballot ballot = {.marked = marked,
                            .unmanaged =
                                error ? BBV_RESOURCES : attach(file, found, problem, &error),
                            .mode = settings->mode,
                            .stage = settings->stage,
                            .consistency = settings->consistency,
                            .negated_window = -settings->buffer_size,
                            .remote = !destination.local,
                            .reports = settings->report || settings->level >= BBV_INFO};
    ballot.error = -error;
    if (!rank && writes(file))
        ballot.facts = bbv_hints_facts(file->handle, destination.block_size);
    uint64_t place = XXH3_64bits_withSeed(settings->dir, strlen(settings->dir), bbv_boot_id());
    ballot.team = bbv_team_bid(&file->team, comm,
                               file->managed ? file->ledger.file->nonce : (int64_t)(place >> 2));
    ballot.complainer = *problem ? size - rank : 0;
    return ballot;
}

static void adopt(struct bbv_file *file, const struct ballot *agreed)
{
    struct bbv_settings *settings = &file->settings;
    settings->mode = agreed->mode;
    settings->stage = agreed->stage;
    settings->consistency = agreed->consistency;
    settings->buffer_size = bbv_min(bbv_max(-agreed->negated_window, LEAST_WINDOW), MOST_WINDOW);
    file->id = agreed->team.fresh_id;
    file->stripe = agreed->facts.stripe;
    file->remote = agreed->remote;
    file->team.wakeful = !file->remote;
    file->reports = agreed->reports;
    file->never = (enum bbv_reason)agreed->unmanaged;
    if (!file->never && file->amode & MPI_MODE_SEQUENTIAL)
        file->never = BBV_SEQUENTIAL;
    if (agreed->unmanaged && file->managed) {
        bbv_detach(&file->ledger, file->fd);
        file->managed = false;
    }
    if (settings->mode < BBV_MODE_SAFE)
        bbv_watch_closed_files();
    if (!file->managed)
        return;

    if (settings->capacity < 0)
        settings->capacity = file->area->staging.default_capacity;
    bbv_log_start(&file->log, &file->ledger, settings->capacity);
    bbv_policy_start(&file->policy,
                     (struct bbv_setup){.always = settings->stage == BBV_STAGE_ALWAYS,
                                        .waits_at_close = settings->mode == BBV_MODE_SAFE,
                                        .local = !agreed->remote,
                                        .gathers = agreed->facts.gathers,
                                        .stripe = file->stripe});
    if (writes(file)) {
        struct bbv_live *live = file->ledger.live;
        live->max_age = settings->max_age;
        live->window = settings->buffer_size;
        live->stripe = file->stripe;
    }
    file->hidden_before = file->ledger.live->hidden;
    file->write_backs_before = file->ledger.live->write_backs;
    file->in_group = bbv_file_spans_nodes(file);
    if (file->in_group)
        file->member = bbv_peers_join(&file->ledger, file->team.id, !bbv_file_tracks_nodes(file));
}

/* Lands what the new handle could not otherwise see. Returns 1 if anything may have. */
static int catch_up(struct bbv_file *file)
{
    if (!file->managed)
        return file->identity.inode ? bbv_areas_settle(file->identity, false) : 0;
    if (!bbv_file_spans_nodes(file) && !(file->amode & MPI_MODE_APPEND))
        return 0;
    int settled = bbv_settle(&file->ledger, file->fd, BBV_EVERYTHING, false, F_UNLCK);
    if (settled > 0) {
        bbv_file_note_flush(file, BBV_NOTHING, BBV_BY_OPEN, true);
        bbv_marker_stamp(&file->ledger, file->fd);
    }
    return settled;
}

/* A closed file that cannot be completed is not to be read. One that is being made anew may. */
static int await_other_nodes(struct bbv_file *file)
{
    if (file->team.rank || file->fd < 0 || file->settings.mode == BBV_MODE_OFF)
        return 0;
    int error = bbv_marker_await(file->managed ? &file->ledger : NULL, file->path, file->fd, true);
    file->found_incomplete = error;
    return error == -EBUSY || file->amode & MPI_MODE_CREATE ? 0 : error;
}

static int agree_on_error(MPI_Comm comm, int error)
{
    int64_t worst = error < 0 ? -error : 0;
    bbv_comm_agree(comm, &worst, 1);
    return (int)-worst;
}

/* MPI put the pointers at the end that the file had before it caught up. */
static void move_to_end(struct bbv_file *file, MPI_Comm comm)
{
    MPI_Offset ends[2] = {0, 0};
    if (!(file->amode & MPI_MODE_SEQUENTIAL))
        bbv_pmpi.File_get_position(file->handle, &ends[0]);
    ends[0] = -ends[0];
    bbv_pmpi.File_get_size(file->handle, &ends[1]);
    PMPI_Allreduce(MPI_IN_PLACE, ends, 2, MPI_OFFSET, MPI_MAX, comm);
    if (-ends[0] == ends[1] || file->amode & MPI_MODE_SEQUENTIAL)
        return;
    bbv_pmpi.File_seek(file->handle, ends[1], MPI_SEEK_SET);
    bbv_pmpi.File_seek_shared(file->handle, ends[1], MPI_SEEK_SET);
}

static int set_up(struct bbv_file *file, MPI_Comm comm, MPI_Info info,
                  const struct bbv_free_descriptors *before)
{
    int problem = 0;
    struct ballot own = {.error = ENOMEM};
    if (file && file->name)
        own = cast(file, comm, info, before, &problem);
    struct ballot agreed = own;
    bbv_comm_agree(comm, (int64_t *)&agreed, sizeof agreed / 8);
    if (agreed.error || !file)
        return -(int)agreed.error;
    if (problem && own.complainer == agreed.complainer)
        complain(file, problem);

    bool needs_team = !agreed.unmanaged || agreed.reports;
    if (!needs_team || bbv_team_form(&file->team, comm, own.team.node_key, &agreed.team)) {
        bbv_team_leave(&file->team);
        agreed.unmanaged = bbv_max(agreed.unmanaged, BBV_RESOURCES);
    }
    adopt(file, &agreed);
    int error =
        file->managed && !(file->ballot = bbv_ballot_create(file)) ? -ENOMEM : catch_up(file);
    error = agree_on_error(comm, error);
    /* The markers that are left once every node has caught up are other jobs'. */
    if (!error && agreed.marked)
        error = agree_on_error(comm, await_other_nodes(file));
    if (!error && file->amode & MPI_MODE_APPEND)
        move_to_end(file, comm);
    return error;
}

static struct bbv_file *create(MPI_File handle, const char *name, int amode)
{
    struct bbv_file *file = malloc(sizeof *file);
    if (!file)
        return NULL;
    *file = (struct bbv_file){.handle = handle,
                              .amode = amode,
                              .name = strdup(name),
                              .fd = -1,
                              .team.tag = -1,
                              .log = {.fd = -1, .slot = -1},
                              .replay_handle = MPI_FILE_NULL,
                              .view = bbv_default_view(),
                              .keeper = MPI_DATATYPE_NULL,
                              .second_handle = MPI_FILE_NULL,
                              .viewer = handle,
                              .named_datatype = MPI_DATATYPE_NULL,
                              .position_in_mpi = true,
                              .shared_position = -1,
                              .shared_pointer_moved = amode & MPI_MODE_APPEND};
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&file->mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return file;
}

int bbv_open(MPI_Comm comm, const char *name, int amode, MPI_Info info, MPI_File *handle)
{
    struct bbv_visit visit = bbv_enter(MPI_FILE_NULL);
    if (visit.nested)
        return visit.mpi->File_open(comm, name, amode, info, handle);
    int64_t began = bbv_now();
    struct bbv_free_descriptors before = bbv_free_descriptors();
    int code = visit.mpi->File_open(comm, name, amode, info, handle);
    if (code != MPI_SUCCESS)
        return bbv_leave(&visit, code);

    struct bbv_file *file = create(*handle, name, amode);
    int error = set_up(file, comm, info, &before);
    if (error || !file) {
        if (file)
            bbv_file_free(file);
        /* The new handle has the error handler that a failed open calls. */
        PMPI_File_call_errhandler(*handle, bbv_error_class(error));
        visit.mpi->File_close(handle);
        return bbv_leave(&visit, error);
    }
    bbv_say(BBV_DEBUG, "%s: rank %d of %d, on node %d of %d: %s", file->path, file->team.rank,
            file->team.size, file->team.node, file->team.nodes, bbv_reasons[file->never].name);
    bbv_file_register(file);
    visit.file = file;
    visit.began = began;
    return bbv_leave(&visit, MPI_SUCCESS);
}
