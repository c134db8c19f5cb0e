/* Reads report lines back, and sums them for each program or file. */
#include "base/tally.h"
#include "cli/cli.h"
#include "cli/json.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum text {
    PATH,
    MODE,
    PROGRAM,
    USER,
    JOB,
    TEXTS
};
static const char *const KEYS[TEXTS] = {"path", "mode", "program", "user", "job"};

struct total {
    struct bbv_report report; /* its path is the program's name, in a sum for a program */
    int64_t lines;
    json_t *seen[TEXTS]; /* sets: objects of which only the keys count */
};

struct totals {
    bool by_file;
    const char *wanted[TEXTS];
    json_t *places; /* the index of each total, by its name */
    struct total *each;
    size_t count;
};

/* False if the member is there and is no count. */
static bool read_number(const json_t *object, const char *key, int64_t unit, int64_t *result)
{
    const json_t *member = json_object_get(object, key);
    double number = json_number_value(member) * (double)unit;
    bool valid = (!member || json_is_number(member)) && number >= 0 && number < (double)BBV_LIMIT;
    *result = valid ? (int64_t)number : 0;
    return valid;
}

/* The result is NULL, or the key whose value makes no sense. */
static const char *read_numbers(const json_t *line, struct bbv_report *report)
{
    struct bbv_tally *tally = &report->tally;
    const struct {
        const char *key;
        int64_t unit, *value;
    } fields[] = {{"ranks", 1, &report->ranks},
                  {"nodes", 1, &report->nodes},
                  {"bytes_staged", 1, &tally->bytes_staged},
                  {"bytes_direct", 1, &tally->bytes_direct},
                  {"bytes_passed", 1, &tally->bytes_passed},
                  {"bytes_recovered", 1, &tally->bytes_recovered},
                  {"requests_saved", 1, &tally->requests_saved},
                  {"seconds_blocked", BBV_SECOND, &tally->blocked},
                  {"seconds_hidden", BBV_SECOND, &tally->hidden}};
    for (size_t i = 0; i < BBV_COUNT(fields); i++)
        if (!read_number(line, fields[i].key, fields[i].unit, fields[i].value))
            return fields[i].key;
    const json_t *reasons = json_object_get(line, "reasons");
    for (size_t i = 0; i < BBV_REASON_COUNT; i++)
        if (!read_number(reasons, bbv_reasons[i].name, 1, &tally->reasons[i]))
            return bbv_reasons[i].name;
    const json_t *causes = json_object_get(line, "flush_causes");
    for (size_t i = 0; i < BBV_CAUSE_COUNT; i++)
        if (!read_number(causes, bbv_causes[i].name, 1, &tally->causes[i]))
            return bbv_causes[i].name;
    return json_is_string(json_object_get(line, "path")) ? NULL : "path";
}

static struct total *total_of(struct totals *totals, const char *name, const char *mode)
{
    char *key;
    if (asprintf(&key, "%s\n%s", mode, name) < 0)
        abort();
    const json_t *place = json_object_get(totals->places, key);
    size_t index = place ? (size_t)json_integer_value(place) : totals->count++;
    if (!place) {
        json_object_set_new_nocheck(totals->places, key, json_integer((json_int_t)index));
        if (!(totals->each = reallocarray(totals->each, totals->count, sizeof *totals->each)))
            abort();
        totals->each[index] =
            (struct total){.report = {.path = strdup(name), .mode = strdup(mode)}};
        for (size_t i = 0; i < TEXTS; i++)
            totals->each[index].seen[i] = json_object();
    }
    free(key);
    return &totals->each[index];
}

static void add(struct totals *totals, char *const texts[TEXTS], const struct bbv_report *report)
{
    for (size_t i = 0; i < TEXTS; i++)
        if (totals->wanted[i] && strcmp(totals->wanted[i], texts[i]) != 0)
            return;
    /* The program of such a line is the one that recovered, and not the one that wrote. */
    const char *program = strcmp(texts[MODE], BBV_RECOVERY_MODE) ? texts[PROGRAM] : "(recovery)";
    struct total *total = totals->by_file ? total_of(totals, texts[PATH], texts[MODE])
                                          : total_of(totals, *program ? program : "(unknown)", "");
    for (size_t i = 0; i < TEXTS; i++)
        if (*texts[i])
            json_object_set_new_nocheck(total->seen[i], texts[i], json_true());
    total->lines++;
    total->report.ranks = bbv_max(total->report.ranks, report->ranks);
    total->report.nodes = bbv_max(total->report.nodes, report->nodes);
    int64_t *sums = (int64_t *)&total->report.tally;
    for (size_t i = 0; i < sizeof report->tally / sizeof *sums; i++)
        sums[i] = bbv_min(sums[i] + ((const int64_t *)&report->tally)[i], BBV_LIMIT);
}

static bool read_line(struct totals *totals, const char *text, const char *path, long number)
{
    text += bbv_byte_order_mark(text);
    if (!text[strspn(text, BBV_SPACES)])
        return true;
    json_error_t error;
    json_t *line = cli_json_load(text, &error);
    struct bbv_report report = {0};
    const char *bad = line ? read_numbers(line, &report) : error.text;
    if (bad)
        bbv_say(BBV_WARN, "%s:%ld: not a report line: %s%s", path, number,
                line ? "bad value for " : "", bad);
    char *texts[TEXTS];
    for (size_t i = 0; i < TEXTS; i++)
        texts[i] = cli_json_bytes(line, KEYS[i], "");
    if (!bad)
        add(totals, texts, &report);
    for (size_t i = 0; i < TEXTS; i++)
        free(texts[i]);
    json_decref(line);
    return !bad;
}

