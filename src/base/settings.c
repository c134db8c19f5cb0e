#include "base/settings.h"

#include "base/scheduler.h"
#include "base/site.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PREFIX "BBVIEW_"
#define YES " on 1 yes true enable enabled"
#define NO " off 0 no false disable disabled"
#define NAME_BYTES 64

static const char *const MODES[] = {"detached", "burst", "safe" YES, "off" NO, NULL};
static const char *const STAGES[] = {"always" YES, "auto automatic", NULL};
static const char *const CONSISTENCIES[] = {"mpi", "posix", NULL};
static const char *const DIRECTS[] = {"true" YES, "auto automatic", "false" NO, NULL};
static const char *const LEVELS[] = {"warn warning" NO, "info" YES, "debug 2", NULL};

#define FIELD(name) offsetof(struct bbv_settings, name)
#define A_SIZE "a size such as 512K or 1.5GiB"

const struct bbv_setting bbv_setting_table[BBV_SETTING_COUNT] = {
    {PREFIX "MODE", "bbview_mode", NULL, BBV_SETTING_CHOICE, FIELD(mode), MODES,
     "safe, burst, detached or off", "what close waits for"},
    {PREFIX "DIR", NULL, NULL, BBV_SETTING_TEXT, FIELD(dir), NULL, "a node-local directory",
     "where data is staged"},
    {PREFIX "STAGE", "bbview_stage", NULL, BBV_SETTING_CHOICE, FIELD(stage), STAGES,
     "auto or always", "stage only where it pays, or always"},
    {PREFIX "CONSISTENCY", "bbview_consistency", NULL, BBV_SETTING_CHOICE, FIELD(consistency),
     CONSISTENCIES, "posix or mpi", "how handles on different communicators are ordered"},
    {PREFIX "DIRECT_IO", "direct_io", NULL, BBV_SETTING_CHOICE, FIELD(direct_io), DIRECTS,
     "auto, true or false", "stage with O_DIRECT"},
    {PREFIX "DIRECT_MIN", NULL, NULL, BBV_SETTING_SIZE, FIELD(direct_min), NULL, A_SIZE,
     "the shortest run for O_DIRECT"},
    {PREFIX "CAPACITY", NULL, NULL, BBV_SETTING_SIZE, FIELD(capacity), NULL, A_SIZE,
     "staged bytes per node"},
    {PREFIX "BUFFER_SIZE", "bbview_buffer_size", "cb_buffer_size", BBV_SETTING_SIZE,
     FIELD(buffer_size), NULL, A_SIZE, "the largest replay window"},
    {PREFIX "MAX_AGE", NULL, NULL, BBV_SETTING_TIME, FIELD(max_age), NULL,
     "seconds, or a time such as 500ms or 2min", "when staged data must be written back"},
    {PREFIX "INCLUDE", NULL, NULL, BBV_SETTING_TEXT, FIELD(include), NULL,
     "globs between colons or commas", "stage only these paths"},
    {PREFIX "EXCLUDE", NULL, NULL, BBV_SETTING_TEXT, FIELD(exclude), NULL,
     "globs between colons or commas", "never stage these paths"},
    {PREFIX "INTERFACE", NULL, NULL, BBV_SETTING_TEXT, FIELD(interface), NULL,
     "a network interface", "how agents reach each other"},
    {PREFIX "LOG", NULL, NULL, BBV_SETTING_CHOICE, FIELD(level), LEVELS, "warn, info or debug",
     "what is printed"},
    {PREFIX "REPORT", NULL, NULL, BBV_SETTING_TEXT, FIELD(report), NULL, "a file or a directory",
     "gets one JSON line per close"},
};

const struct bbv_setting *bbv_setting_at(size_t field)
{
    const struct bbv_setting *setting = bbv_setting_table;
    while (setting->field != field)
        setting++;
    return setting;
}

/* Whether the text, less the spaces around it, is one of the words of a list. */
static bool is_one_of(const char *text, const char *words)
{
    text += strspn(text, BBV_SPACES);
    size_t length = strcspn(text, BBV_SPACES);
    if (text[length + strspn(text + length, BBV_SPACES)])
        return false;
    for (; *words; words += strspn(words, " ")) {
        size_t word = strcspn(words, " ");
        if (word == length && !strncasecmp(text, words, length))
            return true;
        words += word;
    }
    return false;
}

struct unit {
    const char *names;
    int64_t value;
};

/* A decimal number and a unit; the first unit applies if there is none. strtod() is no use here,
 * because it follows the program's locale. */
