/* Tries out what the library depends on, and ends with advice. */
#include "agent/client.h"
#include "agent/peers.h"
#include "agent/recall.h"
#include "base/system.h"
#include "cli/builds.h"
#include "cli/cli.h"
#include "recovery/recover.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGE_WRITE (4 * BBV_MIB)
#define SMALL_WRITE BBV_KIB
#define TRIAL BBV_SECOND
#define MEETING (15 * BBV_SECOND)

struct doctor {
    struct bbv_staging staging;
    const char *destination;
    FILE *findings, *advice;
    bool failed;
};

struct speed {
    double bytes_per_second, seconds_per_request;
};

__attribute__((format(printf, 3, 4))) static void find(struct doctor *doctor, const char *topic,
                                                       const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(doctor->findings, "%-13s", topic);
    bbv_put_plain(doctor->findings, text);
    fputc('\n', doctor->findings);
}

static void advise(struct doctor *doctor, bool failed, const char *text)
{
    doctor->failed |= failed;
    fprintf(doctor->advice, "  - %s\n", text);
}

static void check_mpi(struct doctor *doctor)
{
    static struct cli_builds builds;
    char version[1024];
    cli_find_builds(&builds);
    cli_capture((char *[]){"mpiexec", "--version", NULL}, version, sizeof version);
    const char *kind = strstr(version, "HYDRA")  ? "MPICH"
                       : strstr(version, "Open") ? "Open MPI"
                                                 : NULL;
    find(doctor, "MPI", "mpiexec on PATH is %s",
         kind       ? kind
         : *version ? "of an unknown kind"
                    : "missing");
    bool matched = false;
    for (size_t i = 0; i < builds.count; i++) {
        const struct cli_build *build = &builds.each[i];
        find(doctor, "library", "for %s (%s): %s", cli_build_kind(build), build->mpi, build->path);
        matched |= !kind || !strcmp(kind, cli_build_kind(build));
    }
    if (!matched)
        advise(doctor, !builds.count,
               "No build matches the mpiexec on PATH. Build libbbview with your program's MPI: "
               "-DMPI_C_COMPILER=its mpicc.");
}

/* A nameless file, so that nothing is left behind whatever happens. */
static int scratch_file(const char *dir, int flags)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "%s/.bbview-doctor-%" PRIx64, dir, (uint64_t)bbv_random());
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC | flags, 0600);
    int error = fd < 0 ? bbv_errno() : 0;
    unlink(path);
    return error ? error : fd;
}

/* The seconds that each of up to `most` writes takes, or an error. */
static double time_writes(int fd, const char *data, int64_t bytes, int64_t most)
{
    int64_t began = bbv_now();
    int64_t count = 0;
    int error = 0;
    for (; !error && count < most && bbv_now() - began < TRIAL; count++)
        error = bbv_write_fully(fd, data, bytes, count * bytes);
    error = error ? error : bbv_flush_client(fd, false);
    return error ? error : bbv_seconds(bbv_now() - began + 1) / (double)count;
}

static bool measure(struct doctor *doctor, const char *topic, const char *dir, int flags,
                    struct speed *speed)
{
    char *data = bbv_allocate(LARGE_WRITE);
    int fd = data ? scratch_file(dir, flags) : -ENOMEM;
    double large = fd;
    if (fd >= 0 && data) {
        memset(data, 0x5a, LARGE_WRITE);
        speed->seconds_per_request = flags ? 0 : time_writes(fd, data, SMALL_WRITE, 500);
        large = time_writes(fd, data, LARGE_WRITE, 16);
        close(fd);
    }
    free(data);
    speed->bytes_per_second = LARGE_WRITE / large;
    if (large < 0)
        find(doctor, topic, "cannot write: %s", strerror((int)-large));
    else if (flags)
        find(doctor, topic, "works, at %.0f MB/s", speed->bytes_per_second / 1e6);
    else
        find(doctor, topic, "%.0f MB/s in large writes, %.0f microseconds for a small one",
             speed->bytes_per_second / 1e6, speed->seconds_per_request * 1e6);
    return large > 0;
}

static void check_speeds(struct doctor *doctor)
{
    struct speed staging = {0};
    struct speed destination = {0};
    if (!measure(doctor, "speed", doctor->staging.path, 0, &staging)) {
        advise(doctor, true, "Make room in BBVIEW_DIR, or choose another directory.");
        return;
    }
    measure(doctor, "O_DIRECT", doctor->staging.path, O_DIRECT, &destination);
    if (!doctor->destination) {
        advise(doctor, false,
               "Name the directory that your program writes to, to compare the two.");
    } else if (!measure(doctor, "destination", doctor->destination, 0, &destination)) {
        advise(doctor, true, "Name a directory that you can write to.");
    } else {
        bool small = destination.seconds_per_request > 5 * staging.seconds_per_request;
        bool large = staging.bytes_per_second > 2 * destination.bytes_per_second;
        if (small)
            advise(doctor, false, "Small and strided writes will gain in the default mode.");
        if (large)
            advise(doctor, false,
                   "Large writes will gain if the program computes between them, or with "
                   "BBVIEW_MODE=burst.");
        if (!small && !large)
            advise(doctor, false, "This destination is as fast as staging, so expect little gain.");
    }
}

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
    find(doctor, "address", "%s", text);
    if (error)
        advise(doctor, cli_settings.interface || together,
               "Set BBVIEW_INTERFACE to a network interface that all nodes have.");

    error = bbv_agent_listen(link, ledger, together ? cli_settings.interface : "lo", &address);
    error = error      ? error
            : together ? meet(doctor->destination, rank, size, &address)
                       : bbv_recall_probe(&address);
    find(doctor, "recall", "%s %s%s%s", together ? "the next task's agent" : "this node's agent",
         error ? "does not answer" : "answers", error ? ": " : "", error ? strerror(-error) : "");
    if (error)
        advise(
            doctor, true,
            "Files that span nodes will pass through. Set BBVIEW_INTERFACE to a network on which "
            "the nodes accept each other's TCP connections.");
    else if (!together)
        advise(doctor, false,
               "To test between nodes, start `bbview doctor DESTINATION` with mpirun or srun, once "
               "on each.");
}

