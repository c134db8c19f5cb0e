#include "agent/peers.h"

#include "agent/recall.h"
#include "base/text.h"

#include <fcntl.h>
#include <string.h>

#define AT_ONCE 16

static void forget_all(struct bbv_ledger *ledger)
{
    for (int64_t i = 0; ledger->live->elsewhere.count && i < ledger->live->peer_count; i++)
        ledger->file->peers[i].held = BBV_NOTHING;
    ledger->live->elsewhere.count = ledger->live->real_size = 0;
    if (!ledger->live->fresh.count && !ledger->live->older.count)
        ledger->live->calls.count = 0;
}

bool bbv_peers_join(struct bbv_ledger *ledger, int64_t group, bool loose)
{
    struct bbv_live *live = ledger->live;
    bbv_ledger_enter(ledger);
    if (!live->group_ranks) {
        ledger->file->group = group;
        live->loose = loose;
    }
    bool member = ledger->file->group == group && live->loose == loose;
    ++*(member ? &live->group_ranks : &live->rival_ranks);
    bbv_ledger_leave(ledger);
    return member;
}

void bbv_peers_leave(struct bbv_ledger *ledger, bool member)
{
    struct bbv_live *live = ledger->live;
    bbv_ledger_enter(ledger);
    --*(member ? &live->group_ranks : &live->rival_ranks);
    if (!live->group_ranks) {
        forget_all(ledger);
        live->peer_count = 0;
        live->linked = live->loose = false;
    }
    bbv_ledger_leave(ledger);
}

int bbv_peers_link(struct bbv_ledger *ledger, const struct bbv_address *addresses, int64_t count)
{
    int error = count > BBV_MAX_PEERS
                    ? -E2BIG
                    : -posix_fallocate(ledger->fd, offsetof(struct bbv_ledger_file, peers),
                                       count * (int64_t)sizeof(struct bbv_peer));
    if (error)
        return error;
    bbv_ledger_enter(ledger);
    for (int64_t i = 0; i < count; i++) {
        ledger->file->peers[i].address = addresses[i];
        if (i >= ledger->live->peer_count)
            ledger->file->peers[i].held = BBV_NOTHING;
    }
    ledger->live->peer_count = count;
    ledger->live->linked = true;
    bbv_ledger_leave(ledger);
    return 0;
}

void bbv_peers_note(struct bbv_ledger *ledger, int64_t call, const struct bbv_span *spans,
                    int64_t own)
{
    struct bbv_live *live = ledger->live;
    bbv_ledger_enter(ledger);
    struct bbv_span whole = BBV_NOTHING;
    for (int64_t i = 0; live->last_call != call && i < live->peer_count; i++) {
        whole = bbv_span_hull(whole, spans[i]);
        if (i != own) {
            ledger->file->peers[i].held = bbv_span_hull(ledger->file->peers[i].held, spans[i]);
            bbv_ranges_add(&live->elsewhere, spans[i]);
        }
    }
    bbv_ranges_add(&live->calls, whole);
    live->peer_news += live->last_call != call;
    live->last_call = call;
    bbv_ledger_leave(ledger);
}

void bbv_peers_forget(struct bbv_ledger *ledger, int64_t news)
{
    bbv_ledger_enter(ledger);
    if (ledger->live->peer_news == news)
        forget_all(ledger);
    bbv_ledger_leave(ledger);
}

static void forget_one(struct bbv_ledger *ledger, int64_t index, int64_t news)
{
    struct bbv_live *live = ledger->live;
    bbv_ledger_enter(ledger);
    if (live->peer_news == news) {
        ledger->file->peers[index].held = BBV_NOTHING;
        int64_t other = 0;
        while (other < live->peer_count && bbv_span_empty(ledger->file->peers[other].held))
            other++;
        if (other == live->peer_count)
            live->elsewhere.count = live->real_size = 0;
    }
    bbv_ledger_leave(ledger);
}

/* Puts a question to the nodes that may hold part of a span. Returns the largest answer. */
static int64_t ask_holders(struct bbv_ledger *ledger, struct bbv_span span,
                           enum bbv_question question, int *error)
{
    int64_t largest = 0;
    for (int64_t next = 0, count = AT_ONCE; count == AT_ONCE;) {
        struct bbv_peer asked[AT_ONCE];
        int64_t indexes[AT_ONCE];
        int connections[AT_ONCE];
        bbv_ledger_enter(ledger);
        int64_t news = ledger->live->peer_news;
        for (count = 0; count < AT_ONCE && next < ledger->live->peer_count; next++)
            if (bbv_spans_meet(ledger->file->peers[next].held, span)) {
                asked[count] = ledger->file->peers[next];
                indexes[count++] = next;
            }
        bbv_ledger_leave(ledger);

        for (int64_t i = 0; i < count; i++)
            connections[i] = bbv_recall_ask(&asked[i].address, question);
        for (int64_t i = 0; i < count; i++) {
            int64_t answer = bbv_recall_answer(connections[i], question);
            if (!answer)
                forget_one(ledger, indexes[i], news);
            if (answer < 0)
                *error = (int)answer;
            largest = bbv_max(largest, answer < 0 ? asked[i].held.hi : answer);
        }
    }
    return largest;
}

int bbv_peers_recall(struct bbv_ledger *ledger, struct bbv_span span)
{
    int error = bbv_ledger_lock(ledger, BBV_LOCK_RECALL, F_WRLCK, true);
    if (error)
        return error;
    ask_holders(ledger, span, BBV_ASK_LAND, &error);
    bbv_ledger_unlock(ledger, BBV_LOCK_RECALL);
    if (error)
        bbv_say(BBV_WARN, "cannot recall staged data from another node: %s", strerror(-error));
    return error;
}

int64_t bbv_peers_end(struct bbv_ledger *ledger, int64_t known)
{
    /* A node that does not answer is taken to hold what it was last known to. */
    int error = 0;
    struct bbv_span beyond = {known, BBV_LIMIT};
    return bbv_max(known, ask_holders(ledger, beyond, BBV_ASK_END, &error));
}
