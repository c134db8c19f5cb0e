#include "cli/status.h"

#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

/* Prints a member that is a string, between two texts; nothing if it is none. */
static void put_member(const char *before, const json_t *object, const char *key, const char *after)
{
    if (!json_is_string(json_object_get(object, key)))
        return;
    char *text = cli_json_bytes(object, key, "");
    fputs(before, stdout);
    bbv_put_plain(stdout, text);
    fputs(after, stdout);
    free(text);
}

static const char *state_of(const json_t *file)
{
    static const char *const STATES[] = {"open", "landing", "orphaned", "failed"};
    const char *state = json_string_value(json_object_get(file, "state"));
    for (size_t i = 0; state && i < BBV_COUNT(STATES); i++)
        if (!strcmp(state, STATES[i]))
            return STATES[i];
    return "unreadable";
}

static bool is_attended(const json_t *area)
{
    const json_t *files = json_object_get(area, "files");
    bool attended = json_is_null(json_object_get(area, "error"));
    for (size_t i = 0; i < json_array_size(files); i++) {
        const char *state = state_of(json_array_get(files, i));
        attended &= !strcmp(state, "open") || !strcmp(state, "landing");
    }
    return attended;
}

static void print_area(const json_t *area)
{
    const json_t *files = json_object_get(area, "files");
    char *dir = cli_json_bytes(area, "dir", "");
    char *error = cli_json_bytes(area, "error", "");
    fflush(stdout);
    if (*error)
        bbv_say(BBV_WARN, "cannot use %s (BBVIEW_DIR): %s", dir, error);
    else if (json_is_false(json_object_get(area, "exists")))
        cli_say_no_staging(dir);
    else if (!json_array_size(files))
        put_member("Nothing is staged in ", area, "dir", ".\n");
    else
        printf("%-10s %10s %8s  %s\n", "STATE", "PENDING", "AGE", "FILE");
    free(dir);
    free(error);
    for (size_t i = 0; i < json_array_size(files); i++) {
        const json_t *file = json_array_get(files, i);
        printf("%-10s %10s %7.0fs  ", state_of(file),
               bbv_size_text(json_integer_value(json_object_get(file, "bytes"))).text,
               json_number_value(json_object_get(file, "age_seconds")));
        put_member("", file, "path", "\n");
        put_member("           error: ", file, "error", "\n");
    }
}

static bool show_own(bool json)
{
    json_t *area = cli_status_area();
    bool good = is_attended(area);
    if (json)
        good &= cli_json_print(area);
    else
        print_area(area);
    json_decref(area);
    return good;
}

static bool show_all(bool json)
{
    json_t *areas = cli_status_areas();
    bool good = true;
    for (size_t i = 0; i < json_array_size(areas); i++) {
        const json_t *area = json_array_get(areas, i);
        good &= is_attended(area);
        if (json)
            continue;
        put_member(i ? "\n" : "", area, "user", ", in ");
        put_member("", area, "dir", ":\n");
        print_area(area);
    }
    const char *dir = cli_settings.every_dir ? cli_settings.every_dir : cli_settings.dir;
    json_t *all = json_pack("{s:o, s:o}", "dir", cli_json_string(dir), "areas", areas);
    if (json)
        good &= cli_json_print(all);
    else if (!json_array_size(areas))
        bbv_say(BBV_WARN, "there is no staging area in %s", dir);
    json_decref(all);
    return good;
}

static void print_incomplete(const json_t *file)
{
    const json_t *holders = json_object_get(file, "holders");
    put_member(json_array_size(holders) ? "incomplete " : "unknown    ", file, "path", "\n");
    put_member("           error: ", file, "error", "\n");
    for (size_t i = 0; i < json_array_size(holders); i++) {
        const json_t *holder = json_array_get(holders, i);
        json_int_t nodes = json_integer_value(json_object_get(holder, "nodes"));
        printf("           %s on ", state_of(holder));
        put_member("", holder, "host", "");
        if (nodes > 1)
            printf(" or others of its job's %" JSON_INTEGER_FORMAT " nodes", nodes);
        put_member(": ", holder, "error", "");
        putchar('\n');
    }
}

static bool show_files(char *const *paths, bool json)
{
    json_t *files = cli_status_files(paths);
    size_t count = json_array_size(files);
    size_t whole = 0;
    for (size_t i = 0; i < count; i++)
        if (json_is_true(json_object_get(json_array_get(files, i), "whole")))
            whole++;
        else if (!json)
            print_incomplete(json_array_get(files, i));
    json_t *all = json_pack("{s:b, s:o}", "whole", whole == count, "files", files);
    bool printed =
        json ? cli_json_print(all)
             : printf("%zu of %zu file%s whole.\n", whole, count, count == 1 ? " is" : "s are") > 0;
    json_decref(all);
    return printed && whole == count;
}

static int run(int argc, char **argv)
{
    static const struct option OPTIONS[] = {
        {"json", no_argument, NULL, 'j'}, {"all", no_argument, NULL, 'a'}, CLI_COMMON_OPTIONS};
    bool json = false;
    bool all = false;
    for (int option; (option = cli_option(argc, argv, OPTIONS)) != -1;) {
        json |= option == 'j';
        all |= option == 'a';
    }
    if (optind < argc && all)
        cli_usage_error("--all takes no files");
    if (optind < argc)
        return show_files(argv + optind, json) ? CLI_OK : CLI_FAILED;
    return (all ? show_all(json) : show_own(json)) ? CLI_OK : CLI_FAILED;
}

static void help(void)
{
    puts("  --all        the staging areas of all jobs on this node and, for root, of all users\n"
         "  --json       print one JSON object\n"
         "  --dir DIR    the staging directory, in place of BBVIEW_DIR\n\n"
         "Staged data is open (its job holds it), landing (an agent does), orphaned (nobody does; "
         "run\n"
         "`bbview drain`), failed or unreadable. With the last three the exit status is 1.\n\n"
         "For named files and directories it says, from any node, which files are not whole and "
         "who\n"
         "holds the rest, and exits with 1 if there are any. Seen from there, a file is also open\n"
         "if its job died before closing it.");
}

const struct cli_command cli_status = {
    "status", "[OPTION...] [FILE|DIRECTORY...]",
    "list what is staged on this node, or say whether files are whole", help, run};
