/* What one user has staged in one directory. */
#include "cli/cli.h"
#include "cli/status.h"

struct listing {
    struct bbv_staging staging;
    json_t *files;
    int64_t bytes;
};

struct row {
    const char *path, *state, *error;
    int64_t bytes, age;
};

static void add_row(struct listing *listing, const char *name, struct row row)
{
    json_array_append_new(
        listing->files,
        json_pack("{s:o, s:o, s:s, s:I, s:f, s:o}", "path", cli_json_string(row.path), "ledger",
                  cli_json_string(name), "state", row.state, "bytes", (json_int_t)row.bytes,
                  "age_seconds", bbv_seconds(row.age), "error", cli_json_string(row.error)));
    listing->bytes += row.bytes;
}

static int list_ledger(void *context, const char *name)
{
    struct listing *listing = context;
    struct bbv_ledger *ledger;
    int error = bbv_ledger_open(&ledger, &listing->staging, name, NULL);
    if (error && error != -ENOENT)
        add_row(listing, name, (struct row){name, "unreadable", bbv_ledger_problem(error), 0, 0});
    if (error)
        return error == -ENOENT ? 0 : error;
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    struct row row = {.path = facts.path, .bytes = cli_pending_bytes(ledger)};
    if (row.bytes) {
        error = facts.error;
        row.error = error ? facts.problem : NULL;
        row.age = bbv_max(bbv_now() - facts.since, 0);
        row.state = error                                      ? "failed"
                    : bbv_ledger_has_other(ledger, BBV_HOLDER) ? "open"
                    : bbv_ledger_has_other(ledger, BBV_AGENT)  ? "landing"
                                                               : "orphaned";
        add_row(listing, name, row);
    }
    bbv_ledger_close(ledger);
    return error;
}

json_t *cli_status_area(void)
{
    struct listing listing = {.files = json_array()};
    int error = bbv_staging_open(&listing.staging, cli_settings.dir, false);
    bool exists = error != -ENOENT;
    if (!error) {
        error = bbv_staging_each(&listing.staging, BBV_LEDGER_SUFFIX, list_ledger, &listing);
        error = json_array_size(listing.files) ? 0 : error;
        bbv_staging_close(&listing.staging);
    }
    return json_pack("{s:o, s:o, s:b, s:o, s:o, s:I}", "dir", cli_json_string(listing.staging.path),
                     "user", cli_json_string(bbv_user_text()), "exists", exists, "error",
                     cli_json_string(error && exists ? bbv_staging_problem(error) : NULL), "files",
                     listing.files, "bytes", (json_int_t)listing.bytes);
}
