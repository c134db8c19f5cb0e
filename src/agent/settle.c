#include "agent/settle.h"

#include "agent/recall.h"
#include "base/filesystem.h"
#include "base/text.h"
#include "order/rules.h"
#include "recovery/drain.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

/* More homes than this are asked through node 0. */
#define FEW_HOMES 16
#define LONGEST_CLOSE (10 * BBV_SECOND)

static bool cache_stale(const struct bbv_ledger *ledger)
{
    return bbv_ledger_signals(ledger)->bypassed != bbv_ledger_signals(ledger)->dropped;
}

bool bbv_may_be_due(const struct bbv_ledger *ledger)
{
    return bbv_ledger_any_pending(ledger) || bbv_ledger_sharing(ledger).homes_open ||
           cache_stale(ledger);
}

void bbv_refresh_cache(struct bbv_ledger *ledger, int fd)
{
    struct bbv_signals *signals = bbv_ledger_signals(ledger);
    int64_t bypassed = signals->bypassed;
    if (bypassed == signals->dropped)
        return;
    bbv_forget_cached(fd, BBV_EVERYTHING);
    signals->dropped = bypassed;
}

/* The span that an access must settle. */
static struct bbv_span widen(struct bbv_ledger *ledger, int fd, const struct bbv_sharing *sharing,
                             struct bbv_span span, bool read)
{
    struct bbv_pending pending = bbv_ledger_pending(ledger, span);
    if (!read || !bbv_read_may_fall_short(sharing, &pending, span, bbv_ledger_known_size(ledger)))
        return span;
    struct stat status;
    int64_t size = fstat(fd, &status) ? 0 : status.st_size;
    bbv_ledger_know_size(ledger, size);
    return bbv_span_to_read(span, size);
}

bool bbv_touches_here(struct bbv_ledger *ledger, int fd, struct bbv_span span, bool read)
{
    struct bbv_sharing sharing = bbv_ledger_sharing(ledger);
    sharing.homes_open = false;
    struct bbv_pending pending =
        bbv_ledger_pending(ledger, widen(ledger, fd, &sharing, span, read));
    return pending.touches || pending.touches_held || pending.touches_homed;
}

int bbv_land_here(struct bbv_ledger *ledger, int fd)
{
    int error = bbv_drain(ledger, (struct bbv_landing){.outlet.fd = fd}, BBV_VOUCHED);
    if (error && bbv_ledger_facts(ledger).error == error)
        bbv_warn_kept(ledger, error);
    return error ? error : BBV_LANDED;
}

static int complain(const struct bbv_ledger *ledger, int64_t answer)
{
    if (answer < 0)
        bbv_say(BBV_WARN, "%s: cannot recall staged data from another node: %s",
                bbv_ledger_facts(ledger).path, strerror((int)-answer));
    return (int)answer;
}

/* A node that does not answer may have closed the file, which this one is then about to do. */
static bool group_stays(struct bbv_ledger *ledger)
{
    for (int64_t began = bbv_now();
         bbv_ledger_signals(ledger)->closers && bbv_now() - began < LONGEST_CLOSE;)
        bbv_sleep(BBV_MILLISECOND);
    return bbv_ledger_sharing(ledger).members;
}

/* The node's ranks ask one after the other, and mostly find that the first has done it for all. */
static int forward_for(struct bbv_ledger *ledger)
{
    int error = bbv_ledger_lock(ledger, BBV_LOCK_RECALL, F_WRLCK, true);
    if (error)
        return error;
    error = bbv_ledger_sharing(ledger).holding
                ? (int)bbv_min(bbv_ask_all(ledger, BBV_ASK_ALL_FORWARD), 0)
                : 0;
    bbv_ledger_unlock(ledger, BBV_LOCK_RECALL);
    return error;
}

