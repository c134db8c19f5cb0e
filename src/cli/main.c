#include "cli/cli.h"

#include <ctype.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static const struct cli_command *const COMMANDS[] = {
    &cli_run, &cli_status, &cli_wait, &cli_drain, &cli_report, &cli_doctor, &cli_agent};

static const struct cli_command *command;

struct bbv_settings cli_settings;

static void print_overview(FILE *out)
{
    fputs("Usage: bbview COMMAND [OPTION...]\n\nlibbbview is a burst buffer for MPI-IO.\n\n", out);
    for (size_t i = 0; i < BBV_COUNT(COMMANDS); i++)
        if (COMMANDS[i]->help)
            fprintf(out, "  %-8s%s\n", COMMANDS[i]->name, COMMANDS[i]->summary);
    fputs("\n`bbview COMMAND --help` lists a command's options; `bbview --version` the version.\n"
          "Exit status: 0 success, 1 failure or data left staged, 2 bad usage, 3 timed out.\n",
          out);
}

void cli_usage_error(const char *format, ...)
{
    char text[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bbv_say(BBV_WARN, "%s; see `bbview %s%s--help`", text, command ? command->name : "",
            command ? " " : "");
    exit(CLI_USAGE);
}

int cli_option(int argc, char **argv, const struct option *options)
{
    for (;;) {
        /* What follows the program's name in `bbview run` is the program's. */
        int option = getopt_long(argc, argv, command == &cli_run ? "+:h" : ":h", options, NULL);
        if (option == '?' || option == ':')
            cli_usage_error(option == '?' ? "bad option %s" : "%s needs a value", argv[optind - 1]);
        if (option == 'h') {
            printf("Usage: bbview %s %s\n\n%c%s.\n\n", command->name, command->arguments,
                   toupper(command->summary[0]), command->summary + 1);
            command->help();
            exit(CLI_OK);
        }
        if (option != 'D')
            return option;
        bbv_setting_parse(BBV_SETTING_OF(dir), optarg, &cli_settings);
    }
}

void cli_say_no_staging(const char *path)
{
    bbv_say(BBV_WARN,
            "there is no staging area %s; if the job had another BBVIEW_DIR, name it with --dir",
            path);
}

int cli_open_staging(struct bbv_staging *staging)
{
    int error = bbv_staging_open(staging, cli_settings.dir, false);
    if (error == -ENOENT)
        cli_say_no_staging(staging->path);
    if (error && error != -ENOENT)
        bbv_say(BBV_WARN, "cannot use %s (BBVIEW_DIR): %s", staging->path,
                bbv_staging_problem(error));
    return error;
}

int cli_open_ledger(struct bbv_ledger *ledger, const struct bbv_staging *staging, const char *name)
{
    int error = bbv_ledger_open(ledger, staging, name, NULL);
    if (error && error != -ENOENT)
        bbv_say(BBV_WARN, "cannot read %s/%s: %s. It is kept, with its logs", staging->path, name,
                bbv_ledger_problem(error));
    return error;
}

int64_t cli_pending_bytes(struct bbv_ledger *ledger)
{
    return bbv_ledger_holds_data(ledger) ? bbv_max(ledger->file->bytes, 1) : 0;
}

int main(int argc, char **argv)
{
    bbv_set_speaker("bbview");
    const char *word = argc > 1 ? argv[1] : "";
    if (!strcmp(word, "--version") || !strcmp(word, "-V"))
        return puts("bbview " BBV_VERSION) < 0;
    if (argc < 2 || !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help")) {
        print_overview(argc < 2 ? stderr : stdout);
        return argc < 2 ? CLI_USAGE : CLI_OK;
    }
    for (size_t i = 0; i < BBV_COUNT(COMMANDS); i++)
        if (!strcmp(word, COMMANDS[i]->name))
            command = COMMANDS[i];
    if (!command)
        cli_usage_error("unknown command %s", word);
    /* The program that `run` starts has its own say on the settings, and keeps its signals. */
    cli_settings = bbv_settings_from_environment(command != &cli_run && command != &cli_agent);
    if (command != &cli_run)
        signal(SIGXFSZ, SIG_IGN);
    int status = command->run(argc - 1, argv + 1);
    return fflush(stdout) ? CLI_FAILED : status;
}
