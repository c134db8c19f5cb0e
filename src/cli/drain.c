/* `bbview drain` and `bbview wait`, which differ in who does the landing. */
#include "recovery/drain.h"
#include "agent/protocol.h"
#include "base/tally.h"
#include "cli/cli.h"
#include "recovery/strangers.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

struct job {
    struct bbv_staging staging;
    struct bbv_recovery recovery;
    bool discard;
    const char *redirect;
    char **paths;
    int path_count;

    const char *current;
    int64_t done, total, shown_at;
};

static bool show_progress(void *context, int64_t bytes)
{
    struct job *job = context;
    job->done = bbv_min(job->done + bytes, job->total);
    if (bbv_now() - job->shown_at > BBV_SECOND / 10) {
        job->shown_at = bbv_now();
        fprintf(stderr, "\r\033[K%3.0f%% of %s  ", 100 * (double)job->done / (double)job->total,
                bbv_size_text(job->total).text);
        bbv_put_plain(stderr, basename(job->current));
    }
    return true;
}

/* Whether a name from the command line means a ledger's file, which may no longer exist. */
static bool names(const char *path, const struct bbv_ledger *ledger)
{
    struct stat status;
    struct bbv_name name = {""};
    if (!stat(path, &status))
        name = bbv_ledger_name((struct bbv_identity){status.st_dev, status.st_ino});
    char directory[PATH_MAX];
    char resolved[PATH_MAX];
    const char *file = basename(path);
    const char *staged = bbv_ledger_facts(ledger).path;
    snprintf(directory, sizeof directory, "%.*s.", (int)(file - path), path);
    size_t length = realpath(directory, resolved) ? strlen(resolved) : 0;
    return !strcmp(name.text, bbv_ledger_facts(ledger).name) || !strcmp(path, staged) ||
           (length && !strncmp(staged, resolved, length) && staged[length] == '/' &&
            !strcmp(staged + length + 1, file));
}

static bool selected(const struct job *job, const struct bbv_ledger *ledger)
{
    for (int i = 0; i < job->path_count; i++)
        if (names(job->paths[i], ledger))
            return true;
    return !job->path_count;
}

