/* What has to happen as the library is loaded: Open MPI's launcher is made to pass it on, and a
 * program of another MPI is saved from it. Any other process is left alone. */
#include "wrap.h"

#include "base/settings.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libbbview"
#define FORWARD_LIST "OMPI_MCA_mca_base_env_list"
#define RESTARTED "LIBBBVIEW_FORWARDED"
#define MOST_MPI_OBJECTS 16

struct objects {
    const char *paths[MOST_MPI_OBJECTS];
    size_t count;
};

static int collect_mpi(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct objects *objects = context;
    if (!strncmp(basename(info->dlpi_name), "libmpi", 6) && objects->count < MOST_MPI_OBJECTS)
        objects->paths[objects->count++] = info->dlpi_name;
    return 0;
}

/* The kind of MPI that an object is, if it is one. */
static const char *kind_of(const char *path)
{
    void *object = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    if (!object)
        return NULL;
    void *call = dlsym(object, "MPI_Type_get_envelope");
    bool open_mpi = dlsym(object, "ompi_mpi_comm_world");
    Dl_info home;
    bool defines = call && dladdr(call, &home) && !strcmp(home.dli_fname, path);
    dlclose(object);
    return !defines ? NULL : open_mpi ? "Open MPI" : "MPICH";
}

bool bbv_wrong_mpi(const char *consequence)
{
#ifdef OPEN_MPI
    static const char OURS[] = "Open MPI";
#else
    static const char OURS[] = "MPICH";
#endif
    struct objects objects = {0};
    dl_iterate_phdr(collect_mpi, &objects);
    for (size_t i = 0; objects.count > 1 && i < objects.count; i++) {
        const char *kind = kind_of(objects.paths[i]);
        if (!kind || !strcmp(kind, OURS))
            continue;
        const char *rank = getenv("OMPI_COMM_WORLD_RANK");
        rank = rank ? rank : getenv("PMI_RANK");
        if (!rank || !strcmp(rank, "0"))
            bbv_say(BBV_WARN,
                    "this libbbview was built for %s, but the program uses %s (%s), so %s. Build "
                    "libbbview with that MPI (-DMPI_C_COMPILER=its mpicc); `bbview run` picks the "
                    "right one of several",
                    OURS, kind, objects.paths[i], consequence);
        return true;
    }
    return false;
}

static void restart_without_library(char **argv, const char *preload)
{
    char *others = calloc(strlen(preload) + 2, 1);
    if (!others)
        return;
    char *end = others;
    for (size_t length; *preload; preload += length + (preload[length] != '\0')) {
        length = strcspn(preload, ": ");
        if (!memmem(preload, length, LIBRARY, strlen(LIBRARY)))
            end = stpcpy(mempcpy(end, preload, length), ":");
    }
    setenv("LD_PRELOAD", others, 1);
    free(others);
    execv("/proc/self/exe", argv);
}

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
    const char *preload = getenv("LD_PRELOAD");
    if (!preload || !strstr(preload, LIBRARY))
        return;
    if (bbv_wrong_mpi("it runs without libbbview"))
        restart_without_library(argv, preload);
    else
        forward_from_launcher(argc, argv);
}