static bool cannot_read(const char *path, const char *why)
{
    bbv_say(BBV_WARN, "cannot read %s: %s", path, why);
    return false;
}

/* Reads and closes a descriptor, or says why it could not be opened. */
static bool read_file(struct totals *totals, int fd, const char *path)
{
    FILE *in = fd < 0 ? NULL : fdopen(fd, "r");
    if (!in)
        return cannot_read(path, strerror(errno));
    char *line = NULL;
    size_t room = 0;
    bool good = true;
    ssize_t length;
    for (long number = 1; (length = getline(&line, &room, in)) >= 0; number++) {
        if (strlen(line) < (size_t)length) {
            bbv_say(BBV_WARN, "%s:%ld: not plain text; a report is in UTF-8", path, number);
            good = false;
            continue;
        }
        for (char *rest = line; rest;)
            good &= read_line(totals, strsep(&rest, "\r"), path, number);
    }
    if (!feof(in))
        good = cannot_read(path, strerror(errno));
    free(line);
    fclose(in);
    return good;
}

static int is_report(const struct dirent *entry)
{
    const char *dot = strrchr(entry->d_name, '.');
    return dot && !strcmp(dot, BBV_REPORT_SUFFIX);
}

/* Any user may have put anything in the directory, and the reader may be root. */
static bool read_directory(struct totals *totals, const char *directory)
{
    struct dirent **entries;
    int count = scandir(directory, &entries, is_report, alphasort);
    if (count < 0)
        return cannot_read(directory, strerror(errno));
    bool good = true;
    for (int i = 0; i < count; i++) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", directory, entries[i]->d_name);
        good &= read_file(totals, open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC), path);
        free(entries[i]);
    }
    free(entries);
    return good;
}

static bool read_named(struct totals *totals, const char *path)
{
    struct stat status;
    if (!strcmp(path, "-"))
        return read_file(totals, dup(STDIN_FILENO), path);
    if (!stat(path, &status) && S_ISDIR(status.st_mode))
        return read_directory(totals, path);
    return read_file(totals, open(path, O_RDONLY | O_CLOEXEC), path);
}

static int by_bytes(const void *a, const void *b)
{
    const struct bbv_report *left = &((const struct total *)a)->report;
    const struct bbv_report *right = &((const struct total *)b)->report;
    int64_t more = right->tally.bytes_staged + right->tally.bytes_passed -
                   (left->tally.bytes_staged + left->tally.bytes_passed);
    return more ? (more > 0) - (more < 0) : strcmp(left->path, right->path);
}

static void print_program(const struct total *total)
{
    static const char *const NOUNS[TEXTS] = {[PATH] = "file", [USER] = "user", [JOB] = "job"};
    bbv_put_plain(stdout, total->report.path);
    const char *separator = " (";
    for (size_t i = 0; i < TEXTS; i++) {
        size_t count = json_object_size(total->seen[i]);
        if (NOUNS[i] && (count || i == PATH))
            printf("%s%zu %s%s", separator, count, NOUNS[i], count == 1 ? "" : "s");
        separator = ", ";
    }
    puts(")");
    bbv_tally_table(stdout, &total->report.tally);
}

static void print_and_free(struct totals *totals)
{
    if (!totals->by_file && totals->count)
        qsort(totals->each, totals->count, sizeof *totals->each, by_bytes);
    for (size_t i = 0; i < totals->count; i++) {
        struct total *total = &totals->each[i];
        fputs(i ? "\n" : "", stdout);
        if (totals->by_file)
            bbv_report_table(stdout, &total->report);
        else
            print_program(total);
        if (total->lines > 1)
            printf("  summed over  %" PRId64 " %s\n", total->lines,
                   total->report.tally.bytes_recovered ? "recoveries" : "closes");
        free((void *)total->report.path);
        free((void *)total->report.mode);
        for (size_t k = 0; k < TEXTS; k++)
            json_decref(total->seen[k]);
    }
    free(totals->each);
    json_decref(totals->places);
}

static int run(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"files", no_argument, NULL, 'f'},
                                            {"program", required_argument, NULL, PROGRAM},
                                            {"user", required_argument, NULL, USER},
                                            {"job", required_argument, NULL, JOB},
                                            CLI_COMMON_OPTIONS};
    struct totals totals = {.places = json_object()};
    for (int option; (option = cli_option(argc, argv, OPTIONS)) != -1;)
        if (option == 'f')
            totals.by_file = true;
        else
            totals.wanted[option] = bbv_intern(option == PROGRAM ? basename(optarg) : optarg);
    bool good =
        optind < argc || read_named(&totals, cli_settings.report ? cli_settings.report : "-");
    for (int i = optind; i < argc; i++)
        good &= read_named(&totals, argv[i]);
    if (good && !totals.count)
        puts("No line was found. BBVIEW_REPORT gets one from each MPI_File_close.");
    print_and_free(&totals);
    return good ? CLI_OK : CLI_FAILED;
}

static void help(void)
{
    puts("  --files         a table for each file, instead of each program\n"
         "  --program NAME  only this program's lines\n"
         "  --user NAME     only this user's\n"
         "  --job ID        only this job's\n\n"
         "With no REPORT, a file or a directory, it reads BBVIEW_REPORT, or else standard input.\n"
         "Blocked is the slowest rank's time in MPI_File calls; hidden is the time for which an\n"
         "agent wrote back while the program went on.");
}

const struct cli_command cli_report = {"report", "[OPTION...] [REPORT...]",
                                       "show what was staged, what was not, and why", help, run};
