#include "recovery/lease.h"

#include "base/system.h"
#include "order/doubt.h"
#include "recovery/marker.h"
#include "store/pending.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define LEASE BBV_SECOND
#define SLOWEST_NANOSECONDS_PER_BYTE 50
#define LONGEST_LEASE (3600 * BBV_SECOND)

/* Far beyond any file's end. A node that hangs with it holds the others up only for so long. */
#define GROUP_LOCK ((struct bbv_span){BBV_LIMIT, BBV_LIMIT + 1})
#define UNLOCKED_PAUSE (100 * BBV_MILLISECOND)
#define LOCK_PATIENCE (10 * BBV_SECOND)

/* The marker and the stamp, under their locks. */
struct edit {
    struct bbv_ledger *ledger;
    int fd;
    struct bbv_stamp stamp;
    struct bbv_marker marker;
    bool exists, locked;
};

static int begin(struct edit *edit, struct bbv_ledger *ledger, int fd)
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

static int end(struct edit *edit, int error)
{
    if (edit->locked)
        bbv_lock(edit->fd, F_UNLCK, GROUP_LOCK, false);
    bbv_ledger_unlock(edit->ledger, BBV_LOCK_MARKER);
    return error;
}

/* The latest modification time, by the destination's clock, that this node answers for. */
static int64_t answered_until(const struct bbv_stamp *stamp)
{
    return bbv_max(stamp->mtime, stamp->lease ? stamp->lease + stamp->skew : 0);
}

static void lock_group(struct edit *edit)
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

/* A node's own marker follows from its stamp. A group's is read, and is as its stamp if missing. */
static int load(struct edit *edit, bool locks)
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
                                           .until = answered_until(stamp),
                                           .error = -facts.error,
                                           .since = stamp->mtime,
                                           .size = stamp->size,
                                           .nodes = stamp->nodes,
                                           .lessee = BBV_NO_LESSEE,
                                           .yields = bbv_ledger_signals(edit->ledger)->yields};
    return error == -ENODATA ? 0 : error;
}

/* Writes the marker, and the first time learns the destination's clock from that. */
static int store(struct edit *edit, bool must_exist)
{
    int64_t set_at;
    int error =
        bbv_marker_write(edit->fd, &edit->marker, must_exist, edit->stamp.skew ? NULL : &set_at);
    if (!error && !edit->stamp.skew)
        edit->stamp.skew = (set_at - bbv_now() + (set_at % BBV_SECOND ? 0 : BBV_SECOND)) | 1;
    edit->stamp.has_marker |= !error;
    return error;
}

/* Where times are whole seconds, a rewrite within the same second would not show. So the time is
 * set back by one, which the job's own next write undoes. */
static int look_at(struct edit *edit)
{
    struct stat status;
    if (fstat(edit->fd, &status))
        return bbv_errno();
    struct timespec earlier = {status.st_mtim.tv_sec - 1, 0};
    if (!status.st_mtim.tv_nsec && !status.st_ctim.tv_nsec &&
        bbv_nanoseconds(status.st_mtim) > bbv_now() + edit->stamp.skew - 2 * BBV_SECOND &&
        bbv_nanoseconds(status.st_mtim) != edit->stamp.mtime &&
        !utimensat(AT_FDCWD, bbv_alias_of(edit->fd).text,
                   (struct timespec[]){{0, UTIME_OMIT}, earlier}, 0))
        status.st_mtim = earlier;
    edit->stamp.mtime = bbv_nanoseconds(status.st_mtim);
    edit->stamp.size = status.st_size;
    return 0;
}

static void put_stamp_in_marker(struct edit *edit)
{
    edit->marker.since = edit->stamp.mtime;
    edit->marker.size = edit->stamp.size;
    edit->marker.until = answered_until(&edit->stamp);
    edit->marker.lessee = edit->stamp.lease ? edit->stamp.node : BBV_NO_LESSEE;
}

