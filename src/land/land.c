#include "land/land.h"

#include "base/filesystem.h"
#include "land/exchange.h"

/* A larger window gains nothing unless the stripes are larger, and falls out of the cache. */
#define GOOD_WINDOW (4 * BBV_MIB - 512 * BBV_KIB)
#define DEFAULT_WINDOW (16 * BBV_MIB)

struct work {
    struct bbv_ledger *ledger;
    const struct bbv_landing *landing;
    const struct bbv_crew *crew;
    struct bbv_outlet outlet;
    struct bbv_merge merge;
    struct bbv_window window;
    struct bbv_exchange exchange;
    struct bbv_tiling tiling;
    bool exchanges;
    int64_t writers, place; /* the windows in a round, and which is this process's, or -1 */
    bool durably;
};

static const struct bbv_crew ALONE = {.nodes = 1, .node_size = 1};

struct bbv_tiling bbv_tile(struct bbv_span span, int64_t writers, int64_t stripe, int64_t most)
{
    most = most > 0 ? most : DEFAULT_WINDOW;
    int64_t unit = bbv_min(stripe > 0 ? stripe : BBV_PAGE, most);
    int64_t share = (span.hi - bbv_round_down(span.lo, unit) + writers - 1) / writers;
    int64_t size = bbv_round_up(bbv_max(bbv_min(share, GOOD_WINDOW), 1), unit);
    return (struct bbv_tiling){bbv_min(size, bbv_round_down(most, unit)), unit};
}

/* Reduces words whose first is an error, and returns anyone's. */
static int agree(const struct work *work, int64_t *words, size_t maxima, size_t count)
{
    const struct bbv_crew *crew = work->crew;
    words[0] = -words[0];
    int failure = crew->reduce ? crew->reduce(crew->team, words, maxima, count) : 0;
    return bbv_first_error((int)-words[0], failure);
}

static int anyones(const struct work *work, int error)
{
    return agree(work, &(int64_t){error}, 1, 1);
}

int bbv_cut_is_long(struct bbv_ledger *ledger)
{
    struct bbv_merge merge;
    int error = bbv_merge_open(&merge, ledger, (struct bbv_merge_options){0});
    bool is_long = bbv_extents_long(merge.bytes, merge.extents);
    bbv_merge_close(&merge);
    return error ? error : is_long;
}

/* Opens the nodes' merges, and decides who writes which windows. */
static int plan(struct work *work)
{
    const struct bbv_crew *crew = work->crew;
    const struct bbv_signals *signals = bbv_ledger_signals(work->ledger);
    struct bbv_merge *merge = &work->merge;
    int error = bbv_merge_open(
        merge, work->ledger,
        (struct bbv_merge_options){crew->lane, crew->node_size, work->landing->skip_damaged});
    if (error == -EBADMSG)
        bbv_ledger_fail(work->ledger, error, merge->problem);
    struct {
        int64_t error, negated_lo, hi, short_extents, durably, stripe, negated_window;
    } all = {error,
             bbv_span_empty(merge->span) ? -BBV_LIMIT : -merge->span.lo,
             merge->span.hi,
             !bbv_extents_long(merge->bytes, merge->extents),
             work->landing->durably || bbv_ledger_facts(work->ledger).durable,
             signals->stripe,
             -signals->window};
    if ((error = agree(work, &all.error, sizeof all / 8, sizeof all / 8)) || work->landing->dry_run)
        return error;

    work->durably = all.durably;
    work->exchanges = crew->nodes > 1 && all.short_extents;
    work->writers = work->exchanges ? crew->writers : crew->node_size;
    work->place = work->exchanges ? crew->place : crew->lane;
    struct bbv_span span =
        work->exchanges ? (struct bbv_span){-all.negated_lo, all.hi} : merge->span;
    work->tiling = bbv_tile(span, work->writers, all.stripe, -all.negated_window);
    if (work->exchanges) {
        work->tiling.unit = work->tiling.size;
        error = bbv_exchange_create(&work->exchange, crew, &work->window);
    }
    if (!error && work->place >= 0)
        error = bbv_window_create(&work->window, work->tiling.size);
    return error ? error : bbv_outlet_open(&work->outlet, merge->bytes * crew->nodes);
}