static void check_agent(struct doctor *doctor)
{
    char program[PATH_MAX] = "";
    struct bbv_agent_link link;
    bbv_agent_link_start(&link, &doctor->staging,
                         realpath("/proc/self/exe", program) ? program : "");
    struct bbv_ledger ledger;
    int failure;
    int64_t told = 0;
    int fd = scratch_file(doctor->staging.path, 0);
    int error = fd < 0 ? fd
                       : bbv_attach(&ledger, &doctor->staging,
                                    (struct bbv_identity){0, (uint64_t)bbv_random()}, fd, &failure);
    bool attached = !error;
    if (attached) {
        bbv_peers_join(&ledger, 1, false);
        error = bbv_agent_attend(&link, &ledger, fd, &told);
    }
    find(doctor, "agent", "%s%s", error ? "cannot start: " : "starts",
         error ? strerror(-error) : "");
    if (error)
        advise(doctor, true, "Without an agent every file passes through. Check the installation.");
    else
        check_recall(doctor, &link, &ledger);
    if (attached)
        bbv_detach(&ledger, fd);
    bbv_agent_link_close(&link);
    if (fd >= 0)
        close(fd);
}

static void check_survival(struct doctor *doctor)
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
    find(doctor, "after a job", "%s",
         scheduled   ? "the scheduler will probably kill the agents with the job"
         : contained ? "the agents die with this container"
                     : "no scheduler found, so the agents should outlive the job");
    if (scheduled || contained)
        advise(doctor, false,
               "Drain in the epilog (share/bbview/slurm-epilog.sh), keep BBVIEW_DIR out of what is "
               "wiped first, and do not use detached mode inside a job step.");
}

static void check_staging(struct doctor *doctor)
{
    const struct bbv_staging *staging = &doctor->staging;
    int error = bbv_staging_open(&doctor->staging, cli_settings.dir, true);
    if (error) {
        find(doctor, "staging", "%s is unusable: %s", staging->path, bbv_staging_problem(error));
        advise(doctor, true,
               "Set BBVIEW_DIR to a node-local directory; until then nothing is staged.");
        return;
    }
    find(
        doctor, "staging", "%s: %s, capacity %s, %s in use", staging->path,
        staging->in_memory ? "local, RAM-backed" : "local disk",
        bbv_size_text(cli_settings.capacity < 0 ? staging->default_capacity : cli_settings.capacity)
            .text,
        bbv_size_text(bbv_max(staging->usage->bytes, 0)).text);
    if (staging->in_memory)
        advise(doctor, false,
               "Staged data takes memory from the program and does not survive a reboot; a local "
               "disk in BBVIEW_DIR is safer.");
    check_speeds(doctor);
    check_agent(doctor);
    bbv_staging_close(&doctor->staging);
}

static int run(int argc, char **argv)
{
    static const struct option OPTIONS[] = {CLI_COMMON_OPTIONS};
    cli_option(argc, argv, OPTIONS);
    if (argc - optind > 1)
        cli_usage_error("unexpected argument %s", argv[optind + 1]);
    /* Everything is printed at the end, so that the copies under a launcher do not mix. */
    char *findings = NULL;
    char *advice = NULL;
    size_t lengths[2];
    struct doctor doctor = {.destination = argv[optind],
                            .findings = open_memstream(&findings, &lengths[0]),
                            .advice = open_memstream(&advice, &lengths[1])};
    if (!doctor.findings || !doctor.advice)
        return CLI_FAILED;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    find(&doctor, "node", "%s", host);
    check_mpi(&doctor);
    check_staging(&doctor);
    check_survival(&doctor);
    advise(&doctor, false, "To see what your program gains, run it with `bbview run --log info`.");
    fclose(doctor.findings);
    fclose(doctor.advice);
    printf("%s\nAdvice:\n%s", findings, advice);
    free(findings);
    free(advice);
    return doctor.failed ? CLI_FAILED : CLI_OK;
}

static void help(void)
{
    puts("  --dir DIR    the staging directory, in place of BBVIEW_DIR\n\n"
         "DESTINATION is a directory that the program writes to. Under mpirun or srun, the copies\n"
         "meet there and test whether their agents reach each other.");
}

const struct cli_command cli_doctor = {"doctor", "[OPTION...] [DESTINATION]",
                                       "check whether libbbview will work and help here", help,
                                       run};
