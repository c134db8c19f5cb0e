#include "cli/task.h"

#include "agent/visit.h"
#include "base/scheduler.h"
#include "cli/cli.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* How long a launcher may take to go through a step's processes. */
#define ROUND_MILLISECONDS 100

/* Launchers and terminals signal the task alone, its process group, or every process. The decoy is
 * a second child, which tells of each signal that it gets, and so that the program has got it. */
struct decoy {
    pid_t pid;
    int news;
    int unmatched[NSIG];
};

static struct decoy start_decoy(const sigset_t *signals)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return (struct decoy){.news = -1};
    pid_t task = getpid();
    pid_t pid = fork();
    if (!pid) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        prctl(PR_SET_NAME, "decoy");
        for (int signal; getppid() == task && !sigwait(signals, &signal) &&
                         write(ends[1], &(uint8_t){(uint8_t)signal}, 1) > 0;)
            continue;
        _exit(0);
    }
    close(ends[1]);
    return (struct decoy){.pid = pid, .news = ends[0]};
}

static void end_decoy(const struct decoy *decoy)
{
    if (decoy->pid > 0 && !kill(decoy->pid, SIGKILL))
        waitpid(decoy->pid, NULL, 0);
}

static bool decoy_got(struct decoy *decoy, int signal)
{
    for (uint8_t got; !decoy->unmatched[signal]; decoy->unmatched[got]++)
        if (poll(&(struct pollfd){decoy->news, POLLIN, 0}, 1, ROUND_MILLISECONDS) < 1 ||
            read(decoy->news, &got, 1) < 1)
            return false;
    return decoy->unmatched[signal]--;
}

/* Returns the child's status. */
static int attend(pid_t child, struct decoy *decoy, const sigset_t *signals, bool *terminated)
{
    for (int status = 0;;) {
        int signal = sigwaitinfo(signals, NULL);
        *terminated |= signal == SIGTERM;
        if (signal > 0 && signal != SIGCHLD && !decoy_got(decoy, signal))
            kill(child, signal);
        for (pid_t ended; signal == SIGCHLD && (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
            if (ended == child)
                return status;
            decoy->pid = ended == decoy->pid ? 0 : decoy->pid;
        }
    }
}

static int land(const char *dir, bool died)
{
    struct bbv_staging staging;
    int64_t began = bbv_now();
    int error = bbv_staging_open(&staging, dir, false) ? 0 : bbv_visit_all(&staging, died);
    bbv_staging_close(&staging);
    /* A failed task may end the whole job, and other nodes have files that this one knows nothing
     * of. */
    if (died)
        bbv_sleep(bbv_max(began + BBV_SECOND - bbv_now(), 0));
    return error;
}

static _Noreturn void end_as(int status, int error)
{
    if (WIFSIGNALED(status)) {
        sigset_t only;
        sigemptyset(&only);
        sigaddset(&only, WTERMSIG(status));
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &only, NULL);
    }
    _exit(WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status)
          : status || error                        ? CLI_FAILED
                                                   : CLI_OK);
}

/* This end is never read, so what is sent to it stays open. */
static void offer_socket(void)
{
    int ends[2];
    struct bbv_identity identity;
    char text[48];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) || fcntl(ends[1], F_SETFD, 0) ||
        bbv_identify(ends[1], &identity))
        return;
    snprintf(text, sizeof text, "%d %" PRIu64, ends[1], identity.inode);
    setenv(BBV_TASK_VARIABLE, text, 1);
}

void cli_stay_as_task(const struct bbv_settings *settings)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    void (*on_child)(int) = signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    struct decoy decoy = start_decoy(&all);
    offer_socket();
    pid_t child = fork();
    if (child <= 0) {
        if (!child)
            prctl(PR_SET_PDEATHSIG, SIGKILL);
        else
            end_decoy(&decoy);
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return;
    }
    bool terminated = false;
    int status = attend(child, &decoy, &all, &terminated);
    end_decoy(&decoy);
    int error = land(settings->dir, status);
    /* A cancelled job's directory may be gone already. Its agent, which this process has adopted if
     * its program started it, lands from descriptors and then exits. */
    while (terminated && wait(NULL) > 0)
        continue;
    end_as(status, error);
}
