#include "mpi/group.h"

#include "agent/recall.h"
#include "order/rules.h"
#include "recovery/lease.h"

#include <stdlib.h>
#include <string.h>

#define ADDRESS_WORDS (sizeof(union bbv_address) / sizeof(int64_t))

/* Finding it out again would cost each file seconds. */
static _Atomic bool unreachable;

int bbv_file_attend(struct bbv_file *file, bool afresh)
{
    struct bbv_own *own = &file->own;
    struct bbv_client *agent = &own->area->agent;
    int error = !afresh && bbv_agent_awake(agent, own->ledger, &own->told)
                    ? 0
                    : bbv_agent_attend(agent, own->ledger, bbv_file_fd(file), &own->told);
    if (!error) {
        bbv_agent_hold(agent, &own->log, &own->told);
        bbv_agent_hold(agent, &own->held_log, &own->told);
    }
    return error;
}

bool bbv_group_at_rest(const struct bbv_file *file)
{
    struct bbv_sharing sharing = bbv_ledger_sharing(file->own.ledger);
    return file->agreed.member && (sharing.stopped || !sharing.introduced ||
                                   (file->agreed.homes_serve && !sharing.homes_open));
}

static int find_port(struct bbv_file *file, union bbv_address *address)
{
    struct bbv_own *own = &file->own;
    /* Nodes that differ only in their staging directories need no network. */
    const char *interface = own->settings.interface ? own->settings.interface : file->agreed.share_loopback ? "lo" : NULL;
    pthread_mutex_lock(&own->mutex);
    int error = bbv_file_attend(file, true);
    pthread_mutex_unlock(&own->mutex);
    if (error || (error = bbv_agent_port(&own->area->agent, interface, address)))
        return error;
    if (own->has_port)
        bbv_agent_leave_port(&own->area->agent);
    own->has_port = true;
    return 0;
}

/* The channel keeps the addresses for the next file. Only new ones are tried, each by one node. */
static int introduce(struct bbv_file *file)
{
    struct bbv_team *team = &file->team;
    bool leads = bbv_file_leads(file);
    size_t nodes = (size_t)team->nodes;
    union bbv_address own = {.words = {0}};
    union bbv_address *all = leads ? atomic_exchange(&team->channel->note, NULL) : NULL;
    if (leads && !all)
        all = calloc(2 * nodes, sizeof *all);
    int error = !leads ? 0 : !all ? -ENOMEM : find_port(file, &own);
    struct {
        int64_t error, changed;
    } any = {-error, all && memcmp(all[team->node].words, own.words, sizeof own) != 0};
    error = BBV_AGREE(team, &any);
    error = bbv_first_error(error, (int)-any.error);
    if (!error && all && any.changed) {
        memset(all, 0, nodes * sizeof *all);
        all[team->node] = own;
        error = bbv_team_sum_leaders(team, all->words, all[nodes].words, nodes * ADDRESS_WORDS);
    }
    if (!error && all)
        error = bbv_group_introduce(file->own.ledger, all);
    if (!error && all && any.changed)
        error = (int)bbv_min(
            bbv_ask_node(file->own.ledger, (team->node + 1) % team->nodes, BBV_ASK_END), 0);
    free(error || !all ? all : atomic_exchange(&team->channel->note, all));
    return error;
}

static enum bbv_reason give_up(struct bbv_file *file, int error)
{
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (error == -ETIMEDOUT || error == -EHOSTUNREACH || error == -ENETUNREACH || error == -ENODEV)
        unreachable = true;
    if (!file->team.rank && !atomic_flag_test_and_set(&warned))
        bbv_say(BBV_WARN,
                "the agents cannot reach each other (%s), so files that span nodes are written "
                "natively; check BBVIEW_INTERFACE",
                strerror(-error));
    return file->agreed.never = BBV_NO_AGENT;
}

static enum bbv_reason obstacle_here(const struct bbv_file *file)
{
    struct bbv_sharing sharing = bbv_ledger_sharing(file->own.ledger);
    return bbv_obstacle(&sharing, true);
}

/* Whoever opens another way to the file raises its obstacle first and looks for a running group
 * afterwards. The group resumes first and looks afterwards, so one of the two sees the other. */
enum bbv_reason bbv_group_activate(struct bbv_file *file)
{
    BBV_REQUIRE(file->agreed.member && bbv_file_writes(file));
    struct bbv_team *team = &file->team;
    struct bbv_ledger *ledger = file->own.ledger;
    bool leads = bbv_file_leads(file);
    int64_t stops = bbv_ledger_sharing(ledger).stops;
    int64_t reason = unreachable ? BBV_NO_AGENT : obstacle_here(file);
    if (BBV_AGREE(team, &reason) || reason)
        return reason == BBV_NO_AGENT || !reason ? (file->agreed.never = BBV_NO_AGENT)
                                                 : (enum bbv_reason)reason;

    struct {
        int64_t unreached, unmarked;
    } any = {-introduce(file), false};
    any.unmarked = !any.unreached && leads &&
                   bbv_mark_group(ledger, bbv_file_fd(file), !team->node, file->agreed.claims);
    if (BBV_AGREE(team, &any) || any.unreached)
        return give_up(file, any.unreached ? (int)-any.unreached : -EIO);
    if (any.unmarked)
        return file->agreed.never = BBV_FILE_SYSTEM;

    if (leads) {
        bbv_group_resume(ledger, stops, file->agreed.homes_serve);
        reason = bbv_first_error((int)obstacle_here(file),
                                 bbv_ledger_sharing(ledger).stopped ? BBV_OTHER_NODE : BBV_STAGED);
    }
    BBV_AGREE(team, &reason);
    if (reason)
        bbv_group_stop(ledger);
    return (enum bbv_reason)reason;
}
