/* One read or write on its way through the library. For access.c, write.c and pass.c. */
#ifndef BBV_CALL_H
#define BBV_CALL_H

#include "mpi/entry.h"
#include "mpi/file.h"

struct bbv_call {
    struct bbv_file *file;
    struct bbv_access access;
    int64_t began; /* of a write */
    struct bbv_type *memory;
    struct bbv_write
        write; /* `bytes` and `span` hold for reads too; the span errs on the wide side */
    enum bbv_reason problem; /* why it cannot be staged */
    bool parted;             /* the program made it collectively, and it goes on alone */
    bool coasts, passed;
    int raised; /* an error that MPI found in the arguments, and has raised */
};

static inline void bbv_call_part(struct bbv_call *call)
{
    call->access.scope = BBV_ALONE;
    call->parted = true;
}

/* Works out what the call touches. Needs the file's mutex. */
void bbv_call_describe(struct bbv_call *call);
/* The same for another position, in the view's etypes. */
void bbv_call_place(struct bbv_call *call, MPI_Offset at);

/* Gives the call its status, or a completed request, for having moved this many bytes. */
int bbv_call_complete(const struct bbv_call *call, int64_t bytes);

#endif
