/* Loaded into Open MPI's launcher, the library has itself passed on to the ranks. Any other process
 * is left alone. */
#include "base/settings.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libbbview"
#define FORWARD_LIST "OMPI_MCA_mca_base_env_list"
#define RESTARTED "LIBBBVIEW_FORWARDED"

static bool is_forwarded(const char *entry)
{
    return bbv_is_own_variable(entry) || !strncmp(entry, "LD_PRELOAD=", 11);
}

/* Open MPI takes either this list or -x, never both. */
static void extend_forward_list(const char *list)
{
    char *extended = NULL;
    size_t length;
    FILE *out = open_memstream(&extended, &length);
    if (!out)
        return;
    for (char **entry = environ; *entry; entry++)
        if (is_forwarded(*entry))
            fprintf(out, "%.*s;", (int)strcspn(*entry, "="), *entry);
    fputs(list, out);
    if (!fclose(out))
        setenv(FORWARD_LIST, extended, 1);
    free(extended);
}

/* Starts the launcher again with -x for each variable, in each of its application contexts. */
static void restart_with_flags(const char *program, int argc, char **argv)
{
    size_t variables = 0;
    for (char **entry = environ; *entry; entry++)
        variables += is_forwarded(*entry);
    char **flagged = calloc((size_t)argc * (1 + 2 * variables) + 1, sizeof *flagged);
    if (!flagged)
        return;
    char **next = flagged;
    for (int i = 0; i < argc; i++) {
        *next++ = argv[i];
        for (char **entry = environ; (!i || !strcmp(argv[i], ":")) && *entry; entry++)
            if (is_forwarded(*entry)) {
                *next++ = "-x";
                *next++ = *entry;
            }
    }
    if (!setenv(RESTARTED, "1", 1))
        execv(program, flagged);
    unsetenv(RESTARTED);
    free(flagged);
}

/* Over ssh Open MPI forwards only the variables that it is told to, and ranks without the library
 * would leave the others waiting. */
static void forward_from_launcher(int argc, char **argv)
{
    char program[PATH_MAX] = "";
    if (argc < 2 || readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return;
    const char *name = basename(program);
    const char *called = basename(argv[0]);
    if (strcmp(name, "orterun") != 0 &&
        (strcmp(name, "prte") != 0 ||
         (strncmp(called, "mpi", 3) != 0 && strcmp(called, "prterun") != 0)))
        return;
    if (getenv(RESTARTED)) {
        unsetenv(RESTARTED);
        return;
    }
    const char *list = getenv(FORWARD_LIST);
    if (list)
        extend_forward_list(list);
    else
        restart_with_flags(program, argc, argv);
}

__attribute__((constructor)) static void on_load(int argc, char **argv)
{
    int saved = errno;
    const char *preload = getenv("LD_PRELOAD");
    if (preload && strstr(preload, LIBRARY))
        forward_from_launcher(argc, argv);
    errno = saved;
}
