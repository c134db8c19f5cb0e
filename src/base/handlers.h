/* The program's signal handlers. One may make a POSIX call that must settle, and so need any lock
 * of the ledger's. So they are held back while their thread has such a lock; at any other moment a
 * handler is no different from another thread. A program without handlers pays no system call. */
#ifndef BBV_HANDLERS_H
#define BBV_HANDLERS_H

#include "base/base.h"

#include <signal.h>
#include <stdatomic.h>

/* What libbbview.so has seen installed. Signal n has bit n - 1, and keeps it. */
struct bbv_handlers {
    _Atomic uint64_t caught;
    _Atomic uint64_t unblocked; /* in their own handlers */
    _Atomic(void *) functions[64];
};

/* NULL in a process that is our own. */
extern struct bbv_handlers *bbv_handlers;

/* Leaves out those of the MPI and the compilers, which go to no file of the program's. */
void bbv_handlers_sift(void);

/* These nest. The signals of faults, and those without a handler, are never held back. */
void bbv_handlers_hold(void);
void bbv_handlers_release(void);
bool bbv_handlers_held(void);

/* Whether this thread may be running a handler. It errs towards yes. */
bool bbv_may_be_in_handler(void);

#endif
