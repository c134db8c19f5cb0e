#include "cli/cli.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

static const struct cli_command *const COMMANDS[] = {
    &cli_run, &cli_status, &cli_wait, &cli_drain, &cli_report, &cli_doctor, &cli_agent};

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
    const struct cli_command *command = NULL;
    for (size_t i = 0; i < BBV_COUNT(COMMANDS); i++)
        if (!strcmp(word, COMMANDS[i]->name))
            command = COMMANDS[i];
    if (!command)
        cli_usage_error("unknown command %s", word);
    cli_current = command;
    /* The program that `run` starts has its own say on the settings, and keeps its signals. */
    cli_settings = bbv_settings_from_environment(command != &cli_run && command != &cli_agent);
    if (command != &cli_run)
        signal(SIGXFSZ, SIG_IGN);
    int status = command->run(argc - 1, argv + 1);
    return fflush(stdout) ? CLI_FAILED : status;
}
