#include "cli/installed.h"

#include "choice.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool cli_find_installed(const char *name, char path[PATH_MAX])
{
    char self[PATH_MAX];
    char joined[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return false;
    *strrchr(self, '/') = '\0';
    snprintf(joined, sizeof joined, "%s/" BBV_LIB_FROM_BIN "/%s", self, name);
    return realpath(joined, path);
}

bool cli_has_backend(const char *abi)
{
    char dir[PATH_MAX];
    struct dirent **entries = NULL;
    bool found = false;
    int count = cli_find_installed("bbview", dir) ? bbv_list_backends(dir, &entries) : 0;
    for (int i = 0; i < count; i++) {
        found |= bbv_backend_is_for(entries[i]->d_name, abi);
        free(entries[i]);
    }
    free(entries);
    return found;
}
