#include "recovery/edit.h"

#include "base/system.h"

#include <fcntl.h>

/* Far beyond any file's end. A node that hangs with it holds the others up only for so long. */
#define GROUP_LOCK ((struct bbv_span){BBV_LIMIT, BBV_LIMIT + 1})
#define LOCK_PATIENCE (10 * BBV_SECOND)

int bbv_edit_begin(struct bbv_edit *edit, struct bbv_ledger *ledger, int fd)
{
    int error = fd < 0 ? fd : bbv_ledger_lock(ledger, BBV_LOCK_MARKER, F_WRLCK, true);
    if (!error) {
        edit->ledger = ledger;
        edit->fd = fd;
        edit->stamp = bbv_ledger_stamp(ledger);
        edit->locked = false;
    }
    return error;
}

int bbv_edit_end(struct bbv_edit *edit, int error)
{
    if (edit->locked)
        bbv_lock(edit->fd, F_UNLCK, GROUP_LOCK, false);
    bbv_ledger_unlock(edit->ledger, BBV_LOCK_MARKER);
    return error;
}

int64_t bbv_answered_until(const struct bbv_stamp *stamp)
{
    return bbv_max(stamp->mtime, stamp->lease ? stamp->lease + stamp->skew : 0);
}

static void lock_group(struct bbv_edit *edit)
{
    int64_t began = bbv_now();
    int error;
    for (int64_t pause = BBV_MILLISECOND / 2;
         (error = bbv_lock(edit->fd, F_WRLCK, GROUP_LOCK, false)) == -EAGAIN &&
         bbv_now() - began < LOCK_PATIENCE;
         pause = bbv_min(2 * pause, BBV_SECOND))
        bbv_sleep(bbv_random() % pause);
    edit->locked = !error;
}

int bbv_edit_load(struct bbv_edit *edit, bool locks)
{
    const struct bbv_stamp *stamp = &edit->stamp;
    struct bbv_facts facts = bbv_ledger_facts(edit->ledger);
    int64_t id = bbv_marker_id(edit->ledger);
    if (stamp->nodes && locks)
        lock_group(edit);
    int error = stamp->nodes ? bbv_marker_read(edit->fd, id, &edit->marker) : -ENODATA;
    edit->exists = stamp->nodes ? !error : stamp->has_marker;
    if (error == -ENODATA)
        edit->marker = (struct bbv_marker){.id = id,
                                           .mark = stamp->mark,
                                           .inode = facts.inode,
                                           .group = stamp->group,
                                           .until = bbv_answered_until(stamp),
                                           .error = -facts.error,
                                           .since = stamp->mtime,
                                           .size = stamp->size,
                                           .nodes = stamp->nodes,
                                           .lessee = BBV_NO_LESSEE,
                                           .yields = bbv_ledger_signals(edit->ledger)->yields};
    return error == -ENODATA ? 0 : error;
}

int bbv_edit_store(struct bbv_edit *edit, bool must_exist)
{
    int64_t set_at;
    int error =
        bbv_marker_write(edit->fd, &edit->marker, must_exist, edit->stamp.skew ? NULL : &set_at);
    if (!error && !edit->stamp.skew)
        edit->stamp.skew = (set_at - bbv_now() + (set_at % BBV_SECOND ? 0 : BBV_SECOND)) | 1;
    edit->stamp.has_marker |= !error;
    return error;
}

int bbv_survey_sibling(void *context, const struct bbv_marker *marker)
{
    struct bbv_siblings *siblings = context;
    if (marker->group == siblings->group) {
        siblings->busy |= marker->mark != BBV_MARK_IDLE;
        siblings->until = bbv_max(siblings->until, marker->until);
    }
    return 0;
}
