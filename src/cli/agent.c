/* `bbview agent DIR SOCKET`: how the library starts an agent. It is not for people. */
#include "agent/protocol.h"
#include "agent/server.h"
#include "cli/cli.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A launcher waits for its pipes to close, and a network card's descriptors are not ours. */
static bool shed_descriptors(void)
{
    DIR *open_fds = opendir("/proc/self/fd");
    if (!open_fds)
        return false;
    for (const struct dirent *entry; (entry = readdir(open_fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > BBV_AGENT_SOCKET_FD && fd != dirfd(open_fds))
            close(fd);
    }
    closedir(open_fds);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; null >= 0 && fd < BBV_AGENT_SOCKET_FD; fd++)
        dup2(null, fd);
    if (null > BBV_AGENT_SOCKET_FD)
        close(null);
    return null >= 0;
}

static void shed_limits(void)
{
    cpu_set_t all;
    memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files))
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    /* Ranks poll on every core. With a short time slice, a thread that wakes runs at once. */
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } slice = {.size = sizeof slice,
               .nice = getpriority(PRIO_PROCESS, 0),
               .runtime = 100 * BBV_MICROSECOND};
    syscall(SYS_sched_setattr, 0, &slice, 0);
}

static int run(int argc, char **argv)
{
    if (argc != 3 || fcntl(BBV_AGENT_SOCKET_FD, F_GETFD) < 0)
        cli_usage_error("the library starts agents itself");
    pid_t child = shed_descriptors() && !chdir("/") ? fork() : -1;
    if (child)
        _exit(child < 0);
    shed_limits();
    struct bbv_staging staging;
    int error = bbv_staging_open(&staging, argv[1], false);
    if (error)
        return CLI_FAILED;
    error = bbv_agent_serve(&staging, argv[2], BBV_AGENT_SOCKET_FD);
    bbv_staging_close(&staging);
    return error ? CLI_FAILED : CLI_OK;
}

const struct cli_command cli_agent = {.name = "agent", .run = run};
