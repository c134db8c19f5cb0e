#include "land/land.h"

#include "base/system.h"
#include "recovery/marker.h"

#include <fcntl.h>
#include <unistd.h>

/* A larger window gains nothing unless the stripes are larger, and falls out of the cache. */
#define GOOD_WINDOW (4 * BBV_MIB - 512 * BBV_KIB)
#define DEFAULT_WINDOW (16 * BBV_MIB)
#define WORTH_A_DESCRIPTOR (2 * BBV_MIB)

struct bbv_tiling bbv_tile(struct bbv_span span, int64_t writers, int64_t stripe, int64_t most)
{
    most = most > 0 ? most : DEFAULT_WINDOW;
    int64_t unit = bbv_min(stripe > 0 ? stripe : BBV_PAGE, most);
    int64_t share = (span.hi - bbv_round_down(span.lo, unit) + writers - 1) / writers;
    int64_t size = bbv_round_up(bbv_max(bbv_min(share, GOOD_WINDOW), 1), unit);
    return (struct bbv_tiling){bbv_min(size, bbv_round_down(most, unit)), unit};
}

int bbv_take_writer_lock(struct bbv_ledger *ledger, short type, bool wait)
{
    int error = bbv_ledger_lock(ledger, BBV_LOCK_WRITER, type, false);
    if (error != -EAGAIN)
        return error;
    ledger->live->wanted++;
    return wait ? bbv_ledger_lock(ledger, BBV_LOCK_WRITER, type, true) : error;
}

static bool set_direct(int fd, bool direct)
{
    int flags = fcntl(fd, F_GETFL);
    return flags >= 0 && !(flags & O_DIRECT) == direct && !fcntl(fd, F_SETFL, flags ^ O_DIRECT);
}

/* FUSE sends a buffered write a piece at a time, through a page cache that nobody will read; with
 * O_DIRECT it is twice as fast. Setting the flag after the open leaves the server its own cache. */
int bbv_land_descriptor(int fd, int64_t bytes, bool disposable)
{
    if (bytes < WORTH_A_DESCRIPTOR || !bbv_on_fuse(fd))
        return fd;
    int own = disposable ? fd : bbv_reopen(fd, O_WRONLY);
    if (own >= 0)
        set_direct(own, true);
    return own < 0 ? fd : own;
}

int bbv_land_write(int fd, const void *data, struct bbv_span extent)
{
    int error = bbv_write_fully(fd, data, extent.hi - extent.lo, extent.lo);
    return error == -EINVAL && set_direct(fd, false) ? bbv_land_write(fd, data, extent) : error;
}

int bbv_land_finish(struct bbv_ledger *ledger, int fd, bool durably, int error, const char *problem)
{
    /* A sync promises before it reads this flag, so one of the two sees the other. */
    ledger->live->unflushed = true;
    durably |= ledger->file->durable;
    error = error ? error : bbv_flush_client(fd, durably);
    ledger->live->unflushed = error || !durably;
    if (error)
        bbv_ledger_fail(ledger, error, problem);
    return error ? error : bbv_ledger_mark_landed(ledger);
}

static int write_window(struct bbv_ledger *ledger, const struct bbv_landing *landing, int fd,
                        const struct bbv_window *window, int64_t *bytes)
{
    /* A node that is not told of this data may be sieving over it, under this kind of lock. */
    bool locked = ledger->live->loose && !bbv_lock(landing->fd, F_WRLCK, window->span, true);
    int error = 0;
    for (struct bbv_span extent = bbv_window_extent(window, window->span.lo);
         !error && !bbv_span_empty(extent); extent = bbv_window_extent(window, extent.hi)) {
        int64_t length = extent.hi - extent.lo;
        if (!landing->copy)
            bbv_change_renew(ledger, landing->fd, length);
        error = bbv_land_write(fd, bbv_window_data(window, extent.lo), extent);
        *bytes += length;
    }
    if (locked)
        bbv_lock(landing->fd, F_UNLCK, window->span, false);
    return error;
}