static bool parse_quantity(const char *text, const struct unit *units, int64_t *result)
{
    text += strspn(text, BBV_SPACES);
    double value = 0;
    double divisor = 0;
    bool digits = false;
    for (; (*text >= '0' && *text <= '9') || (*text == '.' && divisor == 0); text++) {
        if (*text == '.') {
            divisor = 1;
            continue;
        }
        digits = true;
        value = value * 10 + (*text - '0');
        divisor *= 10;
    }
    while (text[strspn(text, BBV_SPACES)] && units->names && !is_one_of(text, units->names))
        units++;
    value = value * (double)units->value / (divisor > 0 ? divisor : 1);
    if (!digits || !units->names || !(value <= (double)BBV_LIMIT))
        return false;
    *result = (int64_t)value;
    return true;
}

bool bbv_parse_time(const char *text, int64_t *nanoseconds)
{
    static const struct unit UNITS[] = {{"s sec secs second seconds", BBV_SECOND},
                                        {"ms msec", BBV_MILLISECOND},
                                        {"m min mins minute minutes", 60 * BBV_SECOND},
                                        {"h hour hours", 3600 * BBV_SECOND},
                                        {NULL, 0}};
    return parse_quantity(text, UNITS, nanoseconds);
}

bool bbv_setting_parse(const struct bbv_setting *setting, const char *text,
                       struct bbv_settings *settings)
{
    static const struct unit SIZES[] = {{"b byte bytes", 1},
                                        {"k kb ki kib", BBV_KIB},
                                        {"m mb mi mib", BBV_MIB},
                                        {"g gb gi gib", BBV_MIB << 10},
                                        {"t tb ti tib", BBV_MIB << 20},
                                        {NULL, 0}};
    void *field = (char *)settings + setting->field;
    switch (setting->kind) {
    case BBV_SETTING_TEXT:
        if (!(text = bbv_intern(text)))
            return false;
        if (*text)
            *(const char **)field = text;
        if (*text && field == &settings->dir)
            settings->every_dir = NULL;
        return true;
    case BBV_SETTING_TIME:
        return bbv_parse_time(text, field);
    case BBV_SETTING_SIZE: {
        int64_t size;
        if (!parse_quantity(text, SIZES, &size) || (!size && field == &settings->buffer_size))
            return false;
        *(int64_t *)field = size;
        return true;
    }
    case BBV_SETTING_CHOICE:
        for (int64_t value = 0; setting->choices[value]; value++)
            if (is_one_of(text, setting->choices[value])) {
                *(int64_t *)field = value;
                return true;
            }
    }
    return false;
}

void bbv_setting_complain(const struct bbv_setting *setting, const char *name, const char *text)
{
    bbv_say(BBV_WARN, "ignoring %s=\"%s\": expected %s", name, text, setting->expected);
}

static struct bbv_number choice_text(const char *choice)
{
    struct bbv_number number;
    snprintf(number.text, sizeof number.text, "%.*s", (int)strcspn(choice, " "), choice);
    return number;
}

struct bbv_number bbv_mode_text(int64_t mode)
{
    return choice_text(MODES[mode]);
}

struct bbv_number bbv_setting_text(const struct bbv_setting *setting,
                                   const struct bbv_settings *settings)
{
    int64_t value = *(const int64_t *)((const char *)settings + setting->field);
    if (setting->kind == BBV_SETTING_CHOICE)
        return choice_text(setting->choices[value]);
    if (setting->kind == BBV_SETTING_TIME)
        return bbv_seconds_text(value);
    struct bbv_number number;
    snprintf(number.text, sizeof number.text, "%" PRId64, value);
    return number;
}

static int64_t edit_distance(const char *a, const char *b)
{
    int64_t row[NAME_BYTES];
    size_t length = strlen(b);
    for (size_t k = 0; k <= length; k++)
        row[k] = (int64_t)k;
    for (; *a; a++) {
        int64_t diagonal = row[0]++;
        for (size_t k = 1; k <= length; k++) {
            int64_t replaced = diagonal + (strncasecmp(a, b + k - 1, 1) != 0);
            diagonal = row[k];
            row[k] = bbv_min(replaced, bbv_min(row[k], row[k - 1]) + 1);
        }
    }
    return row[length];
}

