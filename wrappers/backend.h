/* What libbbview.so, which knows no MPI, and a back end, which knows one ABI, tell each other.
 * libbbview.so is compiled with some MPI's header, and uses nothing of it that differs between
 * ABIs. */
#ifndef BBV_BACKEND_H
#define BBV_BACKEND_H

#include "base/handlers.h"
#include "mpi/call_list.h"
#include "mpi/entry.h"

#define BBV_EXPORT __attribute__((visibility("default")))

/* Applies BBV_CALL(name), which the user defines, to every call. A large-count call directly
 * follows its plain one. */
#define BBV_ONE_CALL(name, ...) BBV_CALL(name)
#define BBV_BOTH_CALLS(name, ...) BBV_CALL(name) BBV_CALL(name##_c)
#define BBV_EVERY_CALL                                                                             \
    BBV_DATA_CALLS(BBV_BOTH_CALLS) BBV_END_CALLS(BBV_ONE_CALL) BBV_OTHER_CALLS(BBV_ONE_CALL)

enum bbv_call_number {
#define BBV_CALL(name) BBV_CALL_##name,
    BBV_EVERY_CALL
#undef BBV_CALL
        BBV_CALL_COUNT
};

/* What stands behind the library. A call that the MPI lacks is NULL. */
struct bbv_behind {
    void *library;              /* the MPI's, for dlsym() */
    bool local;                 /* it is not among the process's global symbols */
    void *next[BBV_CALL_COUNT]; /* under the MPI_ name: a tool's call, or else the MPI's */
    void *pmpi[BBV_CALL_COUNT];
    struct bbv_handlers *handlers;
};

/* The one symbol that a back end exports, as `bbview_backend`. */
struct bbv_backend {
    const char *version; /* the rest may be read only if this is BBV_VERSION */
    /* Comes first, and makes no MPI call that needs MPI_Init. False if the MPI is of another kind.
     */
    bool (*attach)(const struct bbv_behind *behind);
    void *calls[BBV_CALL_COUNT]; /* NULL where its headers lacked the call */
    /* MPI_File_open, for a file that is none of the library's business. */
    void *open_unseen;

    __typeof__(bbv_flush) *flush;
    __typeof__(bbv_wait) *wait;
    __typeof__(bbv_get_counters) *get_counters;

    const char *code, *code_end; /* its own */
    _Atomic int *watching;
    __typeof__(bbv_settle_path) *settle_path;
    __typeof__(bbv_settle_descriptor) *settle_descriptor;
    __typeof__(bbv_settle_sighting) *settle_sighting;
    __typeof__(bbv_mode_to_add) *mode_to_add;
};

#endif
