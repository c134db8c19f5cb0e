/* The calls that install a signal handler. They are only noted, and go on as they came. */
#include "signals.h"

#include "next.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

struct bbv_handlers bbv_installed_handlers;

static void note(int number, sighandler_t handler, bool unblocked)
{
    struct bbv_handlers *handlers = &bbv_installed_handlers;
    if (number < 1 || number > (int)BBV_COUNT(handlers->functions) || handler == SIG_DFL ||
        handler == SIG_IGN || handler == SIG_HOLD)
        return;
    uint64_t bit = UINT64_C(1) << (number - 1);
    /* A runtime's handler may call the program's, which it has replaced. */
    if (!(handlers->caught & bit))
        handlers->functions[number - 1] = (void *)handler;
    else if (handlers->functions[number - 1] != (void *)handler)
        handlers->functions[number - 1] = NULL;
    handlers->unblocked |= unblocked ? bit : 0;
    handlers->caught |= bit;
}

DECLARE(int, sigaction, (int number, const struct sigaction *action, struct sigaction *old))
int sigaction(int number, const struct sigaction *action, struct sigaction *old)
{
    if (action)
        note(number, action->sa_handler, action->sa_flags & SA_NODEFER);
    return NEXT(sigaction)(number, action, old);
}

#define WRAP(name, unblocked)                                                                      \
    DECLARE(sighandler_t, name, (int number, sighandler_t handler))                                \
    sighandler_t name(int number, sighandler_t handler)                                            \
    {                                                                                              \
        note(number, handler, unblocked);                                                          \
        return NEXT(name)(number, handler);                                                        \
    }

WRAP(signal, false)
WRAP(bsd_signal, false)
WRAP(sigset, false)
WRAP(sysv_signal, true)
WRAP(__sysv_signal, true)
