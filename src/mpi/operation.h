/* One read or write on its way through the library. Only the files that sort, stage or pass it on
 * include this. */
#ifndef BBV_OPERATION_H
#define BBV_OPERATION_H

#include "mpi/entry.h"
#include "mpi/file.h"

struct bbv_operation {
    struct bbv_file *file;
    struct bbv_access access;
    int64_t began; /* of a write */
    struct bbv_type *memory;
    struct bbv_write
        write; /* `bytes` and `span` hold for reads too; the span errs on the wide side */
    enum bbv_reason problem; /* why it cannot be staged */
    bool parted;             /* the program made it collectively, and it goes on alone */
    bool passed;
    int raised; /* an error that MPI found in the arguments, and has raised */
};

static inline void bbv_operation_part(struct bbv_operation *op)
{
    op->access.scope = BBV_ALONE;
    op->parted = true;
}

/* Works out what the call touches. Needs the file's mutex. */
void bbv_operation_describe(struct bbv_operation *op);
/* The same for another position, in the view's etypes. */
void bbv_operation_place(struct bbv_operation *op, MPI_Offset at);

/* Gives the call its status, or a completed request, for having moved this many bytes. */
int bbv_operation_complete(const struct bbv_operation *op, int64_t bytes);

#endif
