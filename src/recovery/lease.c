#include "recovery/lease.h"

#include "order/doubt.h"
#include "recovery/contents.h"
#include "recovery/edit.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define SLOWEST_NANOSECONDS_PER_BYTE 50
#define OVERRUN (2 * BBV_SECOND)
#define RECENT (60 * BBV_SECOND)
#define LONGEST_LEASE (3600 * BBV_SECOND)

static int extend_lease(struct bbv_edit *edit, int64_t needed, bool vouched, bool for_all)
{
    struct bbv_stamp *stamp = &edit->stamp;
    struct bbv_marker *marker = &edit->marker;
    if (stamp->mark < BBV_MARK_OPEN || (stamp->lease >= needed && !for_all))
        return 0;
    /* One lease does for all the nodes of a group, however many they are. */
    int error = bbv_edit_load(edit, for_all);
    if (!error && stamp->nodes && stamp->skew && edit->exists &&
        marker->lessee == BBV_MANY_LESSEES && marker->until - stamp->skew >= needed) {
        stamp->lease = marker->until - stamp->skew;
        return 0;
    }
    if (error || (stamp->nodes && !for_all && (error = bbv_edit_load(edit, true))))
        return error;
    if (!edit->exists && stamp->has_marker && (!vouched || stamp->nodes))
        return -ENODATA;
    /* The first write tells how far the destination's clock is from this node's. */
    if (!stamp->skew && (error = bbv_edit_store(edit, edit->exists)))
        return error;
    bool taken = marker->lessee != BBV_NO_LESSEE && marker->lessee != stamp->node &&
                 marker->until > bbv_now() + stamp->skew;
    marker->lessee = taken || for_all ? BBV_MANY_LESSEES : stamp->node;
    stamp->lease = needed + BBV_LEASE / 2;
    marker->until = bbv_max(marker->until, bbv_answered_until(stamp));
    return bbv_edit_store(edit, edit->exists && !vouched);
}

static int lease_until(struct bbv_ledger *ledger, int fd, int64_t needed, bool vouched)
{
    struct bbv_edit edit;
    if (!bbv_changes_matter(bbv_ledger_mark(ledger)) || bbv_ledger_stamp(ledger).lease >= needed)
        return 0;
    int error = bbv_edit_begin(&edit, ledger, fd);
    if (error)
        return error;
    error = extend_lease(&edit, needed, vouched, false);
    if (!error)
        bbv_ledger_set_stamp(ledger, &edit.stamp, NULL);
    return bbv_edit_end(&edit, error);
}

void bbv_change_begin(struct bbv_ledger *ledger)
{
    bbv_ledger_count_change(ledger, true);
}

