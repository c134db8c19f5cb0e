/* Where the tree is that this code was loaded from. A tree may be moved, so no path is built in. */
#ifndef BBV_INSTALLATION_H
#define BBV_INSTALLATION_H

#include "base/base.h"

#include <limits.h>

/* The path of a file, given as seen from the tree's directory of commands. The caller is the
 * command, or an object in the directory of libraries or in bbview/ below that. */
int bbv_installed(const char *from_bin, char path[PATH_MAX]);

#endif
