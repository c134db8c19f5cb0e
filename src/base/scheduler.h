/* What a scheduler's variables say about this process, for the settings. */
#ifndef BBV_SCHEDULER_H
#define BBV_SCHEDULER_H

#include "base/base.h"

/* The Slurm plugin sets this to JOB:DIRECTORY, and will drain that directory when the step ends. */
#define BBV_GUARD_VARIABLE "BBVIEW_GUARDED"

/* `bbview run` sets this to the number and the inode of a socket. Descriptors that are sent there
 * stay open for as long as it is the task. */
#define BBV_TASK_VARIABLE "BBV_TASK_SOCKET"

/* The value of a variable without the spaces around it, or NULL if it is unset or blank. */
const char *bbv_variable(const char *name);

/* Whether this module reads an entry of the environment. */
bool bbv_scheduler_reads(const char *entry);

/* The id of the job, or NULL outside Slurm, PBS, LSF, Flux and PALS. */
const char *bbv_scheduler_job(void);

/* The default staging directory: TMPDIR, unless the next launch would not find it again. */
const char *bbv_scheduler_temporary(void);

bool bbv_scheduler_guards(const char *job, const char *dir);
/* Whether a directory is in one of the places that sites wipe when a job ends. */
bool bbv_scheduler_may_wipe(const char *dir);

#endif
