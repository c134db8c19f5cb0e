#include "slurm/step.h"

#include "base/installation.h"
#include "base/settings.h"

#include <dirent.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_VARIABLES 64
#define MOST_OUTPUT (16 * BBV_KIB)
#define NOT_RUNNABLE 126

enum {
    STEPD,
    TASKS
};
enum {
    MOUNTS,
    DIRECTORY,
    PLACES
};

static int sockets[2] = {-1, -1};
static int places[PLACES] = {-1, -1};
static char variables[32 * BBV_KIB]; /* each ends with a NUL, and an empty one ends them all */

struct envelope {
    struct msghdr message;
    struct iovec body;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof places)];
};

static struct msghdr *address(struct envelope *envelope, size_t length)
{
    *envelope = (struct envelope){.body = {variables, length}};
    envelope->message = (struct msghdr){.msg_iov = &envelope->body,
                                        .msg_iovlen = 1,
                                        .msg_control = envelope->control,
                                        .msg_controllen = sizeof envelope->control};
    return &envelope->message;
}

int bbv_step_prepare(void)
{
    return socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, sockets) ? bbv_errno()
                                                                                      : 0;
}

int bbv_step_describe(bool first_task)
{
    size_t length = 0;
    size_t count = 0;
    for (char **entry = environ; *entry; entry++) {
        if (!bbv_settings_depend_on(*entry))
            continue;
        if (++count > MOST_VARIABLES || length + strlen(*entry) + 3 > sizeof variables)
            return -E2BIG;
        length = (size_t)(stpcpy(variables + length, *entry) + 1 - variables);
    }
    places[MOUNTS] = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
    places[DIRECTORY] = open(".", O_PATH | O_CLOEXEC);
    if (places[MOUNTS] < 0 || places[DIRECTORY] < 0)
        return bbv_errno();
    struct envelope envelope;
    struct msghdr *message = address(&envelope, length);
    struct cmsghdr *header = CMSG_FIRSTHDR(message);
    header->cmsg_len = CMSG_LEN(sizeof places);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), places, sizeof places);
    return first_task && sendmsg(sockets[TASKS], message, 0) < 0 ? bbv_errno() : 0;
}

bool bbv_step_described(void)
{
    struct envelope envelope;
    struct msghdr *message = address(&envelope, sizeof variables - 2);
    if (places[MOUNTS] < 0 && recvmsg(sockets[STEPD], message, MSG_CMSG_CLOEXEC) >= 0) {
        const struct cmsghdr *header = CMSG_FIRSTHDR(message);
        if (header && header->cmsg_len == CMSG_LEN(sizeof places))
            memcpy(places, CMSG_DATA(header), sizeof places);
    }
    return places[MOUNTS] >= 0;
}

/* Once the command runs, its user can reach whatever it has open. */
static bool keep_only(int output)
{
    int null = open("/dev/null", O_RDONLY);
    DIR *open_fds = opendir("/proc/self/fd");
    if (!open_fds || dup2(null, STDIN_FILENO) < 0 || dup2(output, STDOUT_FILENO) < 0 ||
        dup2(output, STDERR_FILENO) < 0)
        return false;
    for (const struct dirent *entry; (entry = readdir(open_fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO)
            fcntl(fd, F_SETFD, FD_CLOEXEC);
    }
    return !closedir(open_fds);
}

static bool enter_mounts(void)
{
    struct stat ours;
    struct stat theirs;
    return !stat("/proc/self/ns/mnt", &ours) && !fstat(places[MOUNTS], &theirs) &&
           (ours.st_ino == theirs.st_ino || !setns(places[MOUNTS], CLONE_NEWNS));
}

static _Noreturn void become(const struct bbv_step_user *user, const char *program,
                             const char *command, int output)
{
    char *environment[MOST_VARIABLES + 1] = {0};
    char *entry = variables;
    for (size_t i = 0; *entry && i < MOST_VARIABLES; i++, entry += strlen(entry) + 1)
        environment[i] = entry;
    sigset_t none;
    sigemptyset(&none);
    if (keep_only(output) && setsid() >= 0 && !sigprocmask(SIG_SETMASK, &none, NULL) &&
        enter_mounts() && !setgroups((size_t)user->group_count, user->groups) &&
        !setresgid(user->gid, user->gid, user->gid) &&
        !setresuid(user->uid, user->uid, user->uid)) {
        /* Only relative paths need the directory, and the job may have made it unusable. */
        (void)!fchdir(places[DIRECTORY]);
        execve(program, (char *[]){"bbview", (char *)command, NULL}, environment);
    }
    dprintf(output, "bbview: cannot run %s as the job's user: %s\n", program, strerror(errno));
    _exit(NOT_RUNNABLE);
}

/* The child is its user's to stop, and may hang in a file system, so nothing here blocks on it. */
static int await(pid_t child, int input, char output[MOST_OUTPUT], int64_t deadline)
{
    size_t length = 0;
    for (struct pollfd ready = {input, POLLIN, 0};;) {
        int status;
        pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended < 0)
            return bbv_errno();
        char excess[MOST_OUTPUT];
        size_t room = MOST_OUTPUT - 1 - length;
        ssize_t got =
            room ? read(input, output + length, room) : read(input, excess, sizeof excess);
        length += room && got > 0 ? (size_t)got : 0;
        if (ended)
            return WIFEXITED(status) ? WEXITSTATUS(status) : -EINTR;
        if (bbv_now() >= deadline) {
            kill(child, SIGKILL);
            return -ETIMEDOUT;
        }
        poll(&ready, got != 0, got ? 100 : 1);
    }
}

int bbv_step_run(const struct bbv_step_user *user, const char *command, int64_t deadline,
                 bool always, void (*say)(const char *line))
{
    char program[PATH_MAX];
    int ends[2];
    int error = bbv_installed("bbview", program);
    if (error || pipe2(ends, O_CLOEXEC))
        return error ? error : bbv_errno();
    pid_t child = fcntl(ends[0], F_SETFL, O_NONBLOCK) ? -1 : fork();
    if (!child)
        become(user, program, command, ends[1]);
    int result = child < 0 ? bbv_errno() : 0;
    close(ends[1]);
    char output[MOST_OUTPUT] = "";
    if (!result)
        result = await(child, ends[0], output, deadline);
    close(ends[0]);
    for (char *rest = output, *line; (result || always) && (line = strsep(&rest, "\n"));)
        if (*line)
            say(line);
    return result;
}
