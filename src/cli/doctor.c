/* Tries out what the library depends on, and ends with advice. */
#include "cli/doctor.h"

#include "base/filesystem.h"
#include "base/memory.h"
#include "base/system.h"
#include "cli/cli.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LARGE_WRITE (4 * BBV_MIB)
#define SMALL_WRITE BBV_KIB
#define TRIAL BBV_SECOND

struct speed {
    double bytes_per_second, seconds_per_request;
};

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
    int fd = data ? doctor_scratch_file(dir, flags) : -ENOMEM;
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
        doctor_find(doctor, topic, "cannot write: %s", strerror((int)-large));
    else if (flags)
        doctor_find(doctor, topic, "works, at %.0f MB/s", speed->bytes_per_second / 1e6);
    else
        doctor_find(doctor, topic, "%.0f MB/s in large writes, %.0f microseconds for a small one",
                    speed->bytes_per_second / 1e6, speed->seconds_per_request * 1e6);
    return large > 0;
}

static void check_speeds(struct doctor *doctor)
{
    struct speed staging = {0};
    struct speed destination = {0};
    if (!measure(doctor, "speed", doctor->staging.path, 0, &staging)) {
        doctor_advise(doctor, true, "Make room in BBVIEW_DIR, or choose another directory.");
        return;
    }
    measure(doctor, "O_DIRECT", doctor->staging.path, O_DIRECT, &destination);
    if (!doctor->destination) {
        doctor_advise(doctor, false,
                      "Name the directory that your program writes to, to compare the two.");
    } else if (!measure(doctor, "destination", doctor->destination, 0, &destination)) {
        doctor_advise(doctor, true, "Name a directory that you can write to.");
    } else {
        bool small = destination.seconds_per_request > 5 * staging.seconds_per_request;
        bool large = staging.bytes_per_second > 2 * destination.bytes_per_second;
        if (small)
            doctor_advise(doctor, false, "Small and strided writes will gain in the default mode.");
        if (large)
            doctor_advise(doctor, false,
                          "Large writes will gain if the program computes between them, or with "
                          "BBVIEW_MODE=burst.");
        if (!small && !large)
            doctor_advise(doctor, false,
                          "This destination is as fast as staging, so expect little gain.");
    }
}

static void check_staging(struct doctor *doctor)
{
    const struct bbv_staging *staging = &doctor->staging;
    int error = bbv_staging_open(&doctor->staging, cli_settings.dir, true);
    if (error) {
        doctor_find(doctor, "staging", "%s is unusable: %s", staging->path,
                    bbv_staging_problem(error));
        doctor_advise(doctor, true,
                      "Set BBVIEW_DIR to a node-local directory; until then nothing is staged.");
        return;
    }
    doctor_find(
        doctor, "staging", "%s: %s, capacity %s, %s in use", staging->path,
        staging->in_memory ? "local, RAM-backed" : "local disk",
        bbv_size_text(cli_settings.capacity < 0 ? staging->default_capacity : cli_settings.capacity)
            .text,
        bbv_size_text(bbv_max(staging->usage->bytes, 0)).text);
    if (staging->in_memory)
        doctor_advise(
            doctor, false,
            "Staged data takes memory from the program and does not survive a reboot; a local "
            "disk in BBVIEW_DIR is safer.");
    check_speeds(doctor);
    doctor_check_agent(doctor);
    bbv_staging_close(&doctor->staging);
}

static int run(int argc, char **argv)
{
    static const struct option OPTIONS[] = {{"program", required_argument, NULL, 'p'},
                                            CLI_COMMON_OPTIONS};
    const char *program = NULL;
    while (cli_option(argc, argv, OPTIONS) != -1)
        program = optarg;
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
    doctor_find(&doctor, "node", "%s", host);
    doctor_check_backends(&doctor, program);
    check_staging(&doctor);
    doctor_check_survival(&doctor);
    doctor_advise(&doctor, false,
                  "To see what your program gains, run it with `bbview run --log info`.");
    fclose(doctor.findings);
    fclose(doctor.advice);
    printf("%s\nAdvice:\n%s", findings, advice);
    free(findings);
    free(advice);
    return doctor.failed ? CLI_FAILED : CLI_OK;
}

static void help(void)
{
    puts("  --dir DIR         the staging directory, in place of BBVIEW_DIR\n"
         "  --program FILE    say which back end this program, or module of Python, would get\n\n"
         "DESTINATION is a directory that the program writes to. Under mpirun or srun, the copies\n"
         "meet there and test whether their agents reach each other.");
}

const struct cli_command cli_doctor = {"doctor", "[OPTION...] [DESTINATION]",
                                       "check whether libbbview will work and help here", help,
                                       run};
