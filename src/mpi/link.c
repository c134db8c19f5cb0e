#include "mpi/link.h"

#include "agent/peers.h"
#include "agent/recall.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define ADDRESS_WORDS (sizeof(struct bbv_address) / sizeof(int64_t))
static_assert(ADDRESS_WORDS <= BBV_TEAM_NODE_WORDS, "the addresses fit one reduction");

/* Nodes that differ only in their staging directories need no network. */
static bool share_loopback(struct bbv_team *team)
{
    struct stat network = {0};
    stat("/proc/self/ns/net", &network);
    int64_t place = (int64_t)((bbv_boot_id() ^ network.st_ino) >> 2);
    struct {
        int64_t most, negated_least;
    } all = {place, -place};
    BBV_AGREE(team, &all);
    return all.most == -all.negated_least;
}

static int start_listening(struct bbv_file *file, const char *interface, struct bbv_address *own)
{
    pthread_mutex_lock(&file->mutex);
    /* An agent that was lost may not have been missed yet. */
    file->agent_told = 0;
    int error = bbv_agent_attend(&file->area->agent, &file->ledger, file->fd, &file->agent_told);
    pthread_mutex_unlock(&file->mutex);
    return error ? error : bbv_agent_listen(&file->area->agent, &file->ledger, interface, own);
}

int bbv_link_nodes(struct bbv_file *file)
{
    struct bbv_team *team = &file->team;
    bool leads = bbv_file_leads(file);
    const char *interface = bbv_process_settings(false).interface;
    if (share_loopback(team) && !interface)
        interface = "lo";
    size_t nodes = (size_t)team->nodes;
    struct bbv_address *addresses = calloc(nodes, sizeof *addresses);
    int error = addresses ? 0 : -ENOMEM;
    if (!error && leads)
        error = start_listening(file, interface, &addresses[team->node]);

    if (!(error = bbv_team_error(team, error)) && addresses) {
        bbv_team_reduce(team, (int64_t *)addresses, 0, nodes * ADDRESS_WORDS);
        if (leads) {
            error = bbv_recall_probe(&addresses[((size_t)team->node + 1) % nodes]);
            error = error ? error : bbv_peers_link(&file->ledger, addresses, team->nodes);
        }
        error = bbv_team_error(team, error);
    }
    free(addresses);
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    if (error && !team->rank && !atomic_flag_test_and_set(&warned))
        bbv_say(BBV_WARN,
                "the agents cannot reach each other (%s), so files that span nodes are written "
                "natively; check BBVIEW_INTERFACE",
                strerror(-error));
    return error;
}
