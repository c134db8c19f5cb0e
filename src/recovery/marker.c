#include "recovery/marker.h"

#include "base/system.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define PREFIX "user.bbview."
#define VALUE_BYTES 256

#define LEASE BBV_SECOND
#define SLOWEST_NANOSECONDS_PER_BYTE 50
#define LONGEST_LEASE (3600 * BBV_SECOND)
/* An agent notices its job's death within this time, and shows life more often than the next. */
#define DEATH_NOTICED (300 * BBV_MILLISECOND)
#define SILENCE (10 * BBV_SECOND)
#define CLOCK_ERROR (60 * BBV_SECOND)

struct marker {
    int64_t nonce, mark, inode, group, until, written_at, error;
    char host[HOST_NAME_MAX + 1];
};

static void name_marker(int64_t nonce, char name[BBV_NAME_BYTES])
{
    snprintf(name, BBV_NAME_BYTES, PREFIX "%016" PRIx64, (uint64_t)nonce);
}

static bool write_marker(const struct bbv_ledger_file *file, int fd, int64_t mark, int64_t until)
{
    char name[BBV_NAME_BYTES];
    char host[HOST_NAME_MAX + 1] = "";
    char value[VALUE_BYTES];
    name_marker(file->nonce, name);
    gethostname(host, HOST_NAME_MAX);
    int length =
        snprintf(value, sizeof value,
                 "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %s", mark,
                 file->inode, file->group, until, bbv_now(), file->error, host);
    return !fsetxattr(fd, name, value, (size_t)length, 0);
}

/* A file by descriptor or, if that is negative, by path. */
struct target {
    const char *path;
    int fd;
};

static int read_marker(struct target target, const char *name, struct marker *marker)
{
    char value[VALUE_BYTES] = "";
    if ((target.fd < 0 ? getxattr(target.path, name, value, sizeof value - 1)
                       : fgetxattr(target.fd, name, value, sizeof value - 1)) < 0)
        return bbv_errno();
    marker->nonce = strtoll(name + strlen(PREFIX), NULL, 16);
    int64_t *fields[] = {&marker->mark,  &marker->inode,      &marker->group,
                         &marker->until, &marker->written_at, &marker->error};
    char *next = value;
    for (size_t i = 0; i < BBV_COUNT(fields); i++)
        *fields[i] = strtoll(next, &next, 10);
    snprintf(marker->host, sizeof marker->host, "%s", next + strspn(next, " "));
    return 0;
}

typedef void marker_visitor(void *context, const char *name, const struct marker *marker);

static int each_marker(struct target target, marker_visitor *visit, void *context)
{
    char *names = malloc(XATTR_LIST_MAX);
    if (!names)
        return -ENOMEM;
    /* FUSE allocates what it is offered, so the usual short list is asked for first. */
    ssize_t length = -1;
    errno = ERANGE;
    for (size_t room = 1024; length < 0 && errno == ERANGE && room <= XATTR_LIST_MAX; room *= 8)
        length = target.fd < 0 ? listxattr(target.path, names, room)
                               : flistxattr(target.fd, names, room);
    int error = length < 0 && errno != ENOTSUP ? bbv_errno() : 0;
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        struct marker marker;
        int failed =
            strncmp(name, PREFIX, strlen(PREFIX)) ? -ENODATA : read_marker(target, name, &marker);
        if (!failed)
            visit(context, name, &marker);
        else if (failed != -ENODATA)
            error = failed;
    }
    free(names);
    return error;
}

/* The latest modification time, by the destination's clock, that this node answers for. */
static int64_t answered_until(const struct bbv_ledger_file *file, int64_t lease)
{
    return bbv_max(file->stamp_mtime, lease ? lease + file->skew : 0);
}

static void take_stamp(struct bbv_ledger *ledger, const struct stat *status, int64_t taken_at)
{
    struct bbv_ledger_file *file = ledger->file;
    file->stamp_mtime = bbv_nanoseconds(status->st_mtim);
    file->stamp_size = status->st_size;
    if (ledger->live->changing)
        file->lease = bbv_max(file->lease, taken_at + LEASE);
    else if (ledger->live->changed_at < taken_at)
        file->lease = 0;
    else
        file->lease = bbv_max(file->lease, ledger->live->changed_at + LEASE);
}

