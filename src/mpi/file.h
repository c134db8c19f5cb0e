/* The state behind an MPI_File, and the way in and out of every call on one.
 *
 * Inside src/mpi a call's result is an MPI error code that MPI has already raised, or a negative
 * errno of ours, which bbv_leave() translates and raises. */
#ifndef BBV_FILE_H
#define BBV_FILE_H

#include "layout/probe.h"
#include "mpi/decode.h"
#include "mpi/entry.h"
#include "mpi/process.h"
#include "mpi/team.h"
#include "order/policy.h"
#include "store/log.h"

struct bbv_view {
    enum bbv_reason problem; /* BBV_STAGED if the rest is good */
    bool native;
    struct bbv_layout layout;
    XXH128_hash_t digest;
    bool digested;
    int64_t origin, etype_size;
    bool ranks_tile; /* together, the ranks' views leave no gaps */

    /* What it was set with. The handles may be freed, and are only compared. */
    struct bbv_type *type;
    MPI_Datatype filetype, named_etype;
    MPI_Offset displacement;
};

struct bbv_file {
    struct bbv_file *next;
    MPI_File handle;
    int64_t id; /* the same on all ranks */
    int amode;
    char *name, *path;
    struct bbv_settings settings; /* its texts are not kept */
    bool reports;
    struct bbv_team team;
    /* This process's other handles on the destination. The MPIs may give them all one shared
     * pointer, which any open or set_view that the program has not asked for would reset. */
    _Atomic int twins;

    /* Either every rank has joined its node's ledger or none has. Without it, a file passes
     * through and only looks out for what other handles have staged. */
    bool managed;
    int fd; /* the destination, or -1 */
    struct bbv_identity identity;
    struct bbv_area *area;
    struct bbv_ledger ledger;
    bool in_group, member; /* of the ledger's group rather than its rival */
    bool found_incomplete;
    int64_t stripe, hidden_before, write_backs_before;

    /* These change only in collective calls, and are the same on all ranks. */
    enum bbv_reason never; /* why nothing is staged, if so */
    bool atomic;
    bool suspended;          /* by a nonblocking collective write, until the next sync */
    bool remote;             /* the destination is no page cache on any node */
    enum bbv_reason verdict; /* on the last collective write */
    int64_t verdicts;        /* how often in a row it was that */
    int64_t coast;           /* so many more pass through for that reason, without a vote */
    int64_t calls;
    MPI_File replay_handle;
    bool replay_handle_tried;
    int64_t *ballot; /* room for a vote with a span for each node */
    struct bbv_view view;

    /* See defer.h. */
    MPI_Datatype keeper; /* holds the filetype that `handle` lacks */
    MPI_File second_handle;
    MPI_File viewer; /* the handle that has the view and the individual pointer, if either has */

    struct {
        bool active;
        MPI_Status status;
    } split;

    /* Guards the rest. It is never held while waiting for another rank. */
    pthread_mutex_t mutex;
    struct bbv_log log;
    bool log_busy; /* with a collective write that is prepared */
    int64_t agent_told;
    struct bbv_probe probe;
    struct bbv_policy policy;
    struct bbv_tally tally;
    int64_t runs_staged;
    bool passed_since_sync, shared_pointer_moved;
    int64_t
        shared_position; /* after an ordered write, if this rank has not moved it since; or -1 */
    MPI_Datatype named_datatype;
    struct bbv_type *named_type;

    /* The individual file pointer is here, in MPI, or in both. */
    MPI_Offset position;
    bool position_here, position_in_mpi;
};

/* One call of the program's. `file` is NULL for a handle that the library does not know. */
struct bbv_visit {
    struct bbv_file *file;
    const struct bbv_calls *mpi;
    bool nested;
    int64_t began; /* only if the file reports */
};

struct bbv_visit bbv_enter(MPI_File handle);
int bbv_leave(const struct bbv_visit *visit, int result);

/* Between these two, MPI returns the handle's errors without raising them. */
MPI_Errhandler bbv_file_hush(const struct bbv_file *file);
void bbv_file_unhush(const struct bbv_file *file, MPI_Errhandler handler);

/* Only MPI knows whether a type is valid and committed, and an access of nothing asks it. */
int bbv_check_type(const struct bbv_file *file, enum bbv_direction direction, MPI_Datatype type);

int bbv_error_class(int error);
int bbv_error_of_code(int code);

void bbv_file_register(struct bbv_file *file);
void bbv_file_unregister(struct bbv_file *file);
/* The open file with the smallest id above `after`; all ranks meet their files in this order. */
struct bbv_file *bbv_file_after(int64_t after);
bool bbv_any_file_opened(void);
bool bbv_any_file_pending(void);

/* Notes that something needs the writes in a span, and whether that made a flush. */
void bbv_file_note_flush(struct bbv_file *file, struct bbv_span span, enum bbv_cause cause,
                         bool flushed);
void bbv_files_note_posix(struct bbv_identity identity);

static inline void bbv_shared_pointer_moves(struct bbv_file *file)
{
    file->shared_pointer_moved = true;
    file->shared_position = -1;
}

static inline bool bbv_file_leads(const struct bbv_file *file)
{
    return !file->team.lane;
}

static inline bool bbv_file_spans_nodes(const struct bbv_file *file)
{
    return file->team.nodes > 1;
}

/* Whether the nodes tell each other what they stage. */
static inline bool bbv_file_tracks_nodes(const struct bbv_file *file)
{
    return bbv_file_spans_nodes(file) && file->settings.consistency == BBV_CONSISTENCY_POSIX;
}

#endif