static struct bbv_span longest_extent(const struct bbv_window *window)
{
    struct bbv_span longest = BBV_NOTHING;
    for (struct bbv_span extent = bbv_window_extent(window, 0); !bbv_span_empty(extent);
         extent = bbv_window_extent(window, extent.hi))
        if (extent.hi - extent.lo > longest.hi - longest.lo)
            longest = extent;
    return longest;
}

/* MPI may fill the gaps between the pieces of a collective write, so only abutting ones go so. */
static bool pieces_abut(const struct work *work, struct bbv_span piece)
{
    struct {
        int64_t error, negated_lo, hi, bytes;
    } all = {0, bbv_span_empty(piece) ? -BBV_LIMIT : -piece.lo, piece.hi, piece.hi - piece.lo};
    return !agree(work, &all.error, 3, 4) && all.bytes == all.hi + all.negated_lo;
}

static int write_extent(struct work *work, struct bbv_span extent, bool together, int64_t *bytes)
{
    *bytes += extent.hi - extent.lo;
    return bbv_outlet_write(&work->outlet, extent,
                            bbv_span_empty(extent) ? "" : bbv_window_data(&work->window, extent.lo),
                            together);
}

static int write_window(struct work *work, int64_t *bytes)
{
    const struct bbv_window *window = &work->window;
    bool together = work->outlet.mpi && (work->crew->nodes == 1 || work->exchanges);
    struct bbv_span piece = together ? longest_extent(window) : BBV_NOTHING;
    together = together && pieces_abut(work, piece);
    int error = together ? write_extent(work, piece, true, bytes)
                         : bbv_outlet_lock(&work->outlet, window->painted);
    for (struct bbv_span extent = bbv_window_extent(window, 0); !error && !bbv_span_empty(extent);
         extent = bbv_window_extent(window, extent.hi))
        if (!together || extent.lo != piece.lo)
            error = write_extent(work, extent, false, bytes);
    bbv_outlet_unlock(&work->outlet, window->painted);
    return error;
}

static int play_round(struct work *work, int64_t at, int64_t *bytes)
{
    int64_t size = work->tiling.size;
    int64_t turn = work->exchanges ? at / size % work->writers : 0;
    int64_t lo = at + (work->place + work->writers - turn) % work->writers * size;
    bool writes = work->place >= 0 && at < BBV_LIMIT;
    bbv_window_move(&work->window, writes ? (struct bbv_span){lo, lo + size} : BBV_NOTHING);
    if (work->exchanges)
        bbv_exchange_round(&work->exchange, &work->merge, at, size);
    if (writes)
        bbv_merge_visit(&work->merge, work->window.span, bbv_window_paint, &work->window);
    return write_window(work, bytes);
}

/* A failed flush may also have lost writes whose records are gone, and it is reported only once. */
static int flush(struct work *work, bool durably)
{
    int error = bbv_flush_client(work->outlet.fd, durably);
    if (error && !work->landing->copy) {
        if (!work->landing->reported)
            bbv_ledger_signals(work->ledger)->owed_error = error;
        bbv_ledger_set_frontier(work->ledger, 0);
    }
    return error;
}

