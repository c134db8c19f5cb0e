#include "agent/settle.h"

#include "agent/peers.h"
#include "recovery/marker.h"
#include "recovery/recover.h"

#include <sys/stat.h>
#include <unistd.h>

static int64_t real_size(int fd)
{
    struct stat status;
    return fstat(fd, &status) ? 0 : status.st_size;
}

struct bbv_pending bbv_touched(struct bbv_ledger *ledger, int fd, struct bbv_span span, bool read)
{
    struct bbv_pending pending = bbv_ledger_pending(ledger, span);
    int64_t reach = bbv_min(span.hi, bbv_max(pending.end, pending.end_elsewhere));
    if (!read || span.lo >= reach || reach <= pending.real_size)
        return pending;
    int64_t size = real_size(fd);
    if (size < reach) {
        pending.touches |= pending.end >= reach;
        pending.touches_elsewhere |= pending.end < reach;
        pending.beyond_end = true;
        return pending;
    }
    bbv_ledger_enter(ledger);
    if (bbv_ledger_any_pending(ledger))
        ledger->live->real_size = reach;
    bbv_ledger_leave(ledger);
    return pending;
}

static int land_here(struct bbv_ledger *ledger, int fd)
{
    int writable = bbv_writable(fd);
    int error = writable < 0 ? writable : bbv_land(ledger, &(struct bbv_landing){.fd = writable});
    if (writable >= 0 && writable != fd)
        close(writable);
    return error;
}

int bbv_settle(struct bbv_ledger *ledger, int fd, struct bbv_span span, bool read, short lock)
{
    struct bbv_pending pending = bbv_touched(ledger, fd, span, read);
    int error = 0;
    if (pending.touches_elsewhere)
        error = bbv_peers_recall(ledger,
                                 pending.beyond_end ? (struct bbv_span){span.lo, BBV_LIMIT} : span);
    if (!error && lock != F_UNLCK && !pending.touches) {
        if ((error = bbv_take_writer_lock(ledger, lock, true)))
            return error;
        if (!bbv_ledger_pending(ledger, span).touches)
            return pending.touches_elsewhere;
        bbv_settle_release(ledger);
        pending.touches = true;
    }
    if (error || !pending.touches)
        return error ? error : pending.touches_elsewhere;

    if ((error = bbv_take_writer_lock(ledger, F_WRLCK, true)))
        return error;
    error = land_here(ledger, fd);
    if (error || lock == F_UNLCK)
        bbv_settle_release(ledger);
    return error ? error : 1;
}

void bbv_settle_release(struct bbv_ledger *ledger)
{
    bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
}

int64_t bbv_staged_size(struct bbv_ledger *ledger, int fd)
{
    struct bbv_pending pending = bbv_ledger_pending(ledger, BBV_NOTHING);
    if (pending.end_elsewhere <= pending.end)
        return pending.end;
    /* Another node may have landed its data and cut the file short since this one heard of it. */
    return bbv_peers_end(ledger, bbv_max(pending.end, real_size(fd)));
}

int bbv_settle_file(const struct bbv_staging *staging, const char *name, bool doomed)
{
    struct bbv_ledger ledger;
    int error = bbv_ledger_open(&ledger, staging, name, NULL);
    /* Of a ledger that is not ours to read, the marker is left to warn. */
    if (error == -ENOENT || error == -EPERM || error == -EPROTONOSUPPORT || error == -EBADMSG)
        return 0;
    if (error)
        return error;
    struct bbv_pending pending = bbv_ledger_pending(&ledger, BBV_NOTHING);
    if (pending.end_elsewhere && bbv_ledger_has_other(&ledger, BBV_HOLDER))
        error = bbv_peers_recall(&ledger, BBV_EVERYTHING);
    /* A file in doubt is somebody else's by now, and was warned of. */
    if (!error && ledger.file->error != -BBV_DOUBT && !ledger.file->superseded &&
        (pending.end || ledger.file->mark > BBV_MARK_IDLE)) {
        error = bbv_recover(&ledger, (struct bbv_recovery){0});
        if (error)
            bbv_warn_kept(&ledger, error);
        if (error && doomed && !bbv_ledger_has_other(&ledger, BBV_HOLDER))
            ledger.file->superseded = true;
    }
    bbv_ledger_close(&ledger);
    return error && error != BBV_DOUBT && !doomed ? error : pending.end || pending.end_elsewhere;
}