static int note_path(const struct edit *edit)
{
    char path[PATH_MAX];
    int error = bbv_path_of(edit->fd, path);
    if (!error)
        bbv_ledger_set_path(edit->ledger, path);
    return error;
}

/* A change that is under way took no lease, since none mattered when it began. */
static int mark_anew(struct edit *edit, enum bbv_mark mark)
{
    int error = note_path(edit);
    for (bool stored = false; !error && !stored;) {
        struct bbv_changes changes = bbv_ledger_changes(edit->ledger);
        edit->stamp.mark = mark;
        edit->stamp.lease =
            changes.under_way || edit->stamp.lease > bbv_now() ? bbv_now() + LEASE : 0;
        if ((error = look_at(edit)) || (error = load(edit, false)))
            break;
        edit->marker.mark = mark;
        put_stamp_in_marker(edit);
        bool leased = edit->stamp.lease;
        bool knew_clock = edit->stamp.skew;
        if ((error = store(edit, false)))
            break;
        stored = (knew_clock || !leased) &&
                 bbv_ledger_set_stamp(edit->ledger, &edit->stamp, leased ? NULL : &changes);
        edit->stamp.lease = bbv_now() + LEASE;
    }
    return error;
}

int bbv_mark_open(struct bbv_ledger *ledger, int fd, bool yields)
{
    struct edit edit;
    int error = begin(&edit, ledger, fd);
    if (error)
        return error;
    bool changed = yields && !atomic_exchange(&bbv_ledger_signals(ledger)->yields, true);
    return end(&edit,
               edit.stamp.mark < BBV_MARK_OPEN || changed ? mark_anew(&edit, BBV_MARK_OPEN) : 0);
}

int bbv_mark_present(struct bbv_ledger *ledger, int fd)
{
    struct edit edit;
    int error = begin(&edit, ledger, fd);
    return error ? error : end(&edit, edit.stamp.mark ? 0 : mark_anew(&edit, BBV_MARK_IDLE));
}

int bbv_mark_group(struct bbv_ledger *ledger, int fd, bool writes, bool yields)
{
    struct edit edit;
    int error = begin(&edit, ledger, fd);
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
    return end(&edit, error || !writes ? error : mark_anew(&edit, BBV_MARK_OPEN));
}

void bbv_mark_as(struct bbv_ledger *ledger, int fd, enum bbv_mark mark, bool writes)
{
    BBV_REQUIRE(mark > BBV_MARK_OPEN);
    struct edit edit;
    if (begin(&edit, ledger, fd))
        return;
    if (edit.stamp.mark >= BBV_MARK_OPEN) {
        edit.stamp.mark = mark;
        bbv_ledger_set_stamp(ledger, &edit.stamp, NULL);
        /* One node's sign of life does for its group, and none hides another's failure. */
        bool needless =
            !writes || load(&edit, false) ||
            (edit.stamp.nodes && mark == BBV_MARK_CLOSED &&
             (edit.marker.mark == BBV_MARK_FAILED ||
              (edit.marker.mark == mark && bbv_now() - edit.marker.written_at < BBV_SECOND)));
        if (!needless && (!edit.stamp.nodes || !load(&edit, true))) {
            edit.marker.mark = mark;
            edit.marker.error = -bbv_ledger_facts(ledger).error;
            edit.marker.host[0] = '\0';
            store(&edit, true);
        }
    }
    end(&edit, 0);
}

static bool changed_by_others(const struct edit *edit)
{
    const struct bbv_stamp *stamp = &edit->stamp;
    const struct bbv_marker *marker = &edit->marker;
    struct bbv_claim claim = {.since = stamp->nodes ? marker->since : stamp->mtime,
                              .until = stamp->nodes ? marker->until : answered_until(stamp),
                              .size = stamp->nodes ? marker->size : stamp->size,
                              .at_rest = !stamp->lease && !stamp->group};
    struct stat status;
    return fstat(edit->fd, &status) ||
           bbv_doubt(claim,
                     (struct bbv_evidence){0, bbv_nanoseconds(status.st_mtim), status.st_size});
}

