/* `bbview run` as a scheduler's task, which must not end before its program's data has landed. */
#ifndef BBV_CLI_TASK_H
#define BBV_CLI_TASK_H

#include "base/settings.h"

/* Forks, and returns only in the child. The parent passes signals on, and ends as the child did. */
void cli_stay_as_task(const struct bbv_settings *settings);

#endif
