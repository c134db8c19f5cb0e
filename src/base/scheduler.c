#include "base/scheduler.h"

#include <stdlib.h>
#include <string.h>

/* Flux and PALS also run inside the others' jobs, and it is the outer job that ends them all. */
static const char *const JOB_VARIABLES[] = {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID",
                                            "PALS_APID"};

const char *bbv_variable(const char *name)
{
    const char *text = getenv(name);
    return text && text[strspn(text, " \t\r\n")] ? text : NULL;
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
    return assigns(entry, "TMPDIR");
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

bool bbv_scheduler_may_wipe(const char *dir)
{
    return is_under(dir, "/tmp") || is_under(dir, "/dev/shm") ||
           is_under(dir, bbv_variable("TMPDIR"));
}
