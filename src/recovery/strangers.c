#include "recovery/strangers.h"

#include "base/filesystem.h"
#include "base/text.h"
#include "recovery/marker.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* An agent notices its job's death within the first time, and shows life more often than the next.
 */
#define DEATH_NOTICED (300 * BBV_MILLISECOND)
#define SILENCE (10 * BBV_SECOND)

struct survey {
    int fd;
    int64_t own;
    bool any, asks, overdue, silent;
    int64_t last_sign, patience;
    struct {
        int64_t mark, error, nodes;
        char host[HOST_NAME_MAX + 1];
    } worst;
};

static int note_any(void *context, const struct bbv_marker *marker)
{
    struct survey *survey = context;
    survey->any |= marker->id != survey->own && marker->written_at >= survey->last_sign;
    return 0;
}

int bbv_strangers_present(int fd, int64_t own, int64_t since)
{
    struct survey survey = {.own = own, .last_sign = since - BBV_CLOCK_ERROR};
    int error = bbv_marker_each(fd, note_any, &survey);
    return error ? error : survey.any;
}

static int note_holder(void *context, const struct bbv_marker *marker)
{
    struct survey *survey = context;
    if (marker->id == survey->own || marker->mark < BBV_MARK_OPEN || marker->mark > BBV_MARK_FAILED)
        return 0;
    bool yields = marker->mark == BBV_MARK_OPEN && marker->yields;
    bool lands =
        marker->mark == BBV_MARK_CLOSED && marker->written_at > bbv_now() - BBV_CLOCK_ERROR;
    /* Whoever lives may have changed the file without a lease, or outlasted one. */
    bool may_live = marker->written_at > bbv_now() - BBV_CLOCK_ERROR &&
                    ((yields && !survey->overdue) || (lands && !survey->silent));
    if (!may_live && bbv_marker_void(survey->fd, marker))
        return 0;
    survey->asks |= yields;
    survey->patience = bbv_max(survey->patience, yields || lands                 ? SILENCE
                                                 : marker->mark == BBV_MARK_OPEN ? DEATH_NOTICED
                                                                                 : 0);
    survey->last_sign = bbv_max(survey->last_sign, marker->written_at);
    if (marker->mark > survey->worst.mark) {
        survey->worst.mark = marker->mark;
        survey->worst.error = marker->error;
        survey->worst.nodes = marker->nodes;
        memcpy(survey->worst.host, marker->host, sizeof marker->host);
    }
    return 0;
}

static int give_up(const struct survey *survey, const char *path)
{
    bool unclosed = survey->worst.mark == BBV_MARK_OPEN;
    int error = unclosed                                                ? EBUSY
                : survey->worst.error > 0 && survey->worst.error < 4096 ? (int)survey->worst.error
                                                                        : EIO;
    bbv_say(
        BBV_WARN,
        "%s is incomplete: %s%s holds staged data for it (%s). Run `bbview drain` there; if that "
        "node is lost, `bbview drain --discard` on the file, anywhere, accepts the loss",
        path, survey->worst.host, survey->worst.nodes ? " or another node of its job" : "",
        unclosed              ? "its job has not closed the file"
        : survey->worst.error ? strerror(error)
                              : "its agent is gone");
    return -error;
}

int bbv_strangers_await(int fd, const char *path, int64_t own, bool unclosed)
{
    struct survey survey;
    bool asked = false;
    int result = 0;
    int64_t last_sign = 0;
    int64_t since = bbv_now();
    int64_t began = since;
    for (int64_t pause = BBV_MILLISECOND;; pause = bbv_min(pause * 5 / 4, 50 * BBV_MILLISECOND)) {
        survey = (struct survey){.fd = fd,
                                 .own = own,
                                 .overdue = bbv_now() - began > 2 * DEATH_NOTICED,
                                 .silent = bbv_now() - since >= SILENCE};
        int error = bbv_marker_each(fd, note_holder, &survey);
        if (error || !survey.worst.mark ||
            (!unclosed && !survey.asks && survey.worst.mark == BBV_MARK_OPEN)) {
            result = error ? error : result;
            break;
        }
        since = survey.last_sign == last_sign ? since : bbv_now();
        last_sign = survey.last_sign;
        /* Without the right to ask, this is no rank of that job. */
        bool may_ask = !survey.asks || bbv_marker_asked(fd) > 0 || !bbv_marker_ask(fd, true);
        asked |= survey.asks && may_ask;
        int64_t patience = may_ask ? survey.patience : DEATH_NOTICED;
        if (bbv_now() - since >= patience && (patience < SILENCE || survey.silent)) {
            result = give_up(&survey, path);
            break;
        }
        bbv_sleep(pause);
        bbv_forget_cached(fd, BBV_NOTHING);
        result = 1;
    }
    if (asked)
        bbv_marker_ask(fd, false);
    return result == -EBUSY && !unclosed ? 0 : result;
}

int bbv_strangers_await_at(const char *path, bool unclosed)
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return 0;
    int result = bbv_strangers_await(fd, path, 0, unclosed);
    close(fd);
    return result < 0 ? result : 0;
}

static int remove_other(void *context, const struct bbv_marker *marker)
{
    const struct survey *survey = context;
    return marker->id == survey->own ? 0 : bbv_marker_remove(survey->fd, marker->id);
}

int bbv_strangers_fence(int fd, int64_t own)
{
    return bbv_marker_each(fd, remove_other, &(struct survey){.fd = fd, .own = own});
}
