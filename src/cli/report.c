/* Reads report lines back, and sums them for each file. */
#include "base/system.h"
#include "base/tally.h"
#include "cli/cli.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct total {
    struct bbv_report report;
    int64_t closes;
    struct total *next;
};

static bool take(char **text, char wanted)
{
    *text += strspn(*text, " \t\r\n");
    return **text == wanted && ++*text;
}

static bool read_hex(char **text, unsigned long *code)
{
    char digits[5];
    snprintf(digits, sizeof digits, "%.4s", *text);
    *text += strlen(digits);
    *code = strtoul(digits, NULL, 16);
    return strspn(digits, "0123456789abcdefABCDEF") == 4;
}

/* The four digits after \u, as UTF-8 or as the raw byte that bbv_put_json() made them of. */
static bool read_code(char **text, char **out)
{
    unsigned long code;
    unsigned long low;
    if (!read_hex(text, &code))
        return false;
    if ((code & 0xfc00) == 0xd800 && !strncmp(*text, "\\u", 2)) {
        *text += 2;
        if (!read_hex(text, &low))
            return false;
        code = 0x10000 + ((code & 0x3ff) << 10) + (low & 0x3ff);
    }
    bool raw = code < 0x80 || (code & ~0xffUL) == 0xdc00;
    int more = raw ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    *(*out)++ = (char)(raw ? code : 0xff80U >> more | code >> 6 * more);
    while (more--)
        *(*out)++ = (char)(0x80 | (code >> 6 * more & 0x3f));
    return true;
}

/* Decodes a string in place. */
static char *read_string(char **text)
{
    static const char ESCAPES[] = "\"\\/bfnrt";
    static const char MEANINGS[] = "\"\\/\b\f\n\r\t";
    if (!take(text, '"'))
        return NULL;
    char *start = *text;
    char *out = start;
    for (char next; (next = *(*text)++) != '"';) {
        if (!next || (next == '\\' && !**text))
            return NULL;
        const char *escape = next == '\\' ? strchr(ESCAPES, *(*text)++) : NULL;
        if (next != '\\' || escape)
            *out++ = (char)(escape ? MEANINGS[escape - ESCAPES] : next);
        else if ((*text)[-1] != 'u' || !read_code(text, &out))
            return NULL;
    }
    *out = '\0';
    return start;
}

static int64_t *labelled(const struct bbv_label *labels, int64_t *counts, size_t count,
                         const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (!strcmp(labels[i].name, key))
            return &counts[i];
    return NULL;
}

/* Where a number goes; NULL for one that this version does not show. */
static int64_t *field(struct bbv_report *report, const char *object, const char *key)
{
    struct bbv_tally *tally = &report->tally;
    if (object && !strcmp(object, "reasons"))
        return labelled(bbv_reasons, tally->reasons, BBV_REASON_COUNT, key);
    if (object && !strcmp(object, "flush_causes"))
        return labelled(bbv_causes, tally->causes, BBV_CAUSE_COUNT, key);
    const struct {
        const char *key;
        int64_t *value;
    } fields[] = {{"ranks", &report->ranks},
                  {"nodes", &report->nodes},
                  {"bytes_staged", &tally->bytes_staged},
                  {"bytes_direct", &tally->bytes_direct},
                  {"bytes_passed", &tally->bytes_passed},
                  {"seconds_blocked", &tally->blocked},
                  {"seconds_hidden", &tally->hidden}};
    for (size_t i = 0; !object && i < BBV_COUNT(fields); i++)
        if (!strcmp(fields[i].key, key))
            return fields[i].value;
    return NULL;
}

static bool read_object(char **text, struct bbv_report *report, const char *object);

static bool read_value(char **text, struct bbv_report *report, const char *object, const char *key)
{
    *text += strspn(*text, " \t");
    if (**text == '{')
        return !object && read_object(text, report, key);
    if (**text == '"') {
        char *value = read_string(text);
        report->path = !object && !strcmp(key, "path") ? value : report->path;
        report->mode = !object && !strcmp(key, "mode") ? value : report->mode;
        return value;
    }
    const char *start = *text;
    double number = strtod(start, text) * (strncmp(key, "seconds_", 8) ? 1 : (double)BBV_SECOND);
    int64_t *value = field(report, object, key);
    bool valid = *text != start && number >= 0 && number < (double)BBV_LIMIT;
    if (value && valid)
        *value = (int64_t)number;
    return valid;
}

