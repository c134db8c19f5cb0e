#include "base/installation.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

int bbv_installed(const char *from_bin, char path[PATH_MAX])
{
    static const char HERE = 0;
    Dl_info self;
    Dl_info program;
    if (!dladdr(&HERE, &self) || !dladdr((void *)getauxval(AT_PHDR), &program))
        return -ENOENT;
    bool command = self.dli_fbase == program.dli_fbase;
    char directory[PATH_MAX];
    if (!realpath(command ? "/proc/self/exe" : self.dli_fname, directory))
        return bbv_errno();
    *strrchr(directory, '/') = '\0';
    const char *up = strcmp(basename(directory), "bbview") ? "" : "../";
    char bin[2 * PATH_MAX];
    snprintf(bin, sizeof bin, "%s/%s%s", directory, command ? "" : up,
             command ? "" : BBV_BIN_FROM_LIB);
    if (!realpath(bin, directory))
        return bbv_errno();
    for (; !strncmp(from_bin, "../", 3) && strchr(directory, '/'); from_bin += 3)
        *strrchr(directory, '/') = '\0';
    return snprintf(path, PATH_MAX, "%s/%s", directory, from_bin) < PATH_MAX ? 0 : -ENAMETOOLONG;
}
