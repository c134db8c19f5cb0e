#include "cli/cli.h"

#include "store/pending.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

const struct cli_command *cli_current;
struct bbv_settings cli_settings;

void cli_usage_error(const char *format, ...)
{
    char text[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    bbv_say(BBV_WARN, "%s; see `bbview %s%s--help`", text, cli_current ? cli_current->name : "",
            cli_current ? " " : "");
    exit(CLI_USAGE);
}

int cli_option(int argc, char **argv, const struct option *options)
{
    for (;;) {
        /* What follows the program's name in `bbview run` is the program's. */
        int option = getopt_long(argc, argv, !strcmp(cli_current->name, "run") ? "+:h" : ":h",
                                 options, NULL);
        if (option == '?' || option == ':')
            cli_usage_error(option == '?' ? "bad option %s" : "%s needs a value", argv[optind - 1]);
        if (option == 'h') {
            printf("Usage: bbview %s %s\n\n%c%s.\n\n", cli_current->name, cli_current->arguments,
                   toupper(cli_current->summary[0]), cli_current->summary + 1);
            cli_current->help();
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

int cli_open_ledger(struct bbv_ledger **ledger, struct bbv_staging *staging, const char *name)
{
    int error = bbv_ledger_open(ledger, staging, name, NULL);
    if (error && error != -ENOENT)
        bbv_say(BBV_WARN, "cannot read %s/%s: %s. It is kept, with its logs", staging->path, name,
                bbv_ledger_problem(error));
    return error;
}

int64_t cli_pending_bytes(struct bbv_ledger *ledger)
{
    return bbv_ledger_holds_data(ledger) ? bbv_max(bbv_ledger_facts(ledger).bytes, 1) : 0;
}
