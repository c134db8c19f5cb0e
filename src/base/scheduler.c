#include "base/scheduler.h"

#include "base/text.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Flux and PALS also run inside the others' jobs, and it is the outer job that ends them all. */
static const char *const JOB_VARIABLES[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID",
                                            "PALS_APID"};

const char *bbv_variable(const char *name)
{
    const char *text = getenv(name);
    return text && bbv_trim(text, strlen(text)).length ? bbv_intern(text) : NULL;
}

static bool assigns(const char *entry, const char *name)
{
    return !strncmp(entry, name, strlen(name)) && entry[strlen(name)] == '=';
}

bool bbv_scheduler_reads(const char *entry)
{
    for (size_t i = 0; i < BBV_COUNT(JOB_VARIABLES); i++)
        if (assigns(entry, JOB_VARIABLES[i]))
            return true;
    return assigns(entry, "TMPDIR") || assigns(entry, "FLUX_JOB_TMPDIR");
}

const char *bbv_scheduler_job(void)
{
    const char *job = NULL;
    for (size_t i = 0; !job && i < BBV_COUNT(JOB_VARIABLES); i++)
        job = bbv_variable(JOB_VARIABLES[i]);
    return job;
}

/* The variable is inherited, by other jobs too, and a task may choose another directory. */
bool bbv_scheduler_guards(const char *job, const char *dir)
{
    const char *guard = bbv_variable(BBV_GUARD_VARIABLE);
    size_t length = strlen(job);
    return guard && !strncmp(guard, job, length) && guard[length] == ':' &&
           !strcmp(guard + length + 1, dir);
}

static bool is_under(const char *path, const char *top)
{
    size_t length = top ? strlen(top) : 0;
    while (length && top[length - 1] == '/')
        length--;
    return length && !strncmp(path, top, length) && (!path[length] || path[length] == '/');
}

const char *bbv_scheduler_temporary(void)
{
    const char *dir = bbv_variable("TMPDIR");
    if (!dir || is_under(dir, bbv_variable("FLUX_JOB_TMPDIR")))
        return "/tmp";
    /* PALS names a directory after each launch, below the job's TMPDIR or one of its own. */
    const char *launch = bbv_variable("PALS_APID");
    for (const char *slash = dir; launch && (slash = strchr(slash, '/')); slash++)
        if (is_under(slash + 1, launch)) {
            char above[PATH_MAX];
            snprintf(above, sizeof above, "%.*s", (int)(slash - dir), dir);
            dir = access(above, W_OK) ? NULL : bbv_intern(above);
            break;
        }
    return dir ? dir : "/tmp";
}

bool bbv_scheduler_may_wipe(const char *dir)
{
    return is_under(dir, "/tmp") || is_under(dir, "/dev/shm") ||
           is_under(dir, bbv_variable("TMPDIR")) || is_under(dir, bbv_scheduler_temporary());
}