/* The setting whose variable is most like a name, in any case. */
static const struct bbv_setting *nearest_to(const char *name)
{
    const struct bbv_setting *nearest = bbv_setting_table;
    for (size_t i = 0; i < BBV_SETTING_COUNT; i++)
        if (!strcasecmp(name, bbv_setting_table[i].variable))
            return &bbv_setting_table[i];
    for (size_t i = 1; i < BBV_SETTING_COUNT; i++)
        if (edit_distance(name, bbv_setting_table[i].variable) <
            edit_distance(name, nearest->variable))
            nearest = &bbv_setting_table[i];
    return nearest;
}

static void warn_if_unknown(const char *assignment)
{
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(assignment, "="), assignment);
    const char *nearest = nearest_to(name)->variable;
    if (strcmp(name, nearest) != 0 && strcmp(name, BBV_GUARD_VARIABLE) != 0 &&
        strcmp(name, BBV_SITE_VARIABLE) != 0)
        bbv_say(BBV_WARN, "ignoring the unknown variable %s; did you mean %s?", name, nearest);
}

bool bbv_is_own_variable(const char *entry)
{
    return !strncmp(entry, PREFIX, strlen(PREFIX));
}

bool bbv_settings_depend_on(const char *entry)
{
    return bbv_is_own_variable(entry) || bbv_scheduler_reads(entry);
}

/* Takes a value from the site's file. The result is NULL, or what was expected instead. */
static const char *take_value(const struct bbv_setting *setting, const char *value,
                              struct bbv_settings *settings)
{
    char path[PATH_MAX];
    bool is_dir = setting->field == FIELD(dir);
    if ((is_dir || setting->field == FIELD(report)) && *value && *value != '/')
        return "an absolute path";
    bool expands = setting->kind == BBV_SETTING_TEXT && strpbrk(value, "%$");
    if (expands && !bbv_site_expand(value, bbv_user_text(), settings->job, path))
        return "a path with no placeholders but %u and %j";
    if (*value && !bbv_setting_parse(setting, expands ? path : value, settings))
        return setting->expected;
    if (is_dir && expands && bbv_site_expand(value, NULL, NULL, path))
        settings->every_dir = bbv_intern(path);
    return NULL;
}

static void take_site(struct bbv_settings *settings, bool warn)
{
    const struct bbv_site *site = bbv_site();
    if (site->problem && warn)
        bbv_say(BBV_WARN, "ignoring the settings file %s: %s", site->path, site->problem);
    for (size_t i = 0; i < site->count; i++) {
        const struct bbv_site_line *line = &site->lines[i];
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%s%s",
                 strncasecmp(line->name, PREFIX, strlen(PREFIX)) ? PREFIX : "", line->name);
        for (char *dash; (dash = strchr(name, '-'));)
            *dash = '_';
        const struct bbv_setting *setting = nearest_to(name);
        bool known = !strcasecmp(name, setting->variable);
        const char *expected = known ? take_value(setting, line->value, settings) : NULL;
        if (warn && !known)
            bbv_say(BBV_WARN, "%s:%d: ignoring the unknown setting %s; did you mean %s?",
                    site->path, line->number, line->name, setting->variable + strlen(PREFIX));
        if (warn && expected)
            bbv_say(BBV_WARN, "%s:%d: ignoring %s = \"%s\": expected %s", site->path, line->number,
                    line->name, line->value, expected);
    }
}

struct bbv_settings bbv_settings_from_environment(bool warn)
{
    struct bbv_settings settings = {.mode = BBV_MODE_SAFE,
                                    .stage = BBV_STAGE_AUTO,
                                    .consistency = BBV_CONSISTENCY_POSIX,
                                    .direct_io = BBV_DIRECT_AUTO,
                                    .level = BBV_WARN,
                                    .direct_min = 512 * BBV_KIB,
                                    .buffer_size = 16 * BBV_MIB,
                                    .capacity = -1,
                                    .max_age = 30 * BBV_SECOND,
                                    .dir = bbv_scheduler_temporary(),
                                    .job = bbv_scheduler_job()};
    take_site(&settings, warn);
    for (size_t i = 0; i < BBV_SETTING_COUNT; i++) {
        const struct bbv_setting *setting = &bbv_setting_table[i];
        const char *text = bbv_variable(setting->variable);
        if (text && !bbv_setting_parse(setting, text, &settings) && warn)
            bbv_setting_complain(setting, setting->variable, text);
    }
    for (char **entry = environ; warn && entry && *entry; entry++)
        if (bbv_is_own_variable(*entry))
            warn_if_unknown(*entry);
    settings.scheduled = settings.job != NULL;
    settings.guarded = settings.job && bbv_scheduler_guards(settings.job, settings.dir);
    settings.fleeting = settings.job && bbv_scheduler_may_wipe(settings.dir);
    return settings;
}