static int write_windows(struct bbv_ledger *ledger, const struct bbv_landing *landing,
                         struct bbv_merge *merge)
{
    struct bbv_tiling tiling = bbv_tile(merge->span, 1, ledger->live->stripe, ledger->live->window);
    struct bbv_window window;
    int error = bbv_window_create(&window, tiling.size);
    int fd = bbv_land_descriptor(landing->fd, merge->bytes, false);
    for (int64_t at = bbv_merge_next(merge, 0, tiling.unit); !error && at < BBV_LIMIT;) {
        bbv_window_move(&window, (struct bbv_span){at, at + tiling.size});
        bbv_merge_visit(merge, window.span, bbv_window_paint, &window);
        int64_t bytes = 0;
        error = write_window(ledger, landing, fd, &window, &bytes);
        ledger->live->landed_bytes += bytes;
        at = bbv_merge_next(merge, window.span.hi, tiling.unit);
        if (!error && landing->proceed && !landing->proceed(landing->context, bytes) &&
            at < BBV_LIMIT && !(error = bbv_flush_client(landing->fd, false))) {
            bbv_ledger_mark_frontier(ledger, at);
            error = -EINTR;
        }
    }
    bbv_window_destroy(&window);
    if (fd != landing->fd && close(fd))
        error = bbv_errno();
    return error;
}

static int open_merge(struct bbv_ledger *ledger, const struct bbv_landing *landing,
                      struct bbv_merge *merge)
{
    /* Write-back finishes what it began before it cuts again, or it might never get to the end. */
    if (!landing->proceed || !ledger->live->resumable)
        bbv_ledger_cut(ledger);
    if (landing->copy)
        ledger->file->frontier = 0;
    if (landing->only_if_long && !ledger->live->resumable) {
        int error = bbv_merge_open(merge, ledger, (struct bbv_merge_options){0});
        if (error || !bbv_extents_long(merge->bytes, merge->extents))
            return error ? error : -EAGAIN;
        bbv_merge_close(merge);
    }
    return bbv_merge_open(merge, ledger, (struct bbv_merge_options){0, 1, landing->skip_damaged});
}

static void release_landed(struct bbv_ledger *ledger)
{
    for (int64_t i = 0; i < ledger->file->slot_count; i++)
        bbv_ledger_release(ledger, i);
}

int bbv_land(struct bbv_ledger *ledger, const struct bbv_landing *landing)
{
    if (!bbv_ledger_holds_data(ledger))
        return 0;
    /* An exchange at close leaves the records that it has replaced. */
    release_landed(ledger);
    struct bbv_merge merge;
    int error = open_merge(ledger, landing, &merge);
    if (landing->copy) {
        error = error ? error : write_windows(ledger, landing, &merge);
        error = error ? error : bbv_flush_client(landing->fd, true);
        if (error == -EBADMSG)
            bbv_ledger_fail(ledger, error, merge.problem);
    } else if (error != -EAGAIN || !landing->only_if_long) {
        bbv_change_begin(ledger, landing->fd, 0);
        error = error ? error : write_windows(ledger, landing, &merge);
        if (error != -EINTR)
            error = bbv_land_finish(ledger, landing->fd, landing->durably, error, merge.problem);
        bbv_change_end(ledger);
    }
    bbv_merge_close(&merge);
    if (!error)
        release_landed(ledger);
    return error;
}

int bbv_drain(struct bbv_ledger *ledger, const struct bbv_landing *landing)
{
    int error = bbv_take_writer_lock(ledger, F_WRLCK, true);
    if (error)
        return error;
    bool resumed = landing->proceed && ledger->live->resumable;
    error = bbv_land(ledger, landing);
    if (!error && resumed && !landing->copy)
        error = bbv_land(ledger, landing);
    bbv_ledger_unlock(ledger, BBV_LOCK_WRITER);
    return error;
}
