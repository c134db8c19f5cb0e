#include "cli/cli.h"

#include <inttypes.h>
#include <string.h>

struct listing {
    struct bbv_staging staging;
    bool json;
    int64_t files, bytes;
};

struct row {
    const char *path, *state, *error;
    int64_t bytes, age;
};

static void print_row(struct listing *listing, const char *name, struct row row)
{
    if (listing->json) {
        fputs(listing->files ? ", {\"path\": " : "{\"path\": ", stdout);
        bbv_put_json(stdout, row.path);
        fputs(", \"ledger\": ", stdout);
        bbv_put_json(stdout, name);
        printf(", \"state\": \"%s\", \"bytes\": %" PRId64 ", \"age_seconds\": %s, \"error\": ",
               row.state, row.bytes, bbv_seconds_text(row.age).text);
        if (row.error)
            bbv_put_json(stdout, row.error);
        fputs(row.error ? "}" : "null}", stdout);
    } else {
        if (!listing->files)
            printf("%-10s %10s %8s  %s\n", "STATE", "PENDING", "AGE", "FILE");
        printf("%-10s %10s %7.0fs  ", row.state, bbv_size_text(row.bytes).text,
               bbv_seconds(row.age));
        bbv_put_plain(stdout, row.path);
        fputs(row.error ? "\n           error: " : "", stdout);
        bbv_put_plain(stdout, row.error ? row.error : "");
        putchar('\n');
    }
    listing->files++;
    listing->bytes += row.bytes;
}

static int list_ledger(void *context, const char *name)
{
    struct listing *listing = context;
    struct bbv_ledger ledger;
    int error = bbv_ledger_open(&ledger, &listing->staging, name, NULL);
    if (error && error != -ENOENT)
        print_row(listing, name, (struct row){name, "unreadable", bbv_ledger_problem(error), 0, 0});
    if (error)
        return error == -ENOENT ? 0 : error;
    const struct bbv_ledger_file *file = ledger.file;
    struct row row = {.path = file->path, .bytes = cli_pending_bytes(&ledger)};
    if (row.bytes) {
        error = (int)-file->error;
        row.error = error ? file->problem : NULL;
        row.age = bbv_max(bbv_now() - file->since, 0);
        row.state = error                                       ? "failed"
                    : bbv_ledger_has_other(&ledger, BBV_HOLDER) ? "open"
                    : bbv_ledger_has_other(&ledger, BBV_AGENT)  ? "landing"
                                                                : "orphaned";
        print_row(listing, name, row);
    }
    bbv_ledger_close(&ledger);
    return error;
}

static int run(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"json", no_argument, NULL, 'j'}, CLI_COMMON_OPTIONS};
    struct listing listing = {0};
    while (cli_option(argc, argv, OPTIONS) != -1)
        listing.json = true;
    if (optind < argc)
        cli_usage_error("unexpected argument %s", argv[optind]);
    int error = cli_open_staging(&listing.staging);
    if (error && error != -ENOENT)
        return CLI_FAILED;

    if (listing.json) {
        fputs("{\"dir\": ", stdout);
        bbv_put_json(stdout, listing.staging.path);
        fputs(", \"files\": [", stdout);
    }
    error =
        error ? 0 : bbv_staging_each(&listing.staging, BBV_LEDGER_SUFFIX, list_ledger, &listing);
    if (listing.json) {
        printf("], \"bytes\": %" PRId64 "}\n", listing.bytes);
    } else if (!listing.files) {
        fputs("Nothing is staged in ", stdout);
        bbv_put_plain(stdout, listing.staging.path);
        puts(".");
    }
    bbv_staging_close(&listing.staging);
    return error ? CLI_FAILED : CLI_OK;
}

static void help(void)
{
    puts("  --json       print one JSON object\n"
         "  --dir DIR    the staging directory, in place of BBVIEW_DIR\n\n"
         "A file is open (its job holds it), landing (an agent does), orphaned (nobody does; run\n"
         "`bbview drain`), failed or unreadable. With the last two the exit status is 1.");
}

const struct cli_command cli_status = {"status", "[OPTION...]", "list what is staged on this node",
                                       help, run};
