/* The subcommands of bbview, and what they share. */
#ifndef BBV_CLI_H
#define BBV_CLI_H

#include "base/settings.h"
#include "store/ledger.h"

#include <getopt.h>

enum {
    CLI_OK,
    CLI_FAILED,
    CLI_USAGE,
    CLI_TIMED_OUT,
};

struct cli_command {
    const char *name, *arguments, *summary;
    void (*help)(void); /* prints the options */
    int (*run)(int argc, char **argv);
};

extern const struct cli_command cli_run, cli_status, cli_wait, cli_drain, cli_report, cli_doctor;
extern const struct cli_command cli_agent;
extern const struct cli_command *cli_current;

/* From the environment, and from --dir. */
extern struct bbv_settings cli_settings;

/* Every option table ends with these; cli_option() deals with them and with mistakes. */
#define CLI_COMMON_OPTIONS                                                                         \
    {"dir", required_argument, NULL, 'D'}, {"help", no_argument, NULL, 'h'},                       \
    {                                                                                              \
        0                                                                                          \
    }
int cli_option(int argc, char **argv, const struct option *options);

_Noreturn void cli_usage_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

void cli_say_no_staging(const char *path);
/* Opens this node's staging directory, or says why not. -ENOENT if there is none. */
int cli_open_staging(struct bbv_staging *staging);
/* Opens a ledger that a listing named. -ENOENT if it has gone; other errors are reported. */
int cli_open_ledger(struct bbv_ledger **ledger, struct bbv_staging *staging, const char *name);

/* The bytes that a ledger has pending. */
int64_t cli_pending_bytes(struct bbv_ledger *ledger);

#endif
