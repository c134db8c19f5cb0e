/* The signal handlers that the process has installed, for the back end to hold back. */
#ifndef BBV_SIGNALS_H
#define BBV_SIGNALS_H

#include "base/handlers.h"

extern struct bbv_handlers bbv_installed_handlers;

#endif