static int64_t needed_for(int64_t bytes)
{
    return bbv_now() + BBV_LEASE / 2 +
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
    struct bbv_edit edit;
    if (!bbv_ledger_stamp(ledger).nodes || bbv_edit_begin(&edit, ledger, fd))
        return 0;
    int error = extend_lease(&edit, needed_for(bytes), true, true);
    return bbv_edit_end(&edit, error) ? 0 : bbv_max(edit.stamp.lease - bbv_now(), 0);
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

/* A change without its lease would later be taken for a stranger's. A job goes on all the same, but
 * no longer leaves data behind when it closes the file. */
int bbv_change_renew(struct bbv_ledger *ledger, int fd, int64_t bytes, bool vouched)
{
    int error = lease_until(ledger, fd, needed_for(bytes), vouched);
    if (!error || !bbv_ledger_stamp(ledger).has_marker)
        return 0;
    if (vouched)
        bbv_ledger_signals(ledger)->unleased = true;
    return vouched             ? 0
           : error == -ENODATA ? bbv_refuse(ledger, "it has been replaced or modified")
                               : error;
}

void bbv_change_end(struct bbv_ledger *ledger, int fd)
{
    /* The change may have taken longer than its lease. */
    if (bbv_changes_matter(bbv_ledger_mark(ledger)) && bbv_ledger_stamp(ledger).lease &&
        bbv_ledger_facts(ledger).error != BBV_DOUBT)
        lease_until(ledger, fd, bbv_now(), false);
    bbv_ledger_count_change(ledger, false);
}

void bbv_changes_done(struct bbv_ledger *ledger, int fd)
{
    struct bbv_changes changes = bbv_ledger_changes(ledger);
    struct bbv_glance glance;
    if (!changes.under_way && !bbv_ledger_stamp(ledger).group && !bbv_glance_afresh(fd, &glance))
        bbv_ledger_note_left_at(ledger, glance.modified_at, &changes);
}

int bbv_refuse(struct bbv_ledger *ledger, const char *reason)
{
    char problem[BBV_PROBLEM_BYTES];
    snprintf(problem, sizeof problem, "%s since its data was staged", reason);
    bbv_ledger_fail(ledger, BBV_DOUBT, problem);
    return BBV_DOUBT;
}

/* `*leased` says whether another node has had a lease lately, and `*in_lease` whether the
 * file has changed since its stamp. */
static int find_doubt(struct bbv_ledger *ledger, int fd, const char **doubt, bool *leased,
                      bool *in_lease)
{
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    struct bbv_stamp stamp = bbv_ledger_stamp(ledger);
    struct bbv_marker marker = {0};
    struct bbv_siblings siblings = {.group = stamp.group};
    /* The time is read first: another node takes its lease before it changes the file. */
    struct stat status;
    int error = fstat(fd, &status) ? bbv_errno()
                : stamp.has_marker ? bbv_marker_read(fd, bbv_marker_id(ledger), &marker)
                                   : 0;
    bool fenced = error == -ENODATA || facts.superseded;
    if (!error && stamp.has_marker && stamp.group && !stamp.nodes)
        error = bbv_marker_each(fd, bbv_survey_sibling, &siblings);
    if (error && error != -ENODATA) {
        bbv_ledger_fail(ledger, error, NULL);
        return error;
    }
    struct bbv_claim claim = {.inode = facts.inode,
                              .since = stamp.nodes ? marker.since : stamp.mtime,
                              .until = bbv_max(bbv_max(marker.until, siblings.until),
                                               stamp.nodes ? 0 : bbv_answered_until(&stamp)),
                              .size = stamp.nodes ? marker.size : stamp.size,
                              .at_rest =
                                  !stamp.lease && !stamp.group && marker.until <= stamp.mtime,
                              .fenced = fenced};
    int64_t left_at = bbv_ledger_changes(ledger).left_at;
    claim.until = left_at ? left_at : claim.until;
    *leased = stamp.nodes && !fenced && marker.lessee != BBV_NO_LESSEE &&
              marker.written_at > bbv_now() - RECENT;
    *doubt =
        bbv_doubt(claim, (struct bbv_evidence){(int64_t)status.st_ino,
                                               bbv_nanoseconds(status.st_mtim), status.st_size});
    *in_lease = bbv_nanoseconds(status.st_mtim) != claim.since;
    return 0;
}

/* A write may outlast its lease, which its node then extends. */
int bbv_examine(struct bbv_ledger *ledger, int fd)
{
    for (int64_t began = bbv_now();; bbv_sleep(OVERRUN / 20)) {
        const char *doubt = NULL;
        bool leased = false;
        bool in_lease = false;
        int error = find_doubt(ledger, fd, &doubt, &leased, &in_lease);
        /* The next cut forgets what this goes by. */
        if (!error && !doubt && in_lease && bbv_contents_changed(ledger, fd)) {
            bbv_ledger_supersede(ledger);
            return bbv_refuse(ledger, "it has been modified");
        }
        if (error || !doubt)
            return error;
        if (!leased || bbv_now() - began > OVERRUN)
            return bbv_refuse(ledger, doubt);
    }
}