/* The first node stamps what nobody has a lease for. */
static bool may_stamp_for_group(const struct edit *edit, bool lives)
{
    const struct bbv_marker *marker = &edit->marker;
    return marker->lessee == edit->stamp.node ||
           (lives && !edit->stamp.node &&
            (marker->lessee == BBV_NO_LESSEE || marker->until < bbv_now() + edit->stamp.skew));
}

static int stamp(struct edit *edit, bool lives)
{
    struct bbv_ledger *ledger = edit->ledger;
    struct bbv_stamp old = edit->stamp;
    struct bbv_changes changes = bbv_ledger_changes(ledger);
    struct bbv_sharing sharing = bbv_ledger_sharing(ledger);
    if (old.mark == BBV_MARK_NONE || changes.under_way)
        return 0;
    /* Another node's lease is not for this one to end. */
    int error = old.nodes ? load(edit, false) : 0;
    if (old.nodes && !error && may_stamp_for_group(edit, lives))
        error = load(edit, true);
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
        (!old.nodes && load(edit, false)))
        return 0;
    put_stamp_in_marker(edit);
    return edit->exists ? store(edit, true) : 0;
}

void bbv_stamp(struct bbv_ledger *ledger, int fd, bool lives)
{
    struct edit edit;
    if (bbv_ledger_mark(ledger) && !begin(&edit, ledger, fd))
        end(&edit, stamp(&edit, lives));
}

void bbv_mark_yielded(struct bbv_ledger *ledger, int fd)
{
    BBV_REQUIRE(bbv_ledger_sharing(ledger).contested);
    struct edit edit;
    if (begin(&edit, ledger, fd))
        return;
    int error = edit.stamp.nodes ? load(&edit, true) : stamp(&edit, true);
    if (!error && edit.stamp.nodes) {
        edit.marker.mark = BBV_MARK_IDLE;
        store(&edit, true);
    }
    end(&edit, 0);
}

void bbv_expect_size(struct bbv_ledger *ledger, int fd, int64_t size)
{
    struct edit edit;
    bbv_ledger_know_size(ledger, 0);
    if (!bbv_changes_matter(bbv_ledger_mark(ledger)) || begin(&edit, ledger, fd))
        return;
    size = bbv_max(size, 0);
    if (!load(&edit, true) && edit.marker.size > size) {
        edit.marker.size = size;
        store(&edit, true);
    }
    edit.stamp.size = bbv_min(edit.stamp.size, size);
    bbv_ledger_set_stamp(ledger, &edit.stamp, NULL);
    end(&edit, 0);
}

static int forget(struct edit *edit)
{
    bbv_ledger_signals(edit->ledger)->yields = false;
    return bbv_ledger_set_stamp(edit->ledger, &(struct bbv_stamp){.skew = edit->stamp.skew}, NULL)
               ? 0
               : -EBUSY;
}

int bbv_unmark(struct bbv_ledger *ledger, int fd, bool writes)
{
    struct edit edit;
    int error = begin(&edit, ledger, fd);
    if (error)
        return error;
    edit.stamp.mark = bbv_min(edit.stamp.mark, BBV_MARK_IDLE);
    if (!bbv_ledger_set_stamp(ledger, &edit.stamp, NULL))
        return end(&edit, -EBUSY);
    if (writes && edit.stamp.has_marker)
        error = bbv_marker_remove(fd, bbv_marker_id(ledger));
    return end(&edit, error ? error : forget(&edit));
}

/* In format 1 each node of a group had a marker, and answered for the times of the others. */
struct siblings {
    int fd;
    int64_t group, until;
    bool busy;
};

static int survey_sibling(void *context, const struct bbv_marker *marker)
{
    struct siblings *siblings = context;
    if (marker->group == siblings->group) {
        siblings->busy |= marker->mark != BBV_MARK_IDLE;
        siblings->until = bbv_max(siblings->until, marker->until);
    }
    return 0;
}

