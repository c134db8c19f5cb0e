/* How slurmstepd, which is root, runs `bbview` in the place of a step's tasks.
 *
 * A task may have a /tmp of its own, and only as the user may it read the settings that the user
 * names. So the first task sends its variables, mounts and directory back before its program
 * starts. Root passes these on to a child that becomes the user, and looks at none of them. */
#ifndef BBV_STEP_H
#define BBV_STEP_H

#include "base/base.h"

#include <sys/types.h>

struct bbv_step_user {
    uid_t uid;
    gid_t gid;
    gid_t *groups;
    int group_count;
};

/* In slurmstepd, before the tasks are forked. */
int bbv_step_prepare(void);

/* In each task, as the user, with `environ` the task's. After an error nothing will be drained. */
int bbv_step_describe(bool first_task);

/* In slurmstepd: whether a task has described itself. */
bool bbv_step_described(void);

/* Runs `bbview COMMAND` and hands each line that it prints to `say`, if it fails or `always`. The
 * result is its exit status, -ETIMEDOUT if it was killed at the deadline, or another error. */
int bbv_step_run(const struct bbv_step_user *user, const char *command, int64_t deadline,
                 bool always, void (*say)(const char *line));

#endif
