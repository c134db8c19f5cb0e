/* The Slurm plugin: preloads the library into a step, and drains each node when the step ends.
 *
 * It drains twice. When the node's last task has ended, srun is still waiting and the job's output
 * is open. At the exit hook nothing of the step is alive, and a private /tmp is still there:
 * a job's extern step wipes that, after an exit hook of its own that waits for the other steps. */
#include "base/installation.h"
#include "base/scheduler.h"
#include "base/settings.h"
#include "base/system.h"
#include "slurm/step.h"

#include <fcntl.h>
#include <slurm/slurm.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(default)
#include <slurm/spank.h>
SPANK_PLUGIN(bbview, 1)
#pragma GCC visibility pop

#define LIBRARY "libbbview.so"

/* A step that outlasts UnkillableStepTimeout, a minute by default, is cut off, and puts its node
 * out of service. The limit leaves room for a last try and a listing. */
#define USUAL_LIMIT (45 * BBV_SECOND)
#define MOMENT (5 * BBV_SECOND)

/* Each step holds a read lock on the byte that has its job's number. */
#define STEPS_FILE "/run/bbview-steps.lock"

static int steps_fd = -1;
static bool preloads, prepared;
static const char *mode;
static int64_t time_limit = USUAL_LIMIT;
static int64_t deadline;

static int take_option(int value, const char *text, int remote)
{
    (void)value;
    (void)remote;
    const struct bbv_setting *setting = BBV_SETTING_OF(mode);
    struct bbv_settings settings = {.mode = BBV_MODE_SAFE};
    /* Slurm passes the lack of a value on to the nodes as a word. */
    bool given = text && *text && strcmp(text, "(null)") != 0;
    if (given && !bbv_setting_parse(setting, text, &settings)) {
        slurm_error("--bbview takes %s, not \"%s\"", setting->expected, text);
        return -1;
    }
    mode = given ? bbv_intern(bbv_mode_text(settings.mode).text) : NULL;
    preloads = settings.mode != BBV_MODE_OFF;
    return 0;
}

static bool is_step(spank_t spank, uint32_t wanted)
{
    uint32_t step;
    return !spank_get_item(spank, S_JOB_STEPID, &step) && step == wanted;
}

static int lock_job(spank_t spank, short type)
{
    uint32_t job;
    if (spank_get_item(spank, S_JOB_ID, &job))
        return -EINVAL;
    steps_fd = open(STEPS_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    int error = steps_fd < 0
                    ? bbv_errno()
                    : bbv_lock(steps_fd, type, (struct bbv_span){job, job + INT64_C(1)}, true);
    if (error)
        slurm_error("bbview: cannot lock " STEPS_FILE ": %s", strerror(-error));
    return error;
}

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    static struct spank_option option = {
        .name = "bbview",
        .arginfo = "[MODE]",
        .usage = "Stage MPI-IO writes on the node. MODE is safe, burst, detached or off.",
        .has_arg = 2,
        .cb = take_option};
    for (int i = 0; i < count; i++)
        if (!strcasecmp(arguments[i], "always"))
            preloads = true;
        else if (strncasecmp(arguments[i], "timeout=", 8) != 0 ||
                 !bbv_parse_time(arguments[i] + 8, &time_limit))
            slurm_error(
                "bbview: ignoring \"%s\" in plugstack.conf: expected always or timeout=TIME",
                arguments[i]);
    prepared = spank_remote(spank) == 1 && !is_step(spank, SLURM_EXTERN_CONT) &&
               !lock_job(spank, F_RDLCK) && !bbv_step_prepare();
    return spank_option_register(spank, &option) ? -1 : 0;
}

/* The task's variables become this process's, which the task's program is about to replace. */
static bool adopt_variables(spank_t spank)
{
    char **variables;
    if (spank_get_item(spank, S_JOB_ENV, &variables))
        return false;
    environ = variables;
    return true;
}