/* Writes a mark for a file that had none or an idle one, and takes the first stamp. */
static int mark_anew(struct bbv_ledger *ledger, int fd, enum bbv_mark mark, int64_t lease)
{
    struct bbv_ledger_file *file = ledger->file;
    char path[PATH_MAX];
    struct stat status;
    int error = bbv_path_of(fd, path);
    if (error)
        return error;
    lease = bbv_max(lease, ledger->live->changing ? bbv_now() + LEASE : file->lease);
    bool written = write_marker(file, fd, mark, answered_until(file, lease));
    int64_t now = bbv_now();
    if (fstat(fd, &status))
        return bbv_errno();
    bbv_ledger_enter(ledger);
    snprintf(file->path, sizeof file->path, "%s", path);
    file->has_marker = written;
    /* Writing the marker set the file's ctime, by the clock that will set its mtime. */
    file->skew = written ? bbv_nanoseconds(status.st_ctim) - now : 0;
    file->lease = lease;
    take_stamp(ledger, &status, now);
    file->mark = mark;
    bbv_ledger_leave(ledger);
    return 0;
}

int bbv_marker_open(struct bbv_ledger *ledger, int fd)
{
    int error = bbv_ledger_lock(ledger, BBV_LOCK_MARKER, F_WRLCK, true);
    if (error)
        return error;
    if (ledger->file->mark < BBV_MARK_OPEN)
        error = mark_anew(ledger, fd, BBV_MARK_OPEN, 0);
    bbv_ledger_unlock(ledger, BBV_LOCK_MARKER);
    return error;
}

static void rewrite(struct bbv_ledger_file *file, int fd, int64_t lease)
{
    if (file->has_marker)
        write_marker(file, fd, file->mark, answered_until(file, lease));
}

void bbv_marker_set(struct bbv_ledger *ledger, int fd, enum bbv_mark mark)
{
    if (bbv_ledger_lock(ledger, BBV_LOCK_MARKER, F_WRLCK, true))
        return;
    if (ledger->file->mark >= BBV_MARK_OPEN) {
        ledger->file->mark = mark;
        rewrite(ledger->file, fd, ledger->file->lease);
    }
    bbv_ledger_unlock(ledger, BBV_LOCK_MARKER);
}

void bbv_marker_stamp(struct bbv_ledger *ledger, int fd)
{
    struct bbv_ledger_file *file = ledger->file;
    if (file->mark == BBV_MARK_NONE || bbv_ledger_lock(ledger, BBV_LOCK_MARKER, F_WRLCK, true))
        return;
    int64_t now = bbv_now();
    struct stat status;
    if (file->mark != BBV_MARK_NONE && !fstat(fd, &status)) {
        bbv_ledger_enter(ledger);
        int64_t until = answered_until(file, file->lease);
        int64_t mark = file->mark;
        take_stamp(ledger, &status, now);
        if (!ledger->live->fresh.count && !ledger->live->older.count)
            file->mark = BBV_MARK_IDLE;
        bbv_ledger_leave(ledger);
        if (mark != file->mark || (file->group && until != answered_until(file, file->lease)))
            rewrite(file, fd, file->lease);
    }
    bbv_ledger_unlock(ledger, BBV_LOCK_MARKER);
}

struct group_survey {
    const struct bbv_ledger_file *file;
    int fd;
    bool own_found, busy;
    int64_t until;
};

static void survey_group(void *context, const char *name, const struct marker *marker)
{
    (void)name;
    struct group_survey *survey = context;
    survey->own_found |= marker->nonce == survey->file->nonce && marker->mark != BBV_MARK_IDLE;
    if (marker->group && marker->group == survey->file->group) {
        survey->busy |= marker->mark != BBV_MARK_IDLE;
        survey->until = bbv_max(survey->until, marker->until);
    }
}

static void remove_if_idle(void *context, const char *name, const struct marker *marker)
{
    const struct group_survey *survey = context;
    if (marker->group == survey->file->group && marker->mark == BBV_MARK_IDLE)
        fremovexattr(survey->fd, name);
}

static void remove_own(const struct bbv_ledger_file *file, int fd)
{
    char name[BBV_NAME_BYTES];
    name_marker(file->nonce, name);
    if (file->has_marker)
        fremovexattr(fd, name);
}

