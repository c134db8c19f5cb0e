/* The state behind an MPI_File, and the way in and out of every call on one.
 *
 * Inside src/mpi a call's result is an MPI error code that MPI has already raised, or a negative
 * errno of ours, which bbv_leave() translates and raises. */
#ifndef BBV_FILE_H
#define BBV_FILE_H

#include "layout/probe.h"
#include "mpi/decode.h"
#include "mpi/entry.h"
#include "mpi/errors.h"
#include "mpi/process.h"
#include "mpi/team.h"
#include "order/vote.h"

/* The same on all ranks, and changed only in collective calls. Which collective calls a rank makes
 * may depend on this and on votes, and on nothing in `struct bbv_own`. */
struct bbv_agreed {
    int64_t id, mode;
    int amode;
    struct bbv_terms terms;
    bool reports;
    /* Every rank has joined its node's ledger. Otherwise the file passes through, and only looks
     * out for what other handles have staged. */
    bool managed;
    bool spans_nodes, share_loopback, on_nfs;
    bool member;      /* of the ledger's group, rather than its rival or within one node */
    bool homes_serve; /* writes may go to their homes */
    bool claims;      /* ranks outside the communicator may come to the file */
    bool trusts;      /* they may, but keep MPI's rule of sync, barrier and sync */
    bool creates;     /* for one that claims: no rank had found the file there */
    bool eager;       /* nothing may stay staged for more than a second */
    bool mpi_lands;   /* a replay is as safe through MPI as through a descriptor */
    int64_t writers;  /* the most that a hint allows, or 0 */

    enum bbv_reason never; /* why nothing is staged, if so */
    bool atomic;
    bool suspended;  /* by a nonblocking collective write, until the next sync */
    bool ranks_tile; /* together, the ranks' views leave no gaps */
    struct bbv_history history;
};

struct bbv_view {
    enum bbv_reason problem; /* BBV_STAGED if the rest is good */
    bool native;
    struct bbv_layout layout;
    XXH128_hash_t digest;
    bool digested;
    int64_t origin, etype_size;

    /* What it was set with. The handles may be freed, and are only compared. */
    struct bbv_type *type;
    MPI_Datatype filetype, named_etype;
    MPI_Offset displacement;
    MPI_Datatype keeper; /* holds the filetype, if MPI was given a shorter one */
};

/* This rank's. */
struct bbv_own {
    char *name, *path;
    struct bbv_settings settings;
    struct bbv_identity identity;
    struct bbv_kept kept; /* the destination; see bbv_file_fd() */
    int mpi_fd;
    struct bbv_area *area;
    struct bbv_ledger *ledger;
    bool in_group, has_port, closes;
    bool shows;        /* strangers that it is there, by a marker */
    bool beside_claim; /* another handle of this process had claimed the file already */
    int64_t old_signature;
    _Atomic bool must_fence;
    /* This process's other handles on the destination. The MPIs may give them all one shared
     * pointer, which any set_view that the program has not asked for would reset. */
    _Atomic int twins;
    int64_t hidden_before, write_backs_before;
    struct bbv_view view;
    struct {
        bool active;
        MPI_Status status;
    } split;

    /* Guards the rest. It is never held while waiting for another rank. */
    pthread_mutex_t mutex;
    struct bbv_log log, held_log;
    bool log_busy; /* with a collective write that is prepared */
    bool unmarkable;
    _Atomic bool wrote_alone; /* to the homes, since the last collective write */
    struct bbv_told told;
    int descriptor; /* the program's own on the destination that was last seen */
    struct bbv_probe probe;
    struct bbv_policy policy;
    struct bbv_tally tally;
    int64_t posix_flushes;
    int64_t ask_credit; /* how many more times other nodes may be asked in vain */
    bool passed_since_sync, shared_pointer_moved;
    int64_t
        shared_position; /* after an ordered write, if this rank has not moved it since; or -1 */
    MPI_Datatype named_datatype;
    struct bbv_type *named_type;

    /* The individual file pointer is here, in MPI, or in both. */
    MPI_Offset position;
    bool position_here, position_in_mpi;
};

struct bbv_file {
    struct bbv_file *next;
    MPI_File handle;
    struct bbv_team team;
    struct bbv_agreed agreed;
    struct bbv_own own;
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

/* The destination's descriptor, made anew if the program has closed it; or an error. */
int bbv_file_fd(struct bbv_file *file);
/* Whether a descriptor of the destination is MPI's or the library's. */
bool bbv_file_owns(const struct bbv_file *file, int fd);

void bbv_file_register(struct bbv_file *file);
void bbv_file_unregister(struct bbv_file *file);
/* The open file with the smallest id above `after`; all ranks meet their files in this order. */
struct bbv_file *bbv_file_after(int64_t after);
bool bbv_any_file_opened(void);
size_t bbv_open_files(void);
/* It takes no lock, and errs towards yes. */
bool bbv_file_may_be_open(struct bbv_identity identity);

/* Notes that something needs the writes in a span, and whether that made a flush. */
void bbv_file_note_flush(struct bbv_file *file, struct bbv_span span, enum bbv_cause cause,
                         bool flushed);
/* The same for the POSIX calls since the last time. Needs the mutex. */
void bbv_file_note_posix(struct bbv_file *file);

static inline void bbv_shared_pointer_moves(struct bbv_file *file)
{
    file->own.shared_pointer_moved = true;
    file->own.shared_position = -1;
}

static inline bool bbv_file_leads(const struct bbv_file *file)
{
    return !file->team.lane;
}

static inline bool bbv_file_writes(const struct bbv_file *file)
{
    return !(file->agreed.amode & MPI_MODE_RDONLY);
}

#endif
