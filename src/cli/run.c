#include "cli/cli.h"
#include "cli/installed.h"
#include "cli/task.h"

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

static void require_backend(const char *name)
{
    const char *abi = strcasestr(name, "open") || !strcasecmp(name, "ompi") ? "openmpi"
                      : !strcasecmp(name, "mpich")                          ? "mpich"
                                                                            : name;
    if (!cli_has_backend(abi))
        cli_usage_error("no back end for the MPI \"%s\" is installed", name);
}

static int append(const char *variable, const char *entry)
{
    const char *old = getenv(variable);
    char *value;
    if (asprintf(&value, "%s%s%s", old ? old : "", old && *old ? ":" : "", entry) < 0)
        return -ENOMEM;
    int error = setenv(variable, value, 1) ? -ENOMEM : 0;
    free(value);
    return error;
}

/* The library comes last, so that a tool which is preloaded already sees the program's own calls.
 */
static int preload(char *library)
{
    /* The loader splits LD_PRELOAD at spaces, but not LD_LIBRARY_PATH. */
    if (!strchr(library, ' '))
        return append("LD_PRELOAD", library);
    char *file = strrchr(library, '/');
    *file++ = '\0';
    return bbv_first_error(append("LD_PRELOAD", file), append("LD_LIBRARY_PATH", library));
}

static void warn_if_launcher(const char *program)
{
    static const char *const LAUNCHERS[] = {"mpirun",  "mpiexec", "srun", "orterun",
                                            "prterun", "aprun",   "jsrun"};
    const char *name = basename(program);
    for (size_t i = 0; i < BBV_COUNT(LAUNCHERS); i++) {
        size_t length = strlen(LAUNCHERS[i]);
        if (!strncmp(name, LAUNCHERS[i], length) && (!name[length] || name[length] == '.'))
            bbv_say(
                BBV_WARN,
                "the order is wrong: the launcher comes first, as in `%s ... bbview run PROGRAM`",
                name);
    }
}

static int run(int argc, char **argv)
{
    struct option options[BBV_SETTING_COUNT + 3] = {{"mpi", required_argument, NULL, 'm'},
                                                    {"help", no_argument, NULL, 'h'}};
    for (size_t i = 0; i < BBV_SETTING_COUNT; i++)
        options[i + 2] =
            (struct option){flag_of(i), required_argument, NULL, FIRST_SETTING + (int)i};
    for (int option; (option = cli_option(argc, argv, options)) != -1;) {
        if (option == 'm') {
            require_backend(optarg);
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
    warn_if_launcher(argv[optind]);
    char library[PATH_MAX];
    if (!cli_find_installed("libbbview.so", library) || preload(library)) {
        bbv_say(BBV_WARN, "cannot find libbbview.so beside this command");
        return CLI_FAILED;
    }
    /* A scheduler kills the agent when the last task ends, so this one stays until it is done. */
    struct bbv_settings settings = bbv_settings_from_environment(false);
    if (settings.scheduled && !settings.guarded && settings.mode != BBV_MODE_OFF)
        cli_stay_as_task(&settings);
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
    puts("  --mpi          fail unless this back end is installed: openmpi, mpich or standard\n\n"
         "Each option takes a value, and all but --mpi set the BBVIEW_ variable of that name.\n"
         "Example: mpirun -n 64 bbview run --mode burst --log info ./simulation input.nml");
}

const struct cli_command cli_run = {"run", "[OPTION...] PROGRAM [ARGUMENT...]",
                                    "run a program with libbbview, under mpirun or srun", help,
                                    run};
