/* A tally as a line for programs and as a table for people, and where the lines go. */
#include "base/scheduler.h"
#include "base/settings.h"
#include "base/tally.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define APPEND (O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC)

/* Prints the counts that are not zero. */
static void put_counts(FILE *out, const char *quote, const struct bbv_label *labels,
                       const int64_t *counts, size_t count)
{
    const char *separator = "";
    for (size_t i = 0; i < count; i++)
        if (counts[i]) {
            fprintf(out, "%s%s%s%s: %" PRId64, separator, quote, labels[i].name, quote, counts[i]);
            separator = ", ";
        }
    if (!*separator && !*quote)
        fputs("none", out);
}

static void put_origin(FILE *out)
{
    struct tm now;
    char text[32] = "";
    if (gmtime_r(&(time_t){time(NULL)}, &now))
        strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &now);
    fprintf(out, ", \"time\": \"%s\", \"user\": ", text);
    bbv_put_json(out, bbv_user_text());
    const char *job = bbv_scheduler_job();
    fputs(job ? ", \"job\": " : ", \"job\": null", out);
    if (job)
        bbv_put_json(out, job);
    fputs(", \"program\": ", out);
    bbv_put_json(out, program_invocation_short_name);
}

static void put_line(FILE *out, const struct bbv_report *report)
{
    const struct bbv_tally *tally = &report->tally;
    fputs("{\"path\": ", out);
    bbv_put_json(out, report->path);
    put_origin(out);
    fprintf(out,
            ", \"mode\": \"%s\", \"ranks\": %" PRId64 ", \"nodes\": %" PRId64
            ", \"bytes_staged\": %" PRId64 ", \"bytes_direct\": %" PRId64
            ", \"bytes_passed\": %" PRId64 ", \"flushes\": %" PRId64 ", \"write_backs\": %" PRId64
            ", \"messages\": %" PRId64 ", \"requests_saved\": %" PRId64
            ", \"seconds_blocked\": %s, \"seconds_hidden\": %s, \"reasons\": {",
            report->mode, report->ranks, report->nodes, tally->bytes_staged, tally->bytes_direct,
            tally->bytes_passed, bbv_tally_flushes(tally), tally->write_backs, tally->messages,
            tally->requests_saved, bbv_seconds_text(tally->blocked).text,
            bbv_seconds_text(tally->hidden).text);
    put_counts(out, "\"", bbv_reasons, tally->reasons, BBV_REASON_COUNT);
    fputs("}, \"flush_causes\": {", out);
    put_counts(out, "\"", bbv_causes, tally->causes, BBV_CAUSE_COUNT);
    fprintf(out, "}, \"bytes_recovered\": %" PRId64 "}\n", tally->bytes_recovered);
}

static void put_advice(FILE *out, const struct bbv_label *labels, const int64_t *counts,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (counts[i] && labels[i].advice)
            fprintf(out, "  advice       %s: %s\n", labels[i].name, labels[i].advice);
}

void bbv_tally_table(FILE *out, const struct bbv_tally *tally)
{
    fprintf(out, "  staged       %s (%s with O_DIRECT)\n  passed       %s\n",
            bbv_size_text(tally->bytes_staged).text, bbv_size_text(tally->bytes_direct).text,
            bbv_size_text(tally->bytes_passed).text);
    if (tally->bytes_recovered)
        fprintf(out, "  recovered    %s\n", bbv_size_text(tally->bytes_recovered).text);
    fprintf(out, "  saved        %" PRId64 " requests\n", tally->requests_saved);
    fprintf(out, "  blocked      %s s\n  hidden       %s s\n  flushed by   ",
            bbv_seconds_text(tally->blocked).text, bbv_seconds_text(tally->hidden).text);
    put_counts(out, "", bbv_causes, tally->causes, BBV_CAUSE_COUNT);
    fputs("\n  passed for   ", out);
    put_counts(out, "", bbv_reasons, tally->reasons, BBV_REASON_COUNT);
    fputc('\n', out);
    put_advice(out, bbv_reasons, tally->reasons, BBV_REASON_COUNT);
    put_advice(out, bbv_causes, tally->causes, BBV_CAUSE_COUNT);
}

void bbv_report_table(FILE *out, const struct bbv_report *report)
{
    bbv_put_plain(out, report->path);
    fputs(" (", out);
    bbv_put_plain(out, report->mode);
    fprintf(out, " mode, %" PRId64 " rank%s on %" PRId64 " node%s)\n", report->ranks,
            report->ranks == 1 ? "" : "s", report->nodes, report->nodes == 1 ? "" : "s");
    bbv_tally_table(out, &report->tally);
}

/* One write, so that the lines of several jobs do not mix. */
static int write_at_once(int fd, const char *prefix, const struct bbv_report *report,
                         void (*put)(FILE *, const struct bbv_report *))
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return bbv_errno();
    fputs(prefix, out);
    put(out, report);
    int error = fclose(out) || write(fd, text, length) != (ssize_t)length ? bbv_errno() : 0;
    free(text);
    return error;
}

/* Users cannot share a file, and appends from several nodes may overwrite each other. Others can
 * write to the directory too, so whatever has the name must be the user's own file. */
static int open_in_directory(const char *directory)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s.%s" BBV_REPORT_SUFFIX, directory, bbv_user_text(), host);
    int fd = open(path, APPEND | O_NOFOLLOW | O_NONBLOCK, 0640);
    if (fd < 0)
        return bbv_errno();
    struct stat status;
    if (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
        status.st_nlink == 1)
        return fd;
    close(fd);
    return -EPERM;
}

void bbv_report_publish(const struct bbv_report *report, const char *file, bool table)
{
    if (table)
        write_at_once(STDERR_FILENO, "libbbview: ", report, bbv_report_table);
    if (!file)
        return;
    int fd = open(file, APPEND, 0666);
    if (fd < 0)
        fd = errno == EISDIR ? open_in_directory(file) : bbv_errno();
    int error = fd < 0 ? fd : write_at_once(fd, "", report, put_line);
    if (fd >= 0)
        close(fd);
    if (error)
        bbv_say(BBV_WARN, "cannot write BBVIEW_REPORT=%s: %s", file, strerror(-error));
}

void bbv_report_recovered(const char *path, int64_t bytes)
{
    struct bbv_report report = {
        .path = path, .mode = BBV_RECOVERY_MODE, .nodes = 1, .tally.bytes_recovered = bytes};
    bbv_report_publish(&report, bbv_settings_from_environment(false).report, false);
}
