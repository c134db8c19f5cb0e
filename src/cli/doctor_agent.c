/* The doctor's checks of the agent: whether it starts, is reached, and outlives a job. */
#include "agent/client.h"
#include "agent/connection.h"
#include "agent/network.h"
#include "base/system.h"
#include "cli/cli.h"
#include "cli/doctor.h"
#include "recovery/attach.h"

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

/* What it takes to ask an agent something. */
struct card {
    union bbv_address address;
    struct bbv_group group;
};

/* The time of a round trip once the connection stands, or an error. */
static int64_t probe(const struct card *card)
{
    int64_t best = BBV_LIMIT;
    for (int turn = 0; turn < 8 && best > 0; turn++) {
        struct bbv_connection connection;
        int64_t began = bbv_now();
        bbv_connection_open(&connection, &card->address);
        bbv_connection_send(&connection, bbv_request_for(&card->group, BBV_ASK_END), NULL);
        int64_t answer = bbv_connection_close(&connection);
        best = answer < 0 ? answer : bbv_min(best, bbv_now() - began);
    }
    return best;
}

/* Each copy of the command leaves its agent's address in the destination, and takes away the
 * next one's when that agent has answered. */
static int64_t meet(const char *dir, long rank, long size, const struct card *own)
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
    int64_t trip = -ETIMEDOUT;
    for (int64_t deadline = bbv_now() + MEETING;
         bbv_now() < deadline && (trip < 0 || !access(paths[0], F_OK));
         bbv_sleep(BBV_SECOND / 20)) {
        struct card next;
        struct stat status;
        if (trip >= 0 || (fd = open(paths[1], O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)) < 0)
            continue;
        if (!fstat(fd, &status) && status.st_uid == geteuid() &&
            read(fd, &next, sizeof next) == sizeof next && (trip = probe(&next)) >= 0)
            unlink(paths[1]);
        close(fd);
    }
    unlink(paths[0]);
    return trip;
}

static void check_interface(struct doctor *doctor, bool needed)
{
    struct bbv_interface interface;
    if (bbv_interface_choose(cli_settings.interface, &interface)) {
        doctor_find(doctor, "address", "none");
        doctor_advise(doctor, needed,
                      "Set BBVIEW_INTERFACE to a network interface that all nodes have.");
        return;
    }
    const union bbv_address *address = &interface.address;
    char text[INET6_ADDRSTRLEN] = "";
    char speed[32] = "speed unknown";
    inet_ntop(address->any.sa_family,
              address->any.sa_family == AF_INET ? (void *)&address->v4.sin_addr
                                                : (void *)&address->v6.sin6_addr,
              text, sizeof text);
    if (interface.megabits)
        snprintf(speed, sizeof speed, "%lld Mbit/s", (long long)interface.megabits);
    doctor_find(doctor, "address", "%s on %s, %s", text, interface.name, speed);
}

static void check_recall(struct doctor *doctor, struct bbv_client *client,
                         const struct bbv_group *group)
{
    long size = launcher_number("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS");
    long rank = launcher_number("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID");
    bool together = size > 1 && doctor->destination;
    check_interface(doctor, cli_settings.interface || together);

    struct card card = {.group = *group};
    int64_t trip = bbv_agent_port(client, together ? cli_settings.interface : "lo", &card.address);
    trip = trip ? trip : together ? meet(doctor->destination, rank, size, &card) : probe(&card);
    int error = (int)bbv_min(trip, 0);
    const char *who = together ? "the next task's agent" : "this node's agent";
    if (error)
        doctor_find(doctor, "recall", "%s does not answer: %s", who, strerror(-error));
    else
        doctor_find(doctor, "recall", "%s answers in %lld us", who,
                    (long long)(trip / BBV_MICROSECOND));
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
    struct bbv_client client;
    bbv_client_start(&client, &doctor->staging);
    struct bbv_group group = {.id = bbv_random(), .nodes = 2, .homes = {BBV_MIB, 2}};
    memcpy(group.secret, (const int64_t[]){bbv_random(), bbv_random()}, sizeof group.secret);
    struct bbv_ledger *ledger = NULL;
    int failure;
    int fd = doctor_scratch_file(doctor->staging.path, 0);
    int error = fd < 0 ? fd
                       : bbv_attach(&ledger, &doctor->staging,
                                    (struct bbv_identity){0, (uint64_t)bbv_random()}, fd, &failure);
    bool attached = !error;
    if (attached) {
        bbv_group_join(ledger, &group);
        error = bbv_agent_attend(&client, ledger, fd, &(struct bbv_told){0});
    }
    doctor_find(doctor, "agent", "%s%s", error ? "cannot start: " : "starts",
                error ? strerror(-error) : "");
    if (error)
        doctor_advise(doctor, true,
                      "Without an agent every file passes through. Check the installation.");
    else
        check_recall(doctor, &client, &group);
    if (attached)
        bbv_detach(ledger, fd);
    bbv_client_close(&client);
    if (fd >= 0)
        close(fd);
}

void doctor_check_survival(struct doctor *doctor)
{
    const struct bbv_settings *settings = &cli_settings;
    bool contained = !access("/.dockerenv", F_OK) || !access("/run/.containerenv", F_OK);
    if (!settings->scheduled || settings->guarded) {
        doctor_find(doctor, "a killed job", "%s",
                    settings->guarded ? "loses nothing: the Slurm plugin drains this directory"
                    : contained       ? "loses nothing while this container lives"
                                : "loses nothing: no scheduler found, so the agents outlive it");
        return;
    }
    doctor_find(doctor, "a killed job", "%s %s",
                settings->fleeting ? "loses" : "leaves for `bbview drain`",
                settings->mode == BBV_MODE_SAFE ? "the writes of its last second"
                                                : "the writes since BBVIEW_MAX_AGE ago");
    doctor_find(doctor, "",
                "that takes SIGKILL under `bbview run`; without it, a crash or a cancellation too");
    if (settings->fleeting)
        doctor_find(doctor, "", "%s may be wiped when the job ends", settings->dir);
    doctor_advise(doctor, false,
                  "Start programs with `bbview run`, or have the site install the Slurm plugin "
                  "(docs/slurm.md).");
}
