/* Opening a file: a new handle takes its place among the ways to it. */
#include "agent/settle.h"
#include "base/filesystem.h"
#include "mpi/ballot.h"
#include "mpi/claim.h"
#include "mpi/close.h"
#include "mpi/descriptors.h"
#include "mpi/group.h"
#include "mpi/settling.h"
#include "mpi/tokens.h"
#include "mpi/view.h"
#include "order/rules.h"

#include <stdlib.h>
#include <string.h>

/* With more open files, asking whether a file is new costs less than searching the descriptors. */
#define FEW_FILES 16

static void start_staging(struct bbv_file *file, const struct bbv_opening *opening)
{
    struct bbv_own *own = &file->own;
    struct bbv_signals *signals = bbv_ledger_signals(own->ledger);
    if (own->settings.capacity < 0)
        own->settings.capacity = own->area->staging.default_capacity;
    bbv_log_start(&own->log, own->ledger, own->settings.capacity, false);
    bbv_log_start(&own->held_log, own->ledger, own->settings.capacity, true);
    bbv_policy_start(&own->policy, &file->agreed.terms);
    if (bbv_file_writes(file)) {
        signals->max_age = own->settings.max_age;
        signals->window = own->settings.buffer_size;
        signals->stripe = file->agreed.terms.stripe;
        signals->capacity = own->settings.capacity;
        signals->eager |= file->agreed.eager;
        /* The first sync must make a new file's name durable, even if nothing has landed. */
        signals->unflushed |= !opening->rank && file->agreed.amode & MPI_MODE_CREATE;
    }
    own->hidden_before = signals->hidden;
    own->write_backs_before = signals->write_backs;
    own->posix_flushes = signals->posix_flushes;
    signals->signature = 0;
    /* Only a handle that writes has every rank search its descriptors. */
    if (!opening->partial && !file->agreed.spans_nodes && bbv_file_writes(file))
        bbv_sharing_note_whole(own->ledger);
}

/* The ranks are a group only if every node takes them for the same one. Returns whether they have
 * joined one that another handle of theirs had founded. */
static bool join_group(struct bbv_file *file, const struct bbv_ballot *all)
{
    struct bbv_agreed *agreed = &file->agreed;
    struct bbv_group group = {
        agreed->id,
        file->team.id,
        file->team.node,
        file->team.nodes,
        bbv_choose_homes(file->team.nodes, agreed->terms.stripe, file->own.settings.buffer_size,
                         all->facts.stripe ? all->facts.targets : 0, agreed->writers),
        {0}};
    memcpy(group.secret, all->secret, sizeof group.secret);
    int64_t id = bbv_group_join(file->own.ledger, &group);
    int64_t ids[] = {id, -id};
    agreed->member = !bbv_team_reduce(&file->team, ids, 2, 2) && ids[0] && ids[0] == -ids[1];
    agreed->homes_serve = agreed->member && (agreed->terms.always || !agreed->terms.local);
    file->own.in_group = true;
    if (id && !agreed->member)
        bbv_group_turn_rival(file->own.ledger);
    return agreed->member && id != agreed->id;
}

/* Lands what the new handle, or a descriptor that is open already, could not otherwise see. */
static int catch_up(struct bbv_file *file, const struct bbv_opening *opening,
                    const struct bbv_ballot *all)
{
    if (!file->agreed.managed)
        return bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_OPEN, false);
    start_staging(file, opening);
    bool unordered = file->agreed.spans_nodes && !join_group(file, all);
    if (bbv_file_writes(file) && (!opening->looked || opening->past.existed))
        unordered |= bbv_descriptors_find(file, all->size);
    int settled = unordered ? bbv_settle_unordered(file->own.ledger, bbv_file_fd(file)) : 0;
    if (settled == BBV_LANDED)
        bbv_file_note_flush(file, BBV_NOTHING, BBV_BY_OPEN, true);
    if (settled >= 0 && file->agreed.amode & MPI_MODE_APPEND)
        settled = bbv_settle_alone(file, BBV_EVERYTHING, BBV_BY_OPEN, false);
    return settled < 0 ? settled : 0;
}

/* Agrees on an error and, short of that, on a result of 1. */
static int agree(struct bbv_file *file, MPI_Comm comm, int result)
{
    int64_t worst[] = {bbv_max(-result, 0), result};
    int error = file->agreed.managed ? bbv_team_reduce(&file->team, worst, 2, 2)
                                     : bbv_comm_agree(comm, worst, 2);
    return error ? error : worst[0] ? (int)-worst[0] : (int)worst[1];
}

/* MPI put the pointers at the end that the file had before it caught up. */
static void move_to_end(struct bbv_file *file, MPI_Comm comm)
{
    bool sequential = file->agreed.amode & MPI_MODE_SEQUENTIAL;
    MPI_Offset position = 0;
    MPI_Offset size = 0;
    if (!sequential)
        bbv_pmpi.File_get_position(file->handle, &position);
    bbv_pmpi.File_get_size(file->handle, &size);
    int64_t ends[] = {-position, size};
    if (bbv_comm_agree(comm, ends, 2) || -ends[0] == ends[1] || sequential)
        return;
    bbv_pmpi.File_seek(file->handle, ends[1], MPI_SEEK_SET);
    bbv_pmpi.File_seek_shared(file->handle, ends[1], MPI_SEEK_SET);
}

