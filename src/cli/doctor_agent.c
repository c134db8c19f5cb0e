/* The doctor's checks of the agent: whether it starts, is reached, and outlives a job. */
#include "agent/client.h"
#include "agent/peers.h"
#include "agent/recall.h"
#include "base/system.h"
#include "cli/cli.h"
#include "cli/doctor.h"
#include "recovery/recover.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MEETING (15 * BBV_SECOND)

static long launcher_number(const char *open_mpi, const char *hydra, const char *slurm)
{
    const char *text = getenv(open_mpi);
    text = text ? text : getenv(hydra);
    text = text ? text : getenv(slurm);
    return text ? strtol(text, NULL, 10) : 0;
}

/* Each copy of the command leaves its agent's address in the destination, and takes away the
 * next one's when that agent has answered. */
static int meet(const char *dir, long rank, long size, const struct bbv_address *own)
{
    char paths[2][PATH_MAX + 64];
    for (long i = 0; i < 2; i++)
        snprintf(paths[i], sizeof paths[i], "%s/.bbview-doctor-%u-%ld", dir, geteuid(),
                 (rank + i) % size);
    unlink(paths[0]);
    int fd = open(paths[0], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int error = fd < 0 ? bbv_errno() : bbv_write_fully(fd, own, sizeof *own, 0);
    if (fd >= 0)
        close(fd);
    if (error)
        return error;
    error = -ETIMEDOUT;
    for (int64_t deadline = bbv_now() + MEETING;
         bbv_now() < deadline && (error || !access(paths[0], F_OK)); bbv_sleep(BBV_SECOND / 20)) {
        struct bbv_address next;
        struct stat status;
        if (!error || (fd = open(paths[1], O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)) < 0)
            continue;
        if (!fstat(fd, &status) && status.st_uid == geteuid() &&
            read(fd, &next, sizeof next) == sizeof next && !(error = bbv_recall_probe(&next)))
            unlink(paths[1]);
        close(fd);
    }
    unlink(paths[0]);
    return error;
}

static void check_recall(struct doctor *doctor, struct bbv_agent_link *link,
                         struct bbv_ledger *ledger)
{
    long size = launcher_number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS");
    long rank = launcher_number("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID");
    bool together = size > 1 && doctor->destination;
    struct bbv_address address = {0};
    char text[INET6_ADDRSTRLEN] = "none";
    int error = bbv_recall_address(cli_settings.interface, &address);
    if (!error)
        inet_ntop(address.socket.any.sa_family,
                  address.socket.any.sa_family == AF_INET ? (void *)&address.socket.v4.sin_addr
                                                          : (void *)&address.socket.v6.sin6_addr,
                  text, sizeof text);
    doctor_find(doctor, "address", "%s", text);
    if (error)
        doctor_advise(doctor, cli_settings.interface || together,
                      "Set BBVIEW_INTERFACE to a network interface that all nodes have.");

    error = bbv_agent_listen(link, ledger, together ? cli_settings.interface : "lo", &address);
    error = error      ? error
            : together ? meet(doctor->destination, rank, size, &address)
                       : bbv_recall_probe(&address);
    doctor_find(
        doctor, "recall", "%s %s%s%s", together ? "the next task's agent" : "this node's agent",
        error ? "does not answer" : "answers", error ? ": " : "", error ? strerror(-error) : "");
    if (error)
        doctor_advise(
            doctor, true,
            "Files that span nodes will pass through. Set BBVIEW_INTERFACE to a network on which "
            "the nodes accept each other's TCP connections.");
    else if (!together)
        doctor_advise(
            doctor, false,
            "To test between nodes, start `bbview doctor DESTINATION` with mpirun or srun, once "
            "on each.");
}

void doctor_check_agent(struct doctor *doctor)
{
    char program[PATH_MAX] = "";
    struct bbv_agent_link link;
    bbv_agent_link_start(&link, &doctor->staging,
                         realpath("/proc/self/exe", program) ? program : "");
    struct bbv_ledger ledger;
    int failure;
    int64_t told = 0;
    int fd = doctor_scratch_file(doctor->staging.path, 0);
    int error = fd < 0 ? fd
                       : bbv_attach(&ledger, &doctor->staging,
                                    (struct bbv_identity){0, (uint64_t)bbv_random()}, fd, &failure);
    bool attached = !error;
    if (attached) {
        bbv_peers_join(&ledger, 1, false);
        error = bbv_agent_attend(&link, &ledger, fd, &told);
    }
    doctor_find(doctor, "agent", "%s%s", error ? "cannot start: " : "starts",
                error ? strerror(-error) : "");
    if (error)
        doctor_advise(doctor, true,
                      "Without an agent every file passes through. Check the installation.");
    else
        check_recall(doctor, &link, &ledger);
    if (attached)
        bbv_detach(&ledger, fd);
    bbv_agent_link_close(&link);
    if (fd >= 0)
        close(fd);
}

void doctor_check_survival(struct doctor *doctor)
{
    char groups[4096] = "";
    FILE *in = fopen("/proc/self/cgroup", "re");
    if (in) {
        (void)!fread(groups, 1, sizeof groups - 1, in);
        fclose(in);
    }
    bool scheduled = strstr(groups, "slurm") || strstr(groups, "pbs") || strstr(groups, "lsf") ||
                     getenv("SLURM_JOB_ID") || getenv("PBS_JOBID") || getenv("LSB_JOBID");
    bool contained = !access("/.dockerenv", F_OK) || !access("/run/.containerenv", F_OK);
    doctor_find(doctor, "after a job", "%s",
                scheduled   ? "the scheduler will probably kill the agents with the job"
                : contained ? "the agents die with this container"
                            : "no scheduler found, so the agents should outlive the job");
    if (scheduled || contained)
        doctor_advise(
            doctor, false,
            "Drain in the epilog (share/bbview/slurm-epilog.sh), keep BBVIEW_DIR out of what is "
            "wiped first, and do not use detached mode inside a job step.");
}
