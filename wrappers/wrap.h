/* What the wrappers share. They are the only code that exports or looks up entry points. */
#ifndef BBV_WRAP_H
#define BBV_WRAP_H

#include "mpi/entry.h"

#define BBV_EXPORT __attribute__((visibility("default")))

/* Fortran bindings call the PMPI names, and so does a tool that stands in front of this library. */
#define BBV_ALIAS(name)                                                                            \
    BBV_EXPORT __typeof__(MPI_##name) PMPI_##name __attribute__((alias("MPI_" #name)))

/* Fills in bbv_next and bbv_pmpi, once. A library's constructor may start MPI before ours runs. */
void bbv_find_mpi(void);

/* Bracket a call that goes straight to what is behind the library. */
const struct bbv_calls *bbv_descend(void);
int bbv_ascend(const struct bbv_calls *mpi, int code);

/* Whether the process has loaded an MPI of another kind than ours; if so, says what to do. */
bool bbv_wrong_mpi(const char *consequence);

#endif
