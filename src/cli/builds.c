#include "cli/builds.h"

#include <dirent.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void cli_find_builds(struct cli_builds *builds)
{
    builds->count = 0;
    char self[PATH_MAX];
    char home[2 * PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return;
    *strrchr(self, '/') = '\0';
    snprintf(home, sizeof home, "%s/" BBV_LIB_FROM_BIN "/bbview", self);
    struct dirent **entries;
    int count = scandir(home, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        struct cli_build *build = &builds->each[builds->count];
        char path[3 * PATH_MAX];
        snprintf(path, sizeof path, "%s/%s/libbbview.so", home, entries[i]->d_name);
        if (entries[i]->d_name[0] != '.' && builds->count < CLI_MOST_BUILDS &&
            realpath(path, build->path)) {
            snprintf(build->mpi, sizeof build->mpi, "%s", entries[i]->d_name);
            builds->count++;
        }
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

const char *cli_build_kind(const struct cli_build *build)
{
    /* Every MPI of MPICH's family has the library version 12. */
    return strstr(build->mpi, ".so.12") || strstr(build->mpi, "mpich") ? "MPICH" : "Open MPI";
}

void cli_capture(char *const arguments[], char *output, size_t room)
{
    int ends[2];
    output[0] = '\0';
    if (pipe2(ends, O_CLOEXEC))
        return;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    pid_t child;
    int failed = posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    size_t length = 0;
    for (ssize_t got; (got = read(ends[0], output + length, room - 1 - length)) > 0;)
        length += (size_t)got;
    output[length] = '\0';
    close(ends[0]);
    if (!failed)
        waitpid(child, NULL, 0);
}

const struct cli_build *cli_pick_build(const struct cli_builds *builds, const char *program)
{
    if (builds->count < 2)
        return builds->count ? builds->each : NULL;
    static char libraries[1 << 16];
    if (program)
        cli_capture(
            (char *[]){"sh", "-c", "ldd \"$(command -v -- \"$1\")\"", "sh", (char *)program, NULL},
            libraries, sizeof libraries);
    for (size_t i = 0; i < builds->count; i++)
        if (strstr(libraries, builds->each[i].mpi))
            return &builds->each[i];

    /* An interpreter loads its MPI later. */
    const char *kind = getenv("OMPI_COMM_WORLD_SIZE") ? "Open MPI"
                       : getenv("PMI_RANK")           ? "MPICH"
                                                      : "";
    for (size_t i = 0; i < builds->count; i++)
        if (!strcmp(cli_build_kind(&builds->each[i]), kind))
            return &builds->each[i];
    return NULL;
}
