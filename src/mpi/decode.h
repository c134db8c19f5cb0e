/* Decodes MPI datatypes into layouts, through public calls only. */
#ifndef BBV_DECODE_H
#define BBV_DECODE_H

#include "layout/layout.h"

#include <mpi.h>
#include <stdatomic.h>

#define BBV_TYPE_MAX_DEPTH 64

struct bbv_type {
    _Atomic int references;
    int error; /* why there is no layout; its size is good all the same */
    bool named;
    int64_t origin; /* where the layout lies in the type */
    struct bbv_layout layout;
};

/* The decoded form of a valid datatype, which outlives it; NULL without memory. A derived type is
 * decoded once and remembers the result. */
struct bbv_type *bbv_type_get(MPI_Datatype datatype);
void bbv_type_put(struct bbv_type *type);

/* Frees a datatype that MPI has handed out, unless it is predefined. */
void bbv_datatype_release(MPI_Datatype datatype);
/* The element of a type from MPI_Type_contiguous(), committed, for the caller to release. */
MPI_Datatype bbv_datatype_within(MPI_Datatype contiguous);

/* Lets go of what decoding holds in MPI, before MPI ends. */
void bbv_types_forget(void);

#endif
