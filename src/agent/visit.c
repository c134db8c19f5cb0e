#include "agent/visit.h"

#include "agent/recall.h"
#include "agent/settle.h"
#include "recovery/drain.h"
#include "recovery/marker.h"
#include "recovery/strangers.h"
#include "store/pending.h"
#include "store/stamp.h"

static int visit_held(struct bbv_ledger *ledger, int fd, enum bbv_purpose purpose)
{
    if (purpose == BBV_TO_OPEN)
        bbv_sharing_add_descriptor(ledger);
    int settled = purpose == BBV_TO_LOOK ? bbv_settle(ledger, fd, BBV_EVERYTHING, false)
                                         : bbv_settle_unordered(ledger, fd);
    /* The change is the job's own. A group marks the file anew before it stages again. */
    if ((purpose == BBV_TO_CHANGE || purpose == BBV_TO_DESTROY) &&
        !bbv_ledger_stamp(ledger).nodes) {
        bbv_change_begin(ledger);
        bbv_change_renew(ledger, fd, 0, true);
        bbv_expect_size(ledger, fd, 0);
        bbv_change_end(ledger, fd);
    }
    bbv_ledger_signals(ledger)->posix_flushes += settled == BBV_LANDED;
    return settled < 0 ? settled : settled == BBV_LANDED;
}

static int visit_closed(struct bbv_ledger *ledger, enum bbv_purpose purpose)
{
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    /* A file in doubt is somebody else's by now, and was warned of. */
    if (facts.error == BBV_DOUBT || facts.superseded ||
        (!bbv_ledger_holds_data(ledger) && bbv_ledger_mark(ledger) <= BBV_MARK_IDLE))
        return 0;
    int error = bbv_recover(ledger, (struct bbv_recovery){0});
    if (error)
        bbv_warn_kept(ledger, error);
    if (error && purpose == BBV_TO_DESTROY)
        bbv_ledger_supersede(ledger);
    return error && error != BBV_DOUBT ? error : 1;
}

int bbv_visit_ledger(struct bbv_staging *staging, int fd, enum bbv_purpose purpose, int64_t *own)
{
    struct bbv_identity identity;
    struct bbv_ledger *ledger;
    int result = bbv_identify(fd, &identity);
    result =
        result ? result : bbv_ledger_open(&ledger, staging, bbv_ledger_name(identity).text, NULL);
    /* Of a ledger that is not ours to read, the marker is left to warn. */
    if (result)
        return result == -ENOENT || result == -EPERM || result == -EPROTONOSUPPORT ||
                       result == -EBADMSG
                   ? 0
                   : result;
    bool held = bbv_ledger_has_other(ledger, BBV_HOLDER);
    result = held ? visit_held(ledger, fd, purpose) : visit_closed(ledger, purpose);
    /* The ranks may be closing the file, and leaving other nodes or its signing to the marker. */
    struct bbv_stamp stamp = bbv_ledger_stamp(ledger);
    if (held && !bbv_ledger_signals(ledger)->signature &&
        !(stamp.nodes && stamp.mark == BBV_MARK_CLOSED))
        *own = bbv_marker_id(ledger);
    bbv_ledger_close(ledger);
    return result < 0 && purpose == BBV_TO_DESTROY ? 1 : result;
}

/* The other nodes' ranks may live on, or be dead with their agents at work. */
static int finish_everywhere(struct bbv_ledger *ledger)
{
    struct bbv_stamp stamp = bbv_ledger_stamp(ledger);
    /* A node that has finished no longer answers; the marker tells of the rest. */
    bool all = !stamp.nodes || bbv_ask_all(ledger, BBV_ASK_ALL_STOP) >= 0;
    int error = bbv_recover(ledger, (struct bbv_recovery){.leave_to_agent = true});
    if (error)
        bbv_warn_kept(ledger, error);
    return error || all ? error : bbv_strangers_await_at(bbv_ledger_facts(ledger).path, false);
}

struct ending {
    struct bbv_staging *staging;
    bool dies;
};

static int finish(void *context, const char *name)
{
    const struct ending *ending = context;
    struct bbv_ledger *ledger;
    int error = bbv_ledger_open(&ledger, ending->staging, name, NULL);
    if (error)
        return error == -ENOENT ? 0 : error;
    /* A file in doubt is somebody else's by now. */
    struct bbv_facts facts = bbv_ledger_facts(ledger);
    if (bbv_ledger_has_other(ledger, BBV_HOLDER)
            ? ending->dies
            : facts.path[0] && facts.error != BBV_DOUBT && !facts.superseded)
        error = finish_everywhere(ledger);
    bbv_ledger_close(ledger);
    return error;
}

int bbv_visit_all(struct bbv_staging *staging, bool dies)
{
    return bbv_staging_each(staging, BBV_LEDGER_SUFFIX, finish, &(struct ending){staging, dies});
}
