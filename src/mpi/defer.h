/* Deferred views. MPI takes tens of milliseconds to flatten a large filetype, which staged writes
 * never use. So it is given the view with the etype in the filetype's place, and the filetype only
 * when a call passes through.
 *
 * Setting a view is collective, so an independent call passes through a second handle that is this
 * rank's alone. That one cannot share a pointer; but neither may ranks whose views differ, and only
 * such views are deferred. Programs in which threads call MPI at once defer nothing. */
#ifndef BBV_DEFER_H
#define BBV_DEFER_H

#include "mpi/entry.h"
#include "mpi/file.h"

/* What each rank says of a view that it is about to set. Reduced by maximum. */
struct bbv_defer_vote {
    int64_t large, unfit, first, negated_first;
};

struct bbv_defer_vote bbv_defer_vote(const struct bbv_file *file, const struct bbv_view *view);
bool bbv_defer_agreed(const struct bbv_file *file, const struct bbv_defer_vote *all);

/* Follows every change of the view, with the filetype if MPI was not given it. */
void bbv_defer_note(struct bbv_file *file, MPI_Datatype filetype);

/* Makes `file->viewer` a handle that has the whole view: the program's own if all ranks call this
 * together. Needs the file's mutex, or no other thread. */
int bbv_defer_resolve(struct bbv_file *file, enum bbv_scope scope);

/* Gives the program an error that `file->viewer` has returned. */
int bbv_defer_raise(const struct bbv_file *file, int code);

/* Sync and close the second handle, if there is one. They return an errno. */
int bbv_defer_sync(struct bbv_file *file);
int bbv_defer_close(struct bbv_file *file);

#endif