static int settle_in(struct bbv_file *file, const struct bbv_opening *opening,
                     const struct bbv_ballot *all)
{
    const struct bbv_agreed *agreed = &file->agreed;
    MPI_Comm comm = opening->comm;
    if (agreed->mode < BBV_MODE_SAFE)
        bbv_watch_for(&bbv_process.closed_files);
    int result = agree(file, comm, catch_up(file, opening, all));
    if (!result && agreed->claims) {
        bbv_claim_begin(file, (struct bbv_past){all->existed, all->recent, all->has_token});
        result = agree(file, comm, 0);
    }
    /* The markers that are left once every node has caught up are strangers'. */
    if (!result && (all->marked || agreed->claims))
        result = agree(file, comm, opening->rank ? 0 : bbv_claim_finish(file, all->marked));
    if (result < 0)
        return result;
    file->own.must_fence = result;
    if (all->marked && !agreed->claims && bbv_file_leads(file))
        bbv_forget_cached(bbv_file_fd(file), BBV_EVERYTHING);
    /* An independent write cannot ask the other ranks to get ready for it. */
    int64_t at_rest = agreed->homes_serve && bbv_file_writes(file) && !agreed->never;
    if (at_rest) {
        at_rest = bbv_group_at_rest(file);
        BBV_AGREE(&file->team, &at_rest);
    }
    if (at_rest)
        bbv_group_activate(file);
    if (agreed->amode & MPI_MODE_APPEND)
        move_to_end(file, comm);
    return 0;
}

static struct bbv_file *create(MPI_File handle, const char *name, int amode)
{
    struct bbv_file *file = malloc(sizeof *file);
    if (!file)
        return NULL;
    *file = (struct bbv_file){.handle = handle,
                              .team.tag = -1,
                              .agreed.amode = amode,
                              .own = {.name = strdup(name),
                                      .kept.fd = -1,
                                      .mpi_fd = -1,
                                      .descriptor = -1,
                                      .ask_credit = BBV_ASKS_AT_FIRST,
                                      .view = bbv_default_view(),
                                      .named_datatype = MPI_DATATYPE_NULL,
                                      .position_in_mpi = true,
                                      .shared_position = -1,
                                      .shared_pointer_moved = amode & MPI_MODE_APPEND}};
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&file->own.mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return file;
}

/* Without MPI_Init nothing tells how large the job is. A bad communicator is MPI's to refuse. */
static void look_ahead(struct bbv_opening *opening, const char *name)
{
    int initialized = 0;
    int world = 0;
    if (!PMPI_Initialized(&initialized) && initialized)
        PMPI_Comm_size(MPI_COMM_WORLD, &world);
    if (opening->comm && opening->comm != MPI_COMM_NULL) {
        PMPI_Comm_rank(opening->comm, &opening->rank);
        PMPI_Comm_size(opening->comm, &opening->size);
    }
    opening->partial = world != opening->size;
    opening->looked = name && (opening->partial || bbv_open_files() > FEW_FILES) &&
                      bbv_process_settings(false).mode != BBV_MODE_OFF;
    if (opening->looked)
        opening->past = bbv_past_of(name);
    opening->before = bbv_free_descriptors();
}

int bbv_open(MPI_Comm comm, const char *name, int amode, MPI_Info info, MPI_File *handle)
{
    struct bbv_visit visit = bbv_enter(MPI_FILE_NULL);
    if (visit.nested)
        return visit.mpi->File_open(comm, name, amode, info, handle);
    int64_t began = bbv_now();
    struct bbv_opening opening = {.comm = comm, .info = info};
    look_ahead(&opening, name);
    bool sticky = opening.partial && bbv_process.has_peers && opening.looked &&
                  !opening.past.existed && amode & MPI_MODE_CREATE;
    bbv_token_expect(sticky ? name : NULL);
    int code = visit.mpi->File_open(comm, name, amode, info, handle);
    bbv_token_expect(NULL);
    if (code != MPI_SUCCESS) {
        if (sticky)
            bbv_claim_abandon(name);
        return bbv_leave(&visit, code);
    }

    struct bbv_file *file = create(*handle, name, amode);
    struct bbv_ballot all;
    int error = bbv_hold_ballot(file, &opening, &all);
    if (!error && file) {
        bbv_file_register(file);
        if ((error = settle_in(file, &opening, &all)))
            bbv_file_unregister(file);
    }
    if (sticky && (error || !file || !file->agreed.claims || !file->agreed.creates))
        bbv_claim_abandon(name);
    if (error || !file) {
        if (file)
            bbv_file_free(file);
        /* The new handle has the error handler that a failed open calls. */
        PMPI_File_call_errhandler(*handle, bbv_error_class(error));
        visit.mpi->File_close(handle);
        return bbv_leave(&visit, error);
    }
    bbv_say(BBV_DEBUG, "%s: rank %d of %d, on node %d of %d: %s", file->own.path, file->team.rank,
            file->team.size, file->team.node, file->team.nodes,
            bbv_reasons[file->agreed.never].name);
    visit.file = file;
    visit.began = began;
    return bbv_leave(&visit, MPI_SUCCESS);
}
