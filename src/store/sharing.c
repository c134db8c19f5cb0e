#include "base/system.h"
#include "store/inside.h"

#include <unistd.h>

struct bbv_sharing bbv_ledger_sharing(const struct bbv_ledger *ledger)
{
    const struct bbv_live *live = ledger->live;
    atomic_thread_fence(memory_order_acquire);
    struct bbv_sharing sharing = live->sharing;
    sharing.holding = live->held.count;
    return sharing;
}

static void set_flag(struct bbv_ledger *ledger, bool *flag, bool value)
{
    bbv_ledger_enter(ledger);
    *flag = value;
    bbv_ledger_leave(ledger);
}

void bbv_sharing_contest(struct bbv_ledger *ledger)
{
    ledger->live->signals.visited = true;
    ledger->live->signals.signature = 0;
    set_flag(ledger, &ledger->live->sharing.contested, true);
}

void bbv_sharing_note_whole(struct bbv_ledger *ledger)
{
    set_flag(ledger, &ledger->live->sharing.whole, true);
    set_flag(ledger, &ledger->live->sharing.contested, false);
}

/* The place of a process among the owners, or -1. */
static int owner_place(const struct bbv_live *live, int process)
{
    for (int i = 0; i < BBV_DESCRIPTOR_OWNERS; i++)
        if (live->owners[i].process == process)
            return i;
    return -1;
}

void bbv_sharing_add_descriptor(struct bbv_ledger *ledger)
{
    struct bbv_live *live = ledger->live;
    int process = getpid();
    live->signals.visited = true;
    bbv_ledger_enter(ledger);
    int place = owner_place(live, process);
    live->sharing.descriptors += place < 0;
    /* A process that finds no place is counted for good. */
    if (place >= 0 || (place = owner_place(live, 0)) >= 0) {
        live->owners[place].process = process;
        live->owners[place].count = live->owners[place].count % INT32_MAX + 1;
    }
    bbv_ledger_leave(ledger);
}

int32_t bbv_sharing_own_descriptors(struct bbv_ledger *ledger)
{
    int place = owner_place(ledger->live, getpid());
    return place < 0 ? 0 : ledger->live->owners[place].count;
}

void bbv_sharing_drop_descriptors(struct bbv_ledger *ledger, int32_t count)
{
    struct bbv_live *live = ledger->live;
    int process = getpid();
    bbv_ledger_enter(ledger);
    int place = owner_place(live, process);
    if (place >= 0 && live->owners[place].count == count) {
        live->owners[place].process = 0;
        live->sharing.descriptors--;
    }
    bbv_ledger_leave(ledger);
}

int64_t bbv_group_join(struct bbv_ledger *ledger, const struct bbv_group *group)
{
    BBV_REQUIRE(group->nodes > 1 && group->homes.count > 0 && group->homes.count <= group->nodes);
    struct bbv_live *live = ledger->live;
    struct bbv_sharing *sharing = &live->sharing;
    bbv_ledger_enter(ledger);
    if (!sharing->members) {
        live->group = *group;
        sharing->stopped = true;
        sharing->introduced = sharing->homes_open = false;
    }
    int64_t id = live->group.team == group->team ? live->group.id : 0;
    ++*(id ? &sharing->members : &sharing->rivals);
    bbv_ledger_leave(ledger);
    return id;
}

void bbv_group_leave(struct bbv_ledger *ledger, bool member)
{
    struct bbv_sharing *sharing = &ledger->live->sharing;
    bbv_ledger_enter(ledger);
    --*(member ? &sharing->members : &sharing->rivals);
    /* Handles that stay behind may be on other nodes too, and nothing tells them of each other. */
    sharing->contested |= !sharing->members && !sharing->rivals;
    bbv_ledger_leave(ledger);
}

void bbv_group_turn_rival(struct bbv_ledger *ledger)
{
    bbv_ledger_enter(ledger);
    ledger->live->sharing.rivals++;
    ledger->live->sharing.members--;
    bbv_ledger_leave(ledger);
}

struct bbv_group bbv_ledger_group(const struct bbv_ledger *ledger)
{
    return ledger->live->group;
}

int bbv_group_introduce(struct bbv_ledger *ledger, const union bbv_address *addresses)
{
    int64_t bytes = ledger->live->group.nodes * (int64_t)sizeof *addresses;
    int error =
        addresses ? bbv_write_fully(bbv_ledger_fd(ledger), addresses, bytes, BBV_ADDRESSES_AT) : 0;
    set_flag(ledger, &ledger->live->sharing.introduced, addresses && !error);
    return error;
}

int bbv_group_address(struct bbv_ledger *ledger, int64_t node, union bbv_address *address)
{
    int64_t at = BBV_ADDRESSES_AT + node * (int64_t)sizeof *address;
    int error = bbv_read_fully(bbv_ledger_fd(ledger), address,
                               (struct bbv_span){at, at + (int64_t)sizeof *address});
    return error == -ENODATA || (!error && !address->any.sa_family) ? -ENOTCONN : error;
}

void bbv_group_stop(struct bbv_ledger *ledger)
{
    bbv_ledger_enter(ledger);
    ledger->live->sharing.stopped = true;
    ledger->live->sharing.stops++;
    bbv_ledger_leave(ledger);
}

void bbv_group_resume(struct bbv_ledger *ledger, int64_t stops, bool homes_open)
{
    struct bbv_sharing *sharing = &ledger->live->sharing;
    bbv_ledger_enter(ledger);
    /* Other nodes may resume although this one does not, so it must ask them from now on. */
    sharing->homes_open |= homes_open;
    sharing->stopped &= sharing->stops != stops;
    sharing->news++;
    bbv_ledger_leave(ledger);
}

void bbv_group_begin_held(struct bbv_ledger *ledger, struct bbv_span span)
{
    bbv_ledger_enter(ledger);
    bbv_ranges_add(&ledger->live->held, span);
    ledger->live->held_calls++;
    bbv_ledger_leave(ledger);
}

void bbv_group_end_held(struct bbv_ledger *ledger)
{
    bbv_ledger_enter(ledger);
    ledger->live->held_calls--;
    ledger->live->sharing.news++;
    bbv_ledger_leave(ledger);
}

void bbv_group_note_homed(struct bbv_ledger *ledger, struct bbv_span span)
{
    bbv_ledger_enter(ledger);
    bbv_ranges_add(&ledger->live->homed, span);
    ledger->live->sharing.sent++;
    bbv_ledger_leave(ledger);
}

void bbv_group_note(struct bbv_ledger *ledger, enum bbv_progress progress,
                    const struct bbv_sharing *before)
{
    struct bbv_live *live = ledger->live;
    bbv_ledger_enter(ledger);
    if (!live->held_calls && live->sharing.news == before->news) {
        bbv_ranges_add_all(&live->homed, &live->held);
        atomic_thread_fence(memory_order_release);
        live->held.count = 0;
        if (progress != BBV_ALL_FORWARDED && live->sharing.sent == before->sent) {
            live->signals.bypassed += live->homed.count > 0;
            live->homed.count = live->known_size = 0;
        }
        if (progress == BBV_ALL_STOPPED) {
            live->sharing.stopped = true;
            live->sharing.homes_open = false;
        }
    }
    bbv_ledger_leave(ledger);
}