static void preload(spank_t spank)
{
    char library[PATH_MAX];
    const char *others = bbv_variable("LD_PRELOAD");
    char *list;
    if (others && strstr(others, LIBRARY))
        return;
    if (bbv_installed(BBV_LIB_FROM_BIN "/" LIBRARY, library) ||
        asprintf(&list, "%s%s%s", library, others ? ":" : "", others ? others : "") < 0) {
        slurm_error("bbview: cannot find " LIBRARY " beside the plugin");
        return;
    }
    spank_setenv(spank, "LD_PRELOAD", list, 1);
    free(list);
}

static void guard(spank_t spank)
{
    int task;
    if (!prepared || spank_get_item(spank, S_TASK_ID, &task) || bbv_step_describe(!task))
        return;
    struct bbv_settings settings = bbv_settings_from_environment(false);
    char *promise;
    if (settings.job && *settings.dir == '/' &&
        asprintf(&promise, "%s:%s", settings.job, settings.dir) >= 0) {
        spank_setenv(spank, BBV_GUARD_VARIABLE, promise, 1);
        free(promise);
    }
}

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    (void)count;
    (void)arguments;
    uid_t user;
    if (spank_get_item(spank, S_JOB_UID, &user) || getuid() != user || geteuid() != user)
        return 0;
    char **own = environ;
    spank_unsetenv(spank, BBV_GUARD_VARIABLE);
    if (mode)
        spank_setenv(spank, BBV_SETTING_OF(mode)->variable, mode, 1);
    /* Each change may move the task's variables. */
    if (preloads && adopt_variables(spank))
        preload(spank);
    if (adopt_variables(spank))
        guard(spank);
    environ = own;
    return 0;
}

static void say(const char *line)
{
    slurm_error("%s", line);
}

static void drain(spank_t spank, bool last)
{
    struct bbv_step_user user;
    if (!prepared || !bbv_step_described() || spank_get_item(spank, S_JOB_UID, &user.uid) ||
        spank_get_item(spank, S_JOB_GID, &user.gid) ||
        spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &user.groups, &user.group_count))
        return;
    int64_t now = bbv_now();
    deadline = deadline ? deadline : now + time_limit;
    int64_t moment = bbv_min(MOMENT, time_limit / 2);
    int64_t until = last ? bbv_max(deadline, now + moment) : now + time_limit / 2;
    int result = bbv_step_run(&user, "wait", until, false, say);
    if (!result)
        return;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    if (result == -ETIMEDOUT && !last)
        slurm_error("bbview: %s has not landed all of its staged data yet, and goes on for up to "
                    "%.0f s; `bbview status FILE` says when a file is whole",
                    host, bbv_seconds(deadline - until));
    else if (result == -ETIMEDOUT)
        slurm_error(
            "bbview: %s could not land all of its staged data within the plugin's time limit",
            host);
    else
        slurm_error("bbview: %s could not land all of its staged data%s%s", host,
                    result < 0 ? ": " : "", result < 0 ? strerror(-result) : "");
    bbv_step_run(&user, "status", bbv_now() + moment, true, say);
}

int slurm_spank_task_exit(spank_t spank, int count, char **arguments)
{
    (void)count;
    (void)arguments;
    static uint32_t ended;
    uint32_t tasks;
    /* A batch script's output stays open, and nothing comes after it. */
    if (!spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks) && ++ended == tasks &&
        !is_step(spank, SLURM_BATCH_SCRIPT))
        drain(spank, false);
    return 0;
}

int slurm_spank_exit(spank_t spank, int count, char **arguments)
{
    (void)count;
    (void)arguments;
    drain(spank, true);
    /* Slurm ends all steps at once. The others have time limits, so this wait needs none. */
    if (spank_remote(spank) == 1 && is_step(spank, SLURM_EXTERN_CONT))
        lock_job(spank, F_WRLCK);
    if (steps_fd >= 0)
        close(steps_fd);
    return 0;
}
