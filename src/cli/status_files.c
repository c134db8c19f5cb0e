/* Whether files are whole, as their markers tell it to any node. */
#include "base/text.h"
#include "cli/status.h"
#include "recovery/marker.h"

#include <fcntl.h>
#include <fts.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* An agent that is landing renews its marker far more often, but the nodes' clocks may differ. */
#define SILENCE (60 * BBV_SECOND)

struct survey {
    int fd;
    json_t *holders;
};

static int add_holder(void *context, const struct bbv_marker *marker)
{
    const struct survey *survey = context;
    bool silent = marker->written_at < bbv_now() - SILENCE;
    if (marker->mark < BBV_MARK_OPEN || marker->mark > BBV_MARK_FAILED ||
        (silent && bbv_marker_void(survey->fd, marker)))
        return 0;
    const char *state = marker->mark == BBV_MARK_OPEN     ? "open"
                        : marker->mark == BBV_MARK_FAILED ? "failed"
                        : silent                          ? "orphaned"
                                                          : "landing";
    const char *error = marker->error > 0 ? strerror((int)marker->error) : NULL;
    json_array_append_new(survey->holders,
                          json_pack("{s:o, s:I, s:s, s:o}", "host", cli_json_string(marker->host),
                                    "nodes", (json_int_t)bbv_max(marker->nodes, 1), "state", state,
                                    "error", cli_json_string(error)));
    return 0;
}

static json_t *describe(const char *path, int error)
{
    struct survey survey = {error ? -1 : open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC),
                            json_array()};
    if (!error)
        error = survey.fd < 0 ? bbv_errno() : bbv_marker_each(survey.fd, add_holder, &survey);
    if (survey.fd >= 0)
        close(survey.fd);
    return json_pack("{s:o, s:b, s:o, s:o}", "path", cli_json_string(path), "whole",
                     !error && !json_array_size(survey.holders), "holders", survey.holders, "error",
                     cli_json_string(error ? strerror(-error) : NULL));
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

json_t *cli_status_files(char *const *paths)
{
    json_t *files = json_array();
    for (; *paths; paths++) {
        FTS *tree =
            fts_open((char *[]){*paths, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, by_name);
        if (!tree)
            json_array_append_new(files, describe(*paths, bbv_errno()));
        for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
            int kind = entry->fts_info;
            if (kind == FTS_F)
                json_array_append_new(files, describe(entry->fts_path, 0));
            else if (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS)
                json_array_append_new(files, describe(entry->fts_path, -entry->fts_errno));
            else if (!entry->fts_level && kind != FTS_D && kind != FTS_DP)
                json_array_append_new(files,
                                      describe(*paths, kind == FTS_SLNONE ? -ENOENT : -EINVAL));
        }
        if (tree)
            fts_close(tree);
    }
    return files;
}