static int remove_sibling(void *context, const struct bbv_marker *marker)
{
    const struct siblings *siblings = context;
    return marker->group == siblings->group ? bbv_marker_remove(siblings->fd, marker->id) : 0;
}

static int finish_among_siblings(struct edit *edit)
{
    struct siblings siblings = {.fd = edit->fd, .group = edit->stamp.group};
    edit->marker.mark = BBV_MARK_IDLE;
    int error = store(edit, true);
    error = error ? error : bbv_marker_each(edit->fd, survey_sibling, &siblings);
    return error || siblings.busy ? error : bbv_marker_each(edit->fd, remove_sibling, &siblings);
}

static int finish_in_group(struct edit *edit)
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
            return bbv_marker_remove(edit->fd, marker->id);
        int error = kept ? 0 : store(edit, true);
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
    struct edit edit;
    if (!bbv_ledger_mark(ledger))
        return 0;
    int error = begin(&edit, ledger, fd);
    if (error)
        return error;
    if (edit.stamp.group && edit.stamp.lease)
        stamp(&edit, false);
    if (!(error = load(&edit, !edit.locked)) && edit.exists)
        error = edit.stamp.nodes   ? finish_in_group(&edit)
                : edit.stamp.group ? finish_among_siblings(&edit)
                                   : bbv_marker_remove(fd, edit.marker.id);
    return end(&edit, error && error != -ENODATA ? error : forget(&edit));
}

static int extend_lease(struct edit *edit, int64_t needed, bool vouched, bool for_all)
{
    struct bbv_stamp *stamp = &edit->stamp;
    struct bbv_marker *marker = &edit->marker;
    if (stamp->mark < BBV_MARK_OPEN || (stamp->lease >= needed && !for_all))
        return 0;
    /* One lease does for all the nodes of a group, however many they are. */
    int error = load(edit, for_all);
    if (!error && stamp->nodes && stamp->skew && edit->exists &&
        marker->lessee == BBV_MANY_LESSEES && marker->until - stamp->skew >= needed) {
        stamp->lease = marker->until - stamp->skew;
        return 0;
    }
    if (error || (stamp->nodes && !for_all && (error = load(edit, true))))
        return error;
    if (!edit->exists && stamp->has_marker && (!vouched || stamp->nodes))
        return -ENODATA;
    /* The first write tells how far the destination's clock is from this node's. */
    if (!stamp->skew && (error = store(edit, edit->exists)))
        return error;
    bool taken = marker->lessee != BBV_NO_LESSEE && marker->lessee != stamp->node &&
                 marker->until > bbv_now() + stamp->skew;
    marker->lessee = taken || for_all ? BBV_MANY_LESSEES : stamp->node;
    stamp->lease = needed + LEASE / 2;
    marker->until = bbv_max(marker->until, answered_until(stamp));
    return store(edit, edit->exists && !vouched);
}

static int lease_until(struct bbv_ledger *ledger, int fd, int64_t needed, bool vouched)
{
    struct edit edit;
    if (!bbv_changes_matter(bbv_ledger_mark(ledger)) || bbv_ledger_stamp(ledger).lease >= needed)
        return 0;
    int error = begin(&edit, ledger, fd);
    if (error)
        return error;
    error = extend_lease(&edit, needed, vouched, false);
    if (error != -ENODATA)
        bbv_ledger_set_stamp(ledger, &edit.stamp, NULL);
    return end(&edit, error);
}

void bbv_change_begin(struct bbv_ledger *ledger)
{
    bbv_ledger_count_change(ledger, true);
}

static int64_t needed_for(int64_t bytes)
{
    return bbv_now() + LEASE / 2 +
           bbv_min(bytes, LONGEST_LEASE / SLOWEST_NANOSECONDS_PER_BYTE) *
               SLOWEST_NANOSECONDS_PER_BYTE;
}

