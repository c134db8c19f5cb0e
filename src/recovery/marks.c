#include "recovery/marks.h"

#include "base/system.h"
#include "order/doubt.h"
#include "recovery/edit.h"
#include "store/pending.h"

#include <sys/stat.h>

#define UNLOCKED_PAUSE (100 * BBV_MILLISECOND)

/* Where times are whole seconds, a rewrite within the same second would not show. So the time is
 * set back by one, which the job's own next write undoes. */
static int look_at(struct bbv_edit *edit)
{
    struct stat status;
    if (fstat(edit->fd, &status))
        return bbv_errno();
    int64_t mtime = bbv_nanoseconds(status.st_mtim);
    if (!status.st_mtim.tv_nsec && !status.st_ctim.tv_nsec &&
        mtime > bbv_now() + edit->stamp.skew - 2 * BBV_SECOND && mtime != edit->stamp.mtime &&
        !bbv_set_mtime(edit->fd, mtime - BBV_SECOND))
        mtime -= BBV_SECOND;
    edit->stamp.mtime = mtime;
    edit->stamp.size = status.st_size;
    return 0;
}

static void put_stamp_in_marker(struct bbv_edit *edit)
{
    edit->marker.since = edit->stamp.mtime;
    edit->marker.size = edit->stamp.size;
    edit->marker.until = bbv_answered_until(&edit->stamp);
    edit->marker.lessee = edit->stamp.lease ? edit->stamp.node : BBV_NO_LESSEE;
}

static int note_path(const struct bbv_edit *edit)
{
    char path[PATH_MAX];
    int error = bbv_path_of(edit->fd, path);
    if (!error)
        bbv_ledger_set_path(edit->ledger, path);
    return error;
}

/* A change that is under way took no lease, since none mattered when it began. */
static int mark_anew(struct bbv_edit *edit, enum bbv_mark mark)
{
    int error = note_path(edit);
    for (bool stored = false; !error && !stored;) {
        struct bbv_changes changes = bbv_ledger_changes(edit->ledger);
        edit->stamp.mark = mark;
        edit->stamp.lease =
            changes.under_way || edit->stamp.lease > bbv_now() ? bbv_now() + BBV_LEASE : 0;
        if ((error = look_at(edit)) || (error = bbv_edit_load(edit, false)))
            break;
        edit->marker.mark = mark;
        put_stamp_in_marker(edit);
        bool leased = edit->stamp.lease;
        bool knew_clock = edit->stamp.skew;
        if ((error = bbv_edit_store(edit, false)))
            break;
        stored = (knew_clock || !leased) &&
                 bbv_ledger_set_stamp(edit->ledger, &edit->stamp, leased ? NULL : &changes);
        if (stored && !changes.under_way && !edit->stamp.group)
            bbv_ledger_note_left_at(edit->ledger, edit->stamp.mtime, &changes);
        edit->stamp.lease = bbv_now() + BBV_LEASE;
    }
    return error;
}

int bbv_mark_open(struct bbv_ledger *ledger, int fd, bool yields)
{
    struct bbv_edit edit;
    int error = bbv_edit_begin(&edit, ledger, fd);
    if (error)
        return error;
    bool changed = yields && !atomic_exchange(&bbv_ledger_signals(ledger)->yields, true);
    return bbv_edit_end(
        &edit, edit.stamp.mark < BBV_MARK_OPEN || changed ? mark_anew(&edit, BBV_MARK_OPEN) : 0);
}

int bbv_mark_present(struct bbv_ledger *ledger, int fd)
{
    struct bbv_edit edit;
    int error = bbv_edit_begin(&edit, ledger, fd);
    return error ? error
                 : bbv_edit_end(&edit, edit.stamp.mark ? 0 : mark_anew(&edit, BBV_MARK_IDLE));
}

int bbv_mark_group(struct bbv_ledger *ledger, int fd, bool writes, bool yields)
{
    struct bbv_edit edit;
    int error = bbv_edit_begin(&edit, ledger, fd);
    if (error)
        return error;
    struct bbv_group group = bbv_ledger_group(ledger);
    BBV_REQUIRE(group.nodes > 1);
    if (edit.stamp.has_marker && bbv_marker_id(ledger) != group.id)
        error = bbv_marker_remove(fd, bbv_marker_id(ledger));
    bbv_ledger_signals(ledger)->yields = yields;
    edit.stamp = (struct bbv_stamp){.group = group.id,
                                    .mark = BBV_MARK_OPEN,
                                    .has_marker = true,
                                    .skew = edit.stamp.skew,
                                    .node = group.node,
                                    .nodes = group.nodes};
    if (!error && !(error = note_path(&edit)))
        bbv_ledger_set_stamp(ledger, &edit.stamp, NULL);
    return bbv_edit_end(&edit, error || !writes ? error : mark_anew(&edit, BBV_MARK_OPEN));
}