/* What has landed already belongs in the new file too, unless the old one is someone else's. */
static int copy_landed(struct bbv_ledger *ledger, int to)
{
    int from = open(bbv_ledger_facts(ledger).path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t copied = from >= 0 && !bbv_ledger_lock(ledger, BBV_LOCK_WRITER, F_WRLCK, true);
    if (copied) {
        copied = !bbv_examine(ledger, from);
        bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    }
    if (!copied)
        bbv_say(BBV_WARN, "%s is gone or changed, so only the staged bytes are saved",
                bbv_ledger_facts(ledger).path);
    while (copied > 0)
        copied = sendfile(to, from, NULL, 1024 * BBV_MIB);
    int error = copied < 0 ? bbv_errno() : 0;
    if (from >= 0)
        close(from);
    return error;
}

static int redirect(struct job *job, struct bbv_ledger *ledger)
{
    char target[2 * PATH_MAX];
    struct stat status;
    bool into_directory = !stat(job->redirect, &status) && S_ISDIR(status.st_mode);
    snprintf(target, sizeof target, "%s%s%s", job->redirect, into_directory ? "/" : "",
             into_directory ? basename(bbv_ledger_facts(ledger).path) : "");
    struct bbv_landing landing = job->recovery.landing;
    landing.copy = true;
    /* The first node makes the file, and the others add their bytes to it. */
    landing.outlet.fd = open(target, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool made = landing.outlet.fd >= 0;
    if (!made && errno == EEXIST && (bbv_ledger_stamp(ledger).group || job->recovery.force))
        landing.outlet.fd = open(target, O_WRONLY | O_CLOEXEC);
    int error = landing.outlet.fd < 0 ? bbv_errno()
                : made                ? copy_landed(ledger, landing.outlet.fd)
                                      : 0;
    error = error ? error : bbv_drain(ledger, landing, BBV_VOUCHED);
    if (landing.outlet.fd >= 0)
        close(landing.outlet.fd);
    if (error && made)
        unlink(target);
    if (error)
        bbv_say(BBV_WARN, "cannot write %s: %s", target,
                error == -EBADMSG ? bbv_ledger_facts(ledger).problem : strerror(-error));
    return error;
}

static int give_up(struct job *job, struct bbv_ledger *ledger)
{
    int error = bbv_ledger_has_other(ledger, BBV_HOLDER) ? -EBUSY : 0;
    if (!error && job->redirect && !job->recovery.landing.dry_run &&
        (error = redirect(job, ledger)))
        return error;
    if (!error && !job->recovery.landing.dry_run)
        error = bbv_discard(ledger);
    if (error)
        bbv_say(BBV_WARN, "%s: %s", bbv_ledger_facts(ledger).path,
                error == -EBUSY ? "a running job has it open" : strerror(-error));
    return error;
}

static int recover(const struct job *job, struct bbv_ledger *ledger)
{
    bool orphaned = job->total && !bbv_ledger_has_other(ledger, BBV_HOLDER) &&
                    !bbv_ledger_has_other(ledger, BBV_AGENT);
    int error = bbv_recover(ledger, job->recovery);
    if (error)
        bbv_warn_kept(ledger, error);
    else if (orphaned && !job->recovery.landing.dry_run)
        bbv_report_recovered(job->current, job->total);
    return error;
}

static int finish_ledger(void *context, const char *name)
{
    struct job *job = context;
    struct bbv_ledger *ledger;
    int error = cli_open_ledger(&ledger, &job->staging, name);
    if (error)
        return error == -ENOENT ? 0 : error;
    job->current = bbv_ledger_facts(ledger).path;
    job->total = cli_pending_bytes(ledger);
    job->done = job->shown_at = 0;
    if (!selected(job, ledger))
        job->total = 0;
    else if (job->total && (job->discard || job->redirect))
        error = give_up(job, ledger);
    else
        error = recover(job, ledger);

    if (job->shown_at)
        fputs("\r\033[K", stderr);
    if (!error && job->total && !job->recovery.leave_to_agent) {
        static const char *const DONE[][2] = {{"landed", "would land"},
                                              {"discarded", "would discard"},
                                              {"redirected", "would redirect"}};
        printf("%s %s of ", DONE[job->redirect ? 2 : job->discard][job->recovery.landing.dry_run],
               bbv_size_text(job->total).text);
        bbv_put_plain(stdout, bbv_ledger_facts(ledger).path);
        putchar('\n');
    }
    bbv_ledger_close(ledger);
    return error;
}

/* Other nodes may hold data for a named file. */
static int finish_path(const struct job *job, const char *path)
{
    if (job->recovery.leave_to_agent)
        return bbv_strangers_await_at(path, true);
    int fd = job->discard && !job->recovery.landing.dry_run ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (fd < 0)
        return 0;
    int error = (int)bbv_min(bbv_strangers_fence(fd, 0), 0);
    if (error)
        bbv_say(BBV_WARN, "cannot take the markers off %s: %s", path, strerror(-error));
    close(fd);
    return error;
}

static int finish_all(struct job *job, int argc, char **argv)
{
    job->paths = argv + optind;
    job->path_count = argc - optind;
    job->recovery.landing.durably = true;
    job->recovery.landing.proceed = isatty(STDERR_FILENO) ? show_progress : NULL;
    job->recovery.landing.context = job;
    int error = cli_open_staging(&job->staging);
    if (!error) {
        error = bbv_staging_each(&job->staging, BBV_LEDGER_SUFFIX, finish_ledger, job);
        if (!job->recovery.landing.dry_run)
            bbv_agent_clear_sockets(&job->staging);
        bbv_staging_close(&job->staging);
    } else if (error == -ENOENT) {
        error = 0;
    }
    for (int i = 0; !error && i < job->path_count; i++)
        error = finish_path(job, job->paths[i]);
    return error ? CLI_FAILED : CLI_OK;
}

static int run_drain(int argc, char **argv)
{
    static const struct option OPTIONS[] = {
        {"dry-run", no_argument, NULL, 'n'},      {"force", no_argument, NULL, 'f'},
        {"skip-damaged", no_argument, NULL, 's'}, {"discard", no_argument, NULL, 'x'},
        {"to", required_argument, NULL, 't'},     CLI_COMMON_OPTIONS};
    struct job job = {0};
    for (int option; (option = cli_option(argc, argv, OPTIONS)) != -1;) {
        job.recovery.landing.dry_run |= option == 'n';
        job.recovery.force |= option == 'f';
        job.recovery.landing.skip_damaged |= option == 's';
        job.discard |= option == 'x';
        job.redirect = option == 't' ? optarg : job.redirect;
    }
    struct stat status;
    if (job.discard && job.redirect)
        cli_usage_error("--discard and --to exclude each other");
    if (job.discard && optind == argc && !job.recovery.force && !job.recovery.landing.dry_run)
        cli_usage_error("--discard needs the files to discard, or --force for all of them");
    if (job.redirect && argc - optind != 1 &&
        (stat(job.redirect, &status) || !S_ISDIR(status.st_mode)))
        cli_usage_error("--to needs a directory, or exactly one file to redirect");
    return finish_all(&job, argc, argv);
}

/* Landing may be cut off at any point, so leaving at once loses nothing. */
static void time_out(int signal)
{
    (void)signal;
    static const char MESSAGE[] = "bbview: timed out with data still staged\n";
    (void)!write(STDERR_FILENO, MESSAGE, sizeof MESSAGE - 1);
    _exit(CLI_TIMED_OUT);
}

static int run_wait(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"timeout", required_argument, NULL, 't'},
                                            CLI_COMMON_OPTIONS};
    while (cli_option(argc, argv, OPTIONS) != -1) {
        int64_t limit;
        if (!bbv_parse_time(optarg, &limit))
            cli_usage_error("--timeout takes seconds, or a time such as 10min, not \"%s\"", optarg);
        /* Even with no time to wait, there must be enough to find that nothing is staged. */
        limit = bbv_max(limit, 50 * BBV_MILLISECOND);
        signal(SIGALRM, time_out);
        struct itimerval timer = {.it_value = {limit / BBV_SECOND, limit % BBV_SECOND / 1000}};
        setitimer(ITIMER_REAL, &timer, NULL);
    }
    return finish_all(&(struct job){.recovery.leave_to_agent = true}, argc, argv);
}

static void help_drain(void)
{
    puts(
        "  --dry-run       check the logs and say what would be done\n"
        "  --force         land even on a file that has changed since, or create it if it is gone\n"
        "  --skip-damaged  land the sound records of a damaged log and drop the others\n"
        "  --to PATH       complete a copy of the file at PATH, a file or a directory, instead\n"
        "  --discard       throw the staged data away, and take all markers off the named files\n"
        "  --dir DIR       the staging directory, in place of BBVIEW_DIR");
}

static void help_wait(void)
{
    puts("  --timeout TIME  give up, with exit status 3, after this long\n"
         "  --dir DIR       the staging directory, in place of BBVIEW_DIR\n\n"
         "Where no agent lives, this command lands the data itself. For the files that are named,\n"
         "it waits for the other nodes as well.");
}

const struct cli_command cli_drain = {"drain", "[OPTION...] [FILE...]",
                                      "land what is staged on this node", help_drain, run_drain};
const struct cli_command cli_wait = {"wait", "[OPTION...] [FILE...]",
                                     "wait until this node's staged data has landed", help_wait,
                                     run_wait};