bool bbv_change_covered(struct bbv_ledger *ledger, int64_t bytes)
{
    return !bbv_changes_matter(bbv_ledger_mark(ledger)) ||
           bbv_ledger_stamp(ledger).lease >= needed_for(bytes);
}

int64_t bbv_lease_for_group(struct bbv_ledger *ledger, int fd, int64_t bytes)
{
    struct edit edit;
    if (!bbv_ledger_stamp(ledger).nodes || begin(&edit, ledger, fd))
        return 0;
    int error = extend_lease(&edit, needed_for(bytes), true, true);
    return end(&edit, error) ? 0 : bbv_max(edit.stamp.lease - bbv_now(), 0);
}

void bbv_lease_share(struct bbv_ledger *ledger, int64_t until)
{
    if (bbv_ledger_lock(ledger, BBV_LOCK_MARKER, F_WRLCK, true))
        return;
    struct bbv_stamp stamp = bbv_ledger_stamp(ledger);
    stamp.lease = bbv_max(stamp.lease, until);
    if (stamp.nodes)
        bbv_ledger_set_stamp(ledger, &stamp, NULL);
    bbv_ledger_unlock(ledger, BBV_LOCK_MARKER);
}

/* Without its lease a change is still right; only a recovery would be more careful than need be. */
int bbv_change_renew(struct bbv_ledger *ledger, int fd, int64_t bytes, bool vouched)
{
    return lease_until(ledger, fd, needed_for(bytes), vouched) == -ENODATA && !vouched
               ? bbv_refuse(ledger, "it has been replaced or modified")
               : 0;
}

void bbv_change_end(struct bbv_ledger *ledger, int fd)
{
    /* The change may have taken longer than its lease. */
    if (bbv_changes_matter(bbv_ledger_mark(ledger)) && bbv_ledger_stamp(ledger).lease &&
        bbv_ledger_facts(ledger).error != BBV_DOUBT)
        lease_until(ledger, fd, bbv_now(), false);
    bbv_ledger_count_change(ledger, false);
}

int bbv_refuse(struct bbv_ledger *ledger, const char *reason)
{
    char problem[BBV_PROBLEM_BYTES];
    snprintf(problem, sizeof problem, "%s since its data was staged", reason);
    bbv_ledger_fail(ledger, BBV_DOUBT, problem);
    return BBV_DOUBT;
}

int bbv_examine(struct bbv_ledger *ledger, int fd)
{
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    struct bbv_stamp stamp = bbv_ledger_stamp(ledger);
    struct bbv_marker marker = {0};
    struct siblings siblings = {.group = stamp.group};
    /* The time is read first: another node takes its lease before it changes the file. */
    struct stat status;
    int error = fstat(fd, &status) ? bbv_errno()
                : stamp.has_marker ? bbv_marker_read(fd, bbv_marker_id(ledger), &marker)
                                   : 0;
    bool fenced = error == -ENODATA || facts.superseded;
    if (!error && stamp.has_marker && stamp.group && !stamp.nodes)
        error = bbv_marker_each(fd, survey_sibling, &siblings);
    if (error && error != -ENODATA) {
        bbv_ledger_fail(ledger, error, NULL);
        return error;
    }
    struct bbv_claim claim = {.inode = facts.inode,
                              .since = stamp.nodes ? marker.since : stamp.mtime,
                              .until = bbv_max(bbv_max(marker.until, siblings.until),
                                               stamp.nodes ? 0 : answered_until(&stamp)),
                              .size = stamp.nodes ? marker.size : stamp.size,
                              .at_rest =
                                  !stamp.lease && !stamp.group && marker.until <= stamp.mtime,
                              .fenced = fenced};
    const char *doubt =
        bbv_doubt(claim, (struct bbv_evidence){(int64_t)status.st_ino,
                                               bbv_nanoseconds(status.st_mtim), status.st_size});
    return doubt ? bbv_refuse(ledger, doubt) : 0;
}
