#include "base/handlers.h"

#include <dlfcn.h>
#include <string.h>

#define BIT(signal) (UINT64_C(1) << ((signal)-1))
#define FAULTS                                                                                     \
    (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(SIGFPE) | BIT(SIGILL) | BIT(SIGTRAP) | BIT(SIGSYS) |         \
     BIT(SIGABRT))

struct bbv_handlers *bbv_handlers;

static _Thread_local int holds;
static _Thread_local uint64_t held_back;

/* On Linux the first word of a set has the same bits. */
static uint64_t change_mask(int how, uint64_t signals)
{
    sigset_t set;
    sigset_t old;
    sigemptyset(&set);
    memcpy(&set, &signals, sizeof signals);
    pthread_sigmask(how, &set, &old);
    memcpy(&signals, &old, sizeof signals);
    return signals;
}

void bbv_handlers_sift(void)
{
    static const char *const RUNTIMES[] = {"libmpi.", "libmpich.", "libmpi_", "libucs.",
                                           "libgfortran."};
    for (int signal = 1; signal <= (int)BBV_COUNT(bbv_handlers->functions); signal++) {
        Dl_info object;
        void *function = bbv_handlers->functions[signal - 1];
        const char *name = function && dladdr(function, &object) ? basename(object.dli_fname) : "";
        for (size_t i = 0; i < BBV_COUNT(RUNTIMES); i++)
            if (!strncmp(name, RUNTIMES[i], strlen(RUNTIMES[i])))
                bbv_handlers->caught &= ~BIT(signal);
    }
}

void bbv_handlers_hold(void)
{
    if (!holds) {
        uint64_t signals = bbv_handlers ? bbv_handlers->caught & ~FAULTS : 0;
        held_back = signals ? signals & ~change_mask(SIG_BLOCK, signals) : 0;
    }
    holds++;
}

void bbv_handlers_release(void)
{
    BBV_REQUIRE(holds > 0);
    if (!--holds && held_back)
        change_mask(SIG_UNBLOCK, held_back);
}

bool bbv_handlers_held(void)
{
    return holds;
}

bool bbv_may_be_in_handler(void)
{
    uint64_t caught = bbv_handlers->caught & ~FAULTS;
    return caught && (caught & bbv_handlers->unblocked || caught & change_mask(SIG_BLOCK, 0));
}