void bbv_marker_remove(struct bbv_ledger *ledger, int fd)
{
    struct bbv_ledger_file *file = ledger->file;
    if (file->mark == BBV_MARK_NONE || bbv_ledger_lock(ledger, BBV_LOCK_MARKER, F_WRLCK, true))
        return;
    /* Whoever stages from here on marks the file anew. */
    bbv_ledger_enter(ledger);
    bool unused = file->mark != BBV_MARK_NONE && !bbv_ledger_any_pending(ledger);
    if (unused)
        file->mark = BBV_MARK_IDLE;
    bbv_ledger_leave(ledger);
    if (unused) {
        remove_own(file, fd);
        file->mark = BBV_MARK_NONE;
    }
    bbv_ledger_unlock(ledger, BBV_LOCK_MARKER);
}

void bbv_marker_retire(struct bbv_ledger *ledger, int fd)
{
    struct bbv_ledger_file *file = ledger->file;
    if (file->mark == BBV_MARK_NONE)
        return;
    if (file->group)
        bbv_marker_stamp(ledger, fd);
    if (bbv_ledger_lock(ledger, BBV_LOCK_MARKER, F_WRLCK, true))
        return;
    /* Each node goes idle before it looks at the others, so the last one finds them all idle. */
    struct group_survey survey = {.file = file, .fd = fd};
    struct target target = {NULL, fd};
    if (file->has_marker && file->group && file->mark == BBV_MARK_IDLE &&
        !each_marker(target, survey_group, &survey) && !survey.busy)
        each_marker(target, remove_if_idle, &survey);
    if (!survey.busy || survey.own_found)
        remove_own(file, fd);
    file->mark = BBV_MARK_NONE;
    bbv_ledger_unlock(ledger, BBV_LOCK_MARKER);
}

/* The lease that a change needs and does not have; else 0. Call it under the mutex. */
static int64_t missing_lease(const struct bbv_ledger_file *file, int64_t bytes)
{
    if (!bbv_changes_matter(file))
        return 0;
    int64_t lease =
        bbv_now() + LEASE +
        bbv_min(bytes, LONGEST_LEASE / SLOWEST_NANOSECONDS_PER_BYTE) * SLOWEST_NANOSECONDS_PER_BYTE;
    return file->lease < lease - LEASE / 4 ? lease : 0;
}

static void take_lease(struct bbv_ledger *ledger, int fd, int64_t bytes, int64_t changes)
{
    struct bbv_ledger_file *file = ledger->file;
    bbv_ledger_enter(ledger);
    ledger->live->changing += changes;
    int64_t lease = missing_lease(file, bytes);
    bbv_ledger_leave(ledger);
    if (!lease || bbv_ledger_lock(ledger, BBV_LOCK_MARKER, F_WRLCK, true))
        return;
    if (file->mark == BBV_MARK_NONE)
        mark_anew(ledger, fd, BBV_MARK_IDLE, lease);
    else if (file->group && lease > file->lease)
        rewrite(file, fd, lease);
    file->lease = bbv_max(file->lease, lease);
    bbv_ledger_unlock(ledger, BBV_LOCK_MARKER);
}

void bbv_change_begin(struct bbv_ledger *ledger, int fd, int64_t bytes)
{
    take_lease(ledger, fd, bytes, 1);
}

void bbv_change_renew(struct bbv_ledger *ledger, int fd, int64_t bytes)
{
    take_lease(ledger, fd, bytes, 0);
}

void bbv_change_end(struct bbv_ledger *ledger)
{
    int64_t now = bbv_now();
    bbv_ledger_enter(ledger);
    ledger->live->changing = bbv_max(ledger->live->changing - 1, 0);
    ledger->live->changed_at = now;
    if (ledger->file->lease)
        ledger->file->lease = bbv_max(ledger->file->lease, now + LEASE / 10);
    bbv_ledger_leave(ledger);
}

