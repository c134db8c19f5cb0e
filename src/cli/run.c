#include "cli/builds.h"
#include "cli/cli.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FIRST_SETTING 1000
#define NOT_FOUND 127
#define NOT_RUNNABLE 126

/* BBVIEW_MAX_AGE is --max-age. */
static const char *flag_of(size_t index)
{
    static char flags[BBV_SETTING_COUNT][32];
    const char *name = strchr(bbv_setting_table[index].variable, '_') + 1;
    for (size_t i = 0; name[i]; i++)
        flags[index][i] = (char)(name[i] == '_' ? '-' : tolower(name[i]));
    return flags[index];
}

static const struct cli_build *named_build(const struct cli_builds *builds, const char *name)
{
    const char *kind = strcasestr(name, "open") || !strcasecmp(name, "ompi") ? "Open MPI" : name;
    for (size_t i = 0; i < builds->count; i++)
        if (!strcmp(builds->each[i].mpi, name) ||
            !strcasecmp(cli_build_kind(&builds->each[i]), kind))
            return &builds->each[i];
    cli_usage_error("no build for the MPI \"%s\" is installed", name);
}

static int preload(const char *library)
{
    /* The loader splits LD_PRELOAD at spaces, but not LD_LIBRARY_PATH. */
    bool by_name = strchr(library, ' ');
    const char *const names[] = {"LD_PRELOAD", "LD_LIBRARY_PATH"};
    const char *file = basename(library);
    for (int i = 0; i <= by_name; i++) {
        const char *old = getenv(names[i]);
        const char *part = by_name && !i ? file : library;
        char *value;
        if (asprintf(&value, "%.*s%s%s", (int)(i ? (size_t)(file - library - 1) : strlen(part)),
                     part, old && *old ? ":" : "", old ? old : "") < 0)
            return -ENOMEM;
        setenv(names[i], value, 1);
        free(value);
    }
    return 0;
}

static int run(int argc, char **argv)
{
    struct option options[BBV_SETTING_COUNT + 3] = {{"mpi", required_argument, NULL, 'm'},
                                                    {"help", no_argument, NULL, 'h'}};
    for (size_t i = 0; i < BBV_SETTING_COUNT; i++)
        options[i + 2] =
            (struct option){flag_of(i), required_argument, NULL, FIRST_SETTING + (int)i};
    static struct cli_builds builds;
    cli_find_builds(&builds);
    const struct cli_build *build = NULL;
    for (int option; (option = cli_option(argc, argv, options)) != -1;) {
        if (option == 'm') {
            build = named_build(&builds, optarg);
            continue;
        }
        size_t index = (size_t)(option - FIRST_SETTING);
        const struct bbv_setting *setting = &bbv_setting_table[index];
        if (!bbv_setting_parse(setting, optarg, &cli_settings))
            cli_usage_error("--%s takes %s, not \"%s\"", flag_of(index), setting->expected, optarg);
        setenv(setting->variable, optarg, 1);
    }
    if (optind == argc)
        cli_usage_error("no program to run");
    build = build ? build : cli_pick_build(&builds, argv[optind]);
    if (!build && builds.count)
        cli_usage_error("cannot tell which MPI %s uses; name it with --mpi", argv[optind]);
    if (!build || preload(build->path)) {
        bbv_say(BBV_WARN, "cannot find libbbview.so beside this command");
        return CLI_FAILED;
    }
    execvp(argv[optind], argv + optind);
    int error = errno;
    bbv_say(BBV_WARN, "cannot run %s: %s", argv[optind], strerror(error));
    return error == ENOENT ? NOT_FOUND : NOT_RUNNABLE;
}

static void help(void)
{
    for (size_t i = 0; i < BBV_SETTING_COUNT; i++)
        printf("  --%-13s%s: %s\n", flag_of(i), bbv_setting_table[i].help,
               bbv_setting_table[i].expected);
    puts("  --mpi          the build to use, if the program does not show it: openmpi or mpich\n\n"
         "Each option takes a value, and all but --mpi set the BBVIEW_ variable of that name.\n"
         "Example: mpirun -n 64 bbview run --mode burst --log info ./simulation input.nml");
}

const struct cli_command cli_run = {"run", "[OPTION...] PROGRAM [ARGUMENT...]",
                                    "run a program with libbbview, under mpirun or srun", help,
                                    run};
