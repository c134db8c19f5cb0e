#include "cli/installed.h"

#include "base/installation.h"
#include "choice.h"

#include <stdio.h>
#include <stdlib.h>

bool cli_find_installed(const char *name, char path[PATH_MAX])
{
    char from_bin[PATH_MAX];
    char whole[PATH_MAX];
    snprintf(from_bin, sizeof from_bin, BBV_LIB_FROM_BIN "/%s", name);
    return !bbv_installed(from_bin, whole) && realpath(whole, path);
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