static int recall(struct bbv_ledger *ledger, struct bbv_span span, bool forwards)
{
    struct bbv_group group = bbv_ledger_group(ledger);
    int64_t stripe = group.homes.stripe;
    struct bbv_nodes homes = {
        bbv_home_of(group.homes, span.lo),
        bbv_min((span.hi - 1) / stripe - span.lo / stripe + 1, group.homes.count),
        group.homes.count, group.node};
    int64_t answer = homes.count > FEW_HOMES ? -EAGAIN : forwards ? forward_for(ledger) : 0;
    answer = answer ? answer : bbv_ask_nodes(ledger, homes, BBV_ASK_SETTLE, span);
    /* Whatever else stood in the way, it is enough that every node lands. */
    if (answer < 0 && answer != -ETIMEDOUT)
        answer = bbv_ask_all(ledger, BBV_ASK_ALL_LAND);
    if (answer < 0 && (group_stays(ledger) || bbv_ledger_mark(ledger) != BBV_MARK_CLOSED) &&
        (bbv_ledger_any_pending(ledger) || bbv_ledger_sharing(ledger).homes_open))
        return complain(ledger, answer);
    return answer > 0 ? BBV_LANDED : BBV_ASKED;
}

int bbv_settle(struct bbv_ledger *ledger, int fd, struct bbv_span span, bool read)
{
    if (bbv_span_empty(span) || !bbv_may_be_due(ledger))
        return BBV_NOTHING_DUE;
    struct bbv_sharing sharing = bbv_ledger_sharing(ledger);
    span = widen(ledger, fd, &sharing, span, read);
    struct bbv_pending pending = bbv_ledger_pending(ledger, span);
    struct bbv_duties duties = bbv_before_access(&sharing, &pending);
    int settled =
        duties.recall || duties.forward ? recall(ledger, span, duties.forward) : BBV_NOTHING_DUE;
    if (pending.touches_homed || pending.touches_held)
        bbv_forget_cached(fd, span);
    bbv_refresh_cache(ledger, fd);
    return settled >= 0 && bbv_ledger_pending(ledger, span).touches ? bbv_land_here(ledger, fd)
                                                                    : settled;
}

int bbv_settle_unordered(struct bbv_ledger *ledger, int fd)
{
    struct bbv_sharing sharing = bbv_ledger_sharing(ledger);
    struct bbv_pending pending = bbv_ledger_pending(ledger, BBV_EVERYTHING);
    int64_t answer =
        bbv_before_unordered(&sharing, &pending).stop ? bbv_ask_all(ledger, BBV_ASK_ALL_STOP) : 0;
    if (answer < 0 && group_stays(ledger))
        return complain(ledger, answer);
    bbv_refresh_cache(ledger, fd);
    return bbv_ledger_holds_data(ledger) ? bbv_land_here(ledger, fd)
           : answer > 0                  ? BBV_LANDED
                                         : BBV_NOTHING_DUE;
}

int bbv_settle_for_homes(struct bbv_ledger *ledger, struct bbv_span span)
{
    if (!bbv_ledger_sharing(ledger).holding)
        return 0;
    struct bbv_pending pending = bbv_ledger_pending(ledger, span);
    return bbv_before_homing(&pending).forward ? forward_for(ledger) : 0;
}

int64_t bbv_staged_end(struct bbv_ledger *ledger, int fd)
{
    struct bbv_pending pending = bbv_ledger_pending(ledger, BBV_NOTHING);
    bool elsewhere = bbv_ledger_sharing(ledger).homes_open || pending.held_end || pending.homed.hi;
    int64_t end = elsewhere ? bbv_ask_all(ledger, BBV_ASK_ALL_END) : pending.end;
    if (pending.held_end || pending.homed.hi)
        bbv_forget_cached(fd, BBV_NOTHING);
    bbv_refresh_cache(ledger, fd);
    if (end >= 0 && end < BBV_LIMIT)
        return end;
    return end == -ETIMEDOUT ? complain(ledger, end)
                             : bbv_min(bbv_settle(ledger, fd, BBV_EVERYTHING, false), 0);
}
