/* The library and the back ends that are installed with this command. */
#ifndef BBV_CLI_INSTALLED_H
#define BBV_CLI_INSTALLED_H

#include <limits.h>
#include <stdbool.h>

/* Finds a name in the installation's directory of libraries. False if it is not there. */
bool cli_find_installed(const char *name, char path[PATH_MAX]);

bool cli_has_backend(const char *abi);

#endif
