/* Where libbbview.so sends an MPI call: to the back end for the program's MPI, or straight on. */
#ifndef BBV_ROUTE_H
#define BBV_ROUTE_H

#include "backend.h"

/* NULL until an MPI call has found a back end, and then never changed. */
extern _Atomic(const struct bbv_backend *) bbv_backend;

/* The function that serves a call which the code at `caller` makes under `name`, or NULL. */
void *bbv_route(enum bbv_call_number call, const char *name, const void *caller);

/* The back end for the MPI of the code at `caller`, or NULL. */
const struct bbv_backend *bbv_backend_for(const void *caller);

#endif