void bbv_mark_as(struct bbv_ledger *ledger, int fd, enum bbv_mark mark, bool writes)
{
    BBV_REQUIRE(mark > BBV_MARK_OPEN);
    struct bbv_edit edit;
    if (bbv_edit_begin(&edit, ledger, fd))
        return;
    if (edit.stamp.mark >= BBV_MARK_OPEN) {
        edit.stamp.mark = mark;
        bbv_ledger_set_stamp(ledger, &edit.stamp, NULL);
        /* One node's sign of life does for its group, and none hides another's failure. */
        bool needless =
            !writes || bbv_edit_load(&edit, false) ||
            (edit.stamp.nodes && mark == BBV_MARK_CLOSED &&
             (edit.marker.mark == BBV_MARK_FAILED ||
              (edit.marker.mark == mark && bbv_now() - edit.marker.written_at < BBV_SECOND)));
        if (!needless && (!edit.stamp.nodes || !bbv_edit_load(&edit, true))) {
            edit.marker.mark = mark;
            edit.marker.error = -bbv_ledger_facts(ledger).error;
            edit.marker.host[0] = '\0';
            bbv_edit_store(&edit, true);
        }
    }
    bbv_edit_end(&edit, 0);
}

static bool changed_by_others(const struct bbv_edit *edit)
{
    const struct bbv_stamp *stamp = &edit->stamp;
    const struct bbv_marker *marker = &edit->marker;
    struct bbv_claim claim = {.since = stamp->nodes ? marker->since : stamp->mtime,
                              .until = stamp->nodes ? marker->until : bbv_answered_until(stamp),
                              .size = stamp->nodes ? marker->size : stamp->size,
                              .at_rest = !stamp->lease && !stamp->group};
    struct stat status;
    return fstat(edit->fd, &status) ||
           bbv_doubt(claim,
                     (struct bbv_evidence){0, bbv_nanoseconds(status.st_mtim), status.st_size});
}

/* The first node stamps what nobody has a lease for. */
static bool may_stamp_for_group(const struct bbv_edit *edit, bool lives)
{
    const struct bbv_marker *marker = &edit->marker;
    return marker->lessee == edit->stamp.node ||
           (lives && !edit->stamp.node &&
            (marker->lessee == BBV_NO_LESSEE || marker->until < bbv_now() + edit->stamp.skew));
}

static int stamp(struct bbv_edit *edit, bool lives)
{
    struct bbv_ledger *ledger = edit->ledger;
    struct bbv_stamp old = edit->stamp;
    struct bbv_changes changes = bbv_ledger_changes(ledger);
    struct bbv_sharing sharing = bbv_ledger_sharing(ledger);
    if (old.mark == BBV_MARK_NONE || changes.under_way)
        return 0;
    /* Another node's lease is not for this one to end. */
    int error = old.nodes ? bbv_edit_load(edit, false) : 0;
    if (old.nodes && !error && may_stamp_for_group(edit, lives))
        error = bbv_edit_load(edit, true);
    if (!lives && !error && changed_by_others(edit))
        return 0;
    edit->stamp.lease = 0;
    bool own = !old.nodes || (!error && edit->exists && may_stamp_for_group(edit, lives));
    if (!own || (error = look_at(edit))) {
        if (!error)
            bbv_ledger_set_stamp(ledger, &edit->stamp, &changes);
        return error;
    }
    bool claimed =
        bbv_ledger_signals(ledger)->yields && !sharing.contested && old.mark == BBV_MARK_OPEN;
    if (!old.nodes && !claimed && !bbv_ledger_holds_data(ledger))
        edit->stamp.mark = BBV_MARK_IDLE;
    bool same = !old.lease && old.mark == edit->stamp.mark && old.mtime == edit->stamp.mtime &&
                old.size == edit->stamp.size;
    if (same || !bbv_ledger_set_stamp(ledger, &edit->stamp, &changes) ||
        (!old.nodes && bbv_edit_load(edit, false)))
        return 0;
    put_stamp_in_marker(edit);
    return edit->exists ? bbv_edit_store(edit, true) : 0;
}

void bbv_stamp(struct bbv_ledger *ledger, int fd, bool lives)
{
    struct bbv_edit edit;
    if (bbv_ledger_mark(ledger) && !bbv_edit_begin(&edit, ledger, fd))
        bbv_edit_end(&edit, stamp(&edit, lives));
}

void bbv_mark_yielded(struct bbv_ledger *ledger, int fd)
{
    BBV_REQUIRE(bbv_ledger_sharing(ledger).contested);
    struct bbv_edit edit;
    if (bbv_edit_begin(&edit, ledger, fd))
        return;
    int error = edit.stamp.nodes ? bbv_edit_load(&edit, true) : stamp(&edit, true);
    if (!error && edit.stamp.nodes) {
        edit.marker.mark = BBV_MARK_IDLE;
        bbv_edit_store(&edit, true);
    }
    bbv_edit_end(&edit, 0);
}