const char *bbv_marker_doubt(const struct bbv_ledger *ledger, int fd)
{
    const struct bbv_ledger_file *file = ledger->file;
    struct stat status;
    struct group_survey survey = {.file = file};
    /* The time is read first: another node takes its lease before it changes the file. */
    if (fstat(fd, &status) ||
        (file->has_marker && each_marker((struct target){NULL, fd}, survey_group, &survey)))
        return "it cannot be examined";
    if ((int64_t)status.st_ino != file->inode || (file->has_marker && !survey.own_found))
        return "it has been replaced";
    if (status.st_size < file->stamp_size)
        return "it has been truncated";
    int64_t mtime = bbv_nanoseconds(status.st_mtim);
    bool grew = !file->lease && !file->group && status.st_size != file->stamp_size;
    if (file->superseded || grew || mtime < file->stamp_mtime ||
        mtime > bbv_max(survey.until, answered_until(file, file->lease)))
        return "it has been modified";
    return NULL;
}

struct holder_survey {
    const struct bbv_ledger_file *own;
    struct target target;
    struct marker worst;
    int64_t last_sign;
};

static int urgency(int64_t mark)
{
    return mark == BBV_MARK_CLOSED ? BBV_MARK_FAILED + 1 : (int)mark;
}

static void survey_holders(void *context, const char *name, const struct marker *marker)
{
    (void)name;
    struct holder_survey *survey = context;
    const struct bbv_ledger_file *own = survey->own;
    struct stat status;
    if (marker->mark < BBV_MARK_OPEN || marker->mark > BBV_MARK_FAILED ||
        (own &&
         (marker->nonce == own->nonce || (marker->group == own->group && own->live.group_ranks))))
        return;
    /* A copy of a file may carry its attributes along. */
    if (!(survey->target.fd < 0 ? stat(survey->target.path, &status)
                                : fstat(survey->target.fd, &status)) &&
        (int64_t)status.st_ino != marker->inode)
        return;
    if (urgency(marker->mark) > urgency(survey->worst.mark))
        survey->worst = *marker;
    if (marker->mark == BBV_MARK_CLOSED)
        survey->last_sign = bbv_max(survey->last_sign, marker->written_at);
}

int bbv_marker_await(const struct bbv_ledger *ledger, const char *path, int fd, bool unclosed)
{
    struct holder_survey survey;
    int64_t last_sign = 0;
    int64_t since = bbv_now();
    for (int64_t pause = BBV_MILLISECOND;; pause = bbv_min(pause * 5 / 4, 50 * BBV_MILLISECOND)) {
        survey = (struct holder_survey){.own = ledger ? ledger->file : NULL, .target = {path, fd}};
        int error = each_marker(survey.target, survey_holders, &survey);
        if (survey.worst.mark <= (unclosed ? BBV_MARK_NONE : BBV_MARK_OPEN))
            return error == -ENOMEM ? error : 0;
        if (survey.last_sign != last_sign)
            since = bbv_now();
        last_sign = survey.last_sign;
        int64_t patience = survey.worst.mark == BBV_MARK_OPEN    ? DEATH_NOTICED
                           : last_sign > bbv_now() - CLOCK_ERROR ? SILENCE
                                                                 : 0;
        if (bbv_now() - since >= patience)
            break;
        bbv_sleep(pause);
    }
    unclosed = survey.worst.mark == BBV_MARK_OPEN;
    int error = unclosed ? EBUSY : survey.worst.error > 0 ? (int)survey.worst.error : EIO;
    bbv_say(BBV_WARN,
            "%s is incomplete: %s holds staged data for it (%s). Run `bbview drain` there; if that "
            "node is lost, `bbview drain --discard` on the file, anywhere, accepts the loss",
            path, survey.worst.host,
            unclosed             ? "its job has neither synced nor closed the file"
            : survey.worst.error ? strerror(error)
                                 : "its agent is gone");
    return -error;
}

static void note_marker(void *context, const char *name, const struct marker *marker)
{
    (void)name, (void)marker;
    *(bool *)context = true;
}

bool bbv_marker_possible(int fd)
{
    bool found = false;
    return each_marker((struct target){NULL, fd}, note_marker, &found) || found;
}

static void remove_marker(void *context, const char *name, const struct marker *marker)
{
    (void)marker;
    fremovexattr(*(const int *)context, name);
}

int bbv_marker_clear(int fd)
{
    return each_marker((struct target){NULL, fd}, remove_marker, &fd);
}
