/* The settings: one table serves the site's file, variables, hints, get_info and the flags of
 * `bbview run`. */
#ifndef BBV_SETTINGS_H
#define BBV_SETTINGS_H

#include "base/text.h"

/* When ranks disagree the larger value wins, so choices are listed from bold to careful. */
enum bbv_mode {
    BBV_MODE_DETACHED,
    BBV_MODE_BURST,
    BBV_MODE_SAFE,
    BBV_MODE_OFF,
};

enum bbv_stage {
    BBV_STAGE_ALWAYS,
    BBV_STAGE_AUTO,
};

enum bbv_consistency {
    BBV_CONSISTENCY_MPI,
    BBV_CONSISTENCY_POSIX,
};

enum bbv_direct {
    BBV_DIRECT_TRUE,
    BBV_DIRECT_AUTO,
    BBV_DIRECT_FALSE,
};

struct bbv_settings {
    int64_t mode, stage, consistency, direct_io, level;
    int64_t direct_min, buffer_size;
    int64_t capacity; /* negative: work it out from the staging directory */
    int64_t max_age;  /* nanoseconds */
    const char *dir, *include, *exclude, *interface, *report;
    const char *every_dir; /* a glob, if the site gives each user or job a `dir` of its own */

    const char *job;   /* the scheduler's id for it, or NULL */
    int64_t scheduled; /* a scheduler will kill the agent with the job */
    int64_t guarded;   /* the Slurm plugin will drain `dir` when this step ends */
    int64_t fleeting;  /* scheduled, and `dir` may be wiped when the job ends */
};

enum bbv_setting_kind {
    BBV_SETTING_TEXT,
    BBV_SETTING_CHOICE,
    BBV_SETTING_SIZE,
    BBV_SETTING_TIME,
};

struct bbv_setting {
    const char *variable;
    const char *hint;          /* NULL if there is none */
    const char *standard_hint; /* MPI's own name for it, which `hint` beats */
    enum bbv_setting_kind kind;
    size_t field;
    const char *const *choices; /* by value; each is a name, then its synonyms, between spaces */
    const char *expected, *help;
};

#define BBV_SETTING_COUNT 14
extern const struct bbv_setting bbv_setting_table[BBV_SETTING_COUNT];

/* The row of the table for a field. */
#define BBV_SETTING_OF(name) bbv_setting_at(offsetof(struct bbv_settings, name))
const struct bbv_setting *bbv_setting_at(size_t field);

/* Whether an entry of the environment is meant for this library. */
bool bbv_is_own_variable(const char *entry);
/* Those, and the scheduler's: what an agent must be given to arrive at its ranks' settings. */
bool bbv_settings_depend_on(const char *entry);

/* The defaults, under the site's file, under this process's variables. Warns of bad values and
 * unknown names if asked. */
struct bbv_settings bbv_settings_from_environment(bool warn);

/* Sets one setting from text as people type it. A bad value changes nothing. */
bool bbv_setting_parse(const struct bbv_setting *setting, const char *text,
                       struct bbv_settings *settings);
void bbv_setting_complain(const struct bbv_setting *setting, const char *name, const char *text);

/* A setting that is not text, in a form that bbv_setting_parse() reads back. */
struct bbv_number bbv_setting_text(const struct bbv_setting *setting,
                                   const struct bbv_settings *settings);
struct bbv_number bbv_mode_text(int64_t mode);

bool bbv_parse_time(const char *text, int64_t *nanoseconds);

/* Whether BBVIEW_INCLUDE and BBVIEW_EXCLUDE admit a file known by these two names. */
bool bbv_settings_select(const struct bbv_settings *settings, const char *name, const char *path);

#endif