static bool read_object(char **text, struct bbv_report *report, const char *object)
{
    if (!take(text, '{'))
        return false;
    if (take(text, '}'))
        return true;
    do {
        const char *key = read_string(text);
        if (!key || !take(text, ':') || !read_value(text, report, object, key))
            return false;
    } while (take(text, ','));
    return take(text, '}');
}

struct totals {
    void *tree;
    struct total *first, **last;
};

static int by_path_and_mode(const void *a, const void *b)
{
    const struct bbv_report *left = a;
    const struct bbv_report *right = b;
    int order = strcmp(left->path, right->path);
    return order ? order : strcmp(left->mode, right->mode);
}

static void free_total(void *node)
{
    struct total *total = node;
    free((void *)total->report.path);
    free((void *)total->report.mode);
    free(total);
}

static bool add(struct totals *totals, const struct bbv_report *report)
{
    struct total **found = tfind(report, &totals->tree, by_path_and_mode);
    struct total *total = found ? *found : calloc(1, sizeof *total);
    if (total && !found) {
        total->report.path = strdup(report->path);
        total->report.mode = strdup(report->mode);
        if (!total->report.path || !total->report.mode ||
            !tsearch(total, &totals->tree, by_path_and_mode)) {
            free_total(total);
            return false;
        }
        *totals->last = total;
        totals->last = &total->next;
    }
    if (!total)
        return false;
    total->closes++;
    total->report.ranks = bbv_max(total->report.ranks, report->ranks);
    total->report.nodes = bbv_max(total->report.nodes, report->nodes);
    int64_t *sums = (int64_t *)&total->report.tally;
    for (size_t i = 0; i < sizeof report->tally / sizeof *sums; i++)
        sums[i] = bbv_min(sums[i] + ((const int64_t *)&report->tally)[i], BBV_LIMIT);
    return true;
}

static bool read_file(struct totals *totals, const char *path)
{
    FILE *in = strcmp(path, "-") ? fopen(path, "re") : stdin;
    char *line = NULL;
    size_t room = 0;
    bool good = true;
    for (long number = 1; in && getline(&line, &room, in) >= 0; number++) {
        struct bbv_report report = {.mode = "unknown"};
        char *text = line;
        if (!line[strspn(line, " \t\r\n")] ||
            (read_object(&text, &report, NULL) && take(&text, '\0') && report.path &&
             add(totals, &report)))
            continue;
        bbv_say(BBV_WARN, "%s:%ld: not a report line", path, number);
        good = false;
    }
    if (!in || ferror(in)) {
        bbv_say(BBV_WARN, "cannot read %s: %s", path, strerror(errno));
        good = false;
    }
    free(line);
    if (in && in != stdin)
        fclose(in);
    return good;
}

static int run(int argc, char **argv)
{
    static const struct option OPTIONS[] = {CLI_COMMON_OPTIONS};
    cli_option(argc, argv, OPTIONS);
    struct totals totals = {.last = &totals.first};
    bool good =
        optind < argc || read_file(&totals, cli_settings.report ? cli_settings.report : "-");
    for (int i = optind; i < argc; i++)
        good &= read_file(&totals, argv[i]);
    for (const struct total *total = totals.first; total; total = total->next) {
        bbv_report_table(stdout, &total->report);
        if (total->closes > 1)
            printf("  summed over  %ld closes\n", (long)total->closes);
        fputs(total->next ? "\n" : "", stdout);
    }
    if (good && !totals.first)
        puts("No file was closed. BBVIEW_REPORT gets a line from each MPI_File_close.");
    tdestroy(totals.tree, free_total);
    return good ? CLI_OK : CLI_FAILED;
}

static void help(void)
{
    puts("With no FILE it reads the one that BBVIEW_REPORT names, or else standard input.\n"
         "Blocked is the slowest rank's time in MPI_File calls; hidden is the time for which an\n"
         "agent wrote back while the program went on.");
}

const struct cli_command cli_report = {"report", "[FILE...]",
                                       "show what was staged, what was not, and why", help, run};