static int play(struct work *work, int error)
{
    const struct bbv_landing *landing = work->landing;
    struct bbv_signals *signals = bbv_ledger_signals(work->ledger);
    bool goes_on = true;
    for (int64_t from = 0;;) {
        int64_t at = error || from >= BBV_LIMIT
                         ? BBV_LIMIT
                         : bbv_merge_next(&work->merge, from, work->tiling.unit);
        int64_t all[] = {error, -at};
        if ((error = agree(work, all, 2, 2)) || all[1] == -BBV_LIMIT)
            return error;
        if (!goes_on) {
            if (!(error = flush(work, false)))
                bbv_ledger_set_frontier(work->ledger, at);
            return error ? error : -EINTR;
        }
        at = work->exchanges ? -all[1] : at;
        int64_t bytes = 0;
        int64_t began = bbv_now();
        signals->unflushed = true;
        error = play_round(work, at, &bytes);
        signals->landed_bytes += bytes;
        signals->landing_time += bbv_now() - began;
        goes_on = error || !landing->proceed || landing->proceed(landing->context, bytes);
        from = at + work->writers * work->tiling.size;
    }
}

/* No node lets go of its records until every node that wrote for it has made sure of them. */
static int conclude(struct work *work)
{
    struct bbv_signals *signals = bbv_ledger_signals(work->ledger);
    bool leads = !work->crew->lane;
    int error = 0;
    if (leads) {
        /* A sync promises before it reads `unflushed`, so one of the two sees the other. */
        signals->unflushed = true;
        bool durably =
            work->durably || work->landing->copy || bbv_ledger_facts(work->ledger).durable;
        error = flush(work, durably);
        signals->unflushed = error || !durably || work->landing->copy;
    }
    if (work->exchanges)
        error = anyones(work, error);
    return error;
}

static int land_cut(struct work *work)
{
    int error = plan(work);
    if (!work->landing->dry_run) {
        error = play(work, error);
        int closed = bbv_outlet_close(&work->outlet);
        if (closed && !work->landing->reported)
            bbv_ledger_signals(work->ledger)->owed_error = closed;
        error = anyones(work, error == -EINTR ? bbv_first_error(closed, error)
                                              : bbv_first_error(error, closed));
        error = error ? error : conclude(work);
    }
    const struct bbv_landing *landing = work->landing;
    if (!work->crew->lane && landing->ends)
        landing->ends(work->outlet.permit_context, !error || error == -EINTR);
    if (!work->crew->lane && !error && !landing->copy && !landing->dry_run)
        error = bbv_ledger_finish_cut(work->ledger, BBV_CUT_ALL, 0);
    if (work->exchanges)
        bbv_exchange_destroy(&work->exchange);
    bbv_window_destroy(&work->window);
    bbv_merge_close(&work->merge);
    return error;
}

int bbv_land(struct bbv_ledger *ledger, const struct bbv_landing *landing)
{
    BBV_REQUIRE(!landing->crew || (!landing->proceed && !landing->only_if_long));
    /* Write-back finishes what it began before it cuts again, or it might never get to the end. */
    if (!landing->crew && !(landing->proceed && !landing->copy && bbv_ledger_resumable(ledger))) {
        if (!bbv_ledger_cut(ledger, BBV_CUT_ALL))
            return landing->copy || landing->dry_run
                       ? 0
                       : bbv_ledger_finish_cut(ledger, BBV_CUT_ALL, 0);
        if (landing->only_if_long && !bbv_cut_is_long(ledger))
            return -EAGAIN;
    }
    if (landing->begins && !(landing->crew && landing->crew->lane))
        landing->begins(landing->outlet.permit_context);
    if (landing->copy)
        bbv_ledger_set_frontier(ledger, 0);
    struct work work = {.ledger = ledger,
                        .landing = landing,
                        .crew = landing->crew ? landing->crew : &ALONE,
                        .outlet = landing->outlet};
    work.outlet.writing = work.outlet.fd;
    int error = land_cut(&work);
    /* Damage is described by the process that found it, and a refusal by whoever refused. */
    if (error && error != -EINTR && error != -EBADMSG && error != -ECANCELED && !landing->copy &&
        !work.crew->lane)
        bbv_ledger_fail(ledger, error, NULL);
    if (!error && !landing->crew)
        bbv_ledger_release(ledger, 0, 1);
    return error;
}