void bbv_expect_size(struct bbv_ledger *ledger, int fd, int64_t size)
{
    struct bbv_edit edit;
    bbv_ledger_know_size(ledger, 0);
    if (!bbv_changes_matter(bbv_ledger_mark(ledger)) || bbv_edit_begin(&edit, ledger, fd))
        return;
    size = bbv_max(size, 0);
    if (!bbv_edit_load(&edit, true) && edit.marker.size > size) {
        edit.marker.size = size;
        bbv_edit_store(&edit, true);
    }
    edit.stamp.size = bbv_min(edit.stamp.size, size);
    bbv_ledger_set_stamp(ledger, &edit.stamp, NULL);
    bbv_edit_end(&edit, 0);
}

static int forget(struct bbv_edit *edit)
{
    bbv_ledger_signals(edit->ledger)->yields = false;
    return bbv_ledger_set_stamp(edit->ledger, &(struct bbv_stamp){.skew = edit->stamp.skew}, NULL)
               ? 0
               : -EBUSY;
}

/* The file gets the time of its close, unless it has long been out of sight and been changed. */
static int take_off(struct bbv_edit *edit)
{
    int64_t signature = bbv_ledger_signals(edit->ledger)->signature;
    if (signature && (bbv_now() + edit->stamp.skew - signature < BBV_LEASE ||
                      (!bbv_edit_load(edit, false) && !changed_by_others(edit))))
        bbv_set_mtime(edit->fd, signature);
    return bbv_marker_remove(edit->fd, bbv_marker_id(edit->ledger));
}

int bbv_unmark(struct bbv_ledger *ledger, int fd, bool writes)
{
    struct bbv_edit edit;
    int error = bbv_edit_begin(&edit, ledger, fd);
    if (error)
        return error;
    edit.stamp.mark = bbv_min(edit.stamp.mark, BBV_MARK_IDLE);
    if (!bbv_ledger_set_stamp(ledger, &edit.stamp, NULL))
        return bbv_edit_end(&edit, -EBUSY);
    if (writes && edit.stamp.has_marker)
        error = take_off(&edit);
    return bbv_edit_end(&edit, error ? error : forget(&edit));
}

static int remove_sibling(void *context, const struct bbv_marker *marker)
{
    const struct bbv_siblings *siblings = context;
    return marker->group == siblings->group ? bbv_marker_remove(siblings->fd, marker->id) : 0;
}

static int finish_among_siblings(struct bbv_edit *edit)
{
    struct bbv_siblings siblings = {.fd = edit->fd, .group = edit->stamp.group};
    edit->marker.mark = BBV_MARK_IDLE;
    int error = bbv_edit_store(edit, true);
    error = error ? error : bbv_marker_each(edit->fd, bbv_survey_sibling, &siblings);
    return error || siblings.busy ? error : bbv_marker_each(edit->fd, remove_sibling, &siblings);
}

static int finish_in_group(struct bbv_edit *edit)
{
    struct bbv_marker *marker = &edit->marker;
    uint8_t *own = &marker->done[edit->stamp.node / 8];
    uint8_t bit = (uint8_t)(1 << edit->stamp.node % 8);
    for (bool stored = false;; stored = true) {
        bool kept = stored && *own & bit;
        *own |= bit;
        int64_t done = 0;
        for (size_t i = 0; i < sizeof marker->done; i++)
            done += __builtin_popcount(marker->done[i]);
        if (done >= edit->stamp.nodes)
            return take_off(edit);
        int error = kept ? 0 : bbv_edit_store(edit, true);
        if (error || kept || edit->locked)
            return error;
        /* Where there are no locks, another node may write back what it had read before. */
        bbv_sleep(UNLOCKED_PAUSE + bbv_random() % UNLOCKED_PAUSE);
        if ((error = bbv_marker_read(edit->fd, marker->id, marker)))
            return error;
    }
}

int bbv_mark_done(struct bbv_ledger *ledger, int fd)
{
    struct bbv_edit edit;
    if (!bbv_ledger_mark(ledger))
        return 0;
    int error = bbv_edit_begin(&edit, ledger, fd);
    if (error)
        return error;
    if (edit.stamp.group && edit.stamp.lease)
        stamp(&edit, false);
    if (!(error = bbv_edit_load(&edit, !edit.locked)) && edit.exists)
        error = edit.stamp.nodes   ? finish_in_group(&edit)
                : edit.stamp.group ? finish_among_siblings(&edit)
                                   : take_off(&edit);
    return bbv_edit_end(&edit, error && error != -ENODATA ? error : forget(&edit));
}
