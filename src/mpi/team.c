#include "mpi/team.h"

#include "base/system.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define MOST_CHANNELS 256
#define TAGS 32768 /* every MPI has this many */

#define SPIN (20 * BBV_MICROSECOND)
#define YIELD (500 * BBV_MICROSECOND)
#define LONG_YIELD (20 * BBV_MILLISECOND)
#define NAP (50 * BBV_MICROSECOND)

struct bbv_channel {
    struct bbv_channel *next;
    MPI_Comm comm;
    int64_t id;
    uint64_t ranks; /* the size, and this process's place */
    int users;
};

struct member {
    int64_t key, rank;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bbv_channel *channels;
static int channel_count;
static uint64_t used_tags[TAGS / 64];

static void complete(MPI_Request *request, int64_t nap_after)
{
    int64_t began = 0;
    for (int done = 0, turn = 0; !PMPI_Test(request, &done, MPI_STATUS_IGNORE) && !done; turn++) {
        if (turn < 16)
            continue;
        int64_t now = bbv_now();
        began = began ? began : now;
        if (now - began > nap_after)
            bbv_sleep(NAP);
        else if (now - began > SPIN)
            sched_yield();
    }
}

void bbv_comm_agree(MPI_Comm comm, int64_t *words, size_t count)
{
    MPI_Request request;
    if (!PMPI_Iallreduce(MPI_IN_PLACE, words, (int)count, MPI_INT64_T, MPI_MAX, comm, &request))
        complete(&request, YIELD);
}

static void release(struct bbv_channel *channel)
{
    if (!channel)
        return;
    pthread_mutex_lock(&mutex);
    bool last = !--channel->users;
    for (struct bbv_channel **link = &channels; last && *link; link = &(*link)->next)
        if (*link == channel) {
            *link = channel->next;
            channel_count--;
            break;
        }
    pthread_mutex_unlock(&mutex);
    int finalized = 0;
    if (last && channel->comm != MPI_COMM_NULL && !PMPI_Finalized(&finalized) && !finalized)
        PMPI_Comm_free(&channel->comm);
    if (last)
        free(channel);
}

/* A channel with the same ranks in the same order. The list is not locked while MPI compares. */
static struct bbv_channel *find_channel(MPI_Comm comm, uint64_t ranks)
{
    for (struct bbv_channel *tried = NULL;;) {
        pthread_mutex_lock(&mutex);
        struct bbv_channel *channel = tried ? tried->next : channels;
        while (channel && channel->ranks != ranks)
            channel = channel->next;
        if (channel)
            channel->users++;
        pthread_mutex_unlock(&mutex);
        release(tried);
        int relation = MPI_UNEQUAL;
        if (!channel ||
            (!PMPI_Comm_compare(comm, channel->comm, &relation) && relation == MPI_CONGRUENT))
            return channel;
        tried = channel;
    }
}

static uint64_t ranks_of(const struct bbv_team *team)
{
    return (uint64_t)team->size << 32 | (uint64_t)team->rank;
}

static int take_tag(void)
{
    int tag = -1;
    pthread_mutex_lock(&mutex);
    for (int word = 0; tag < 0 && word < TAGS / 64; word++)
        if (~used_tags[word]) {
            tag = word * 64 + __builtin_ctzll(~used_tags[word]);
            used_tags[word] |= UINT64_C(1) << tag % 64;
        }
    pthread_mutex_unlock(&mutex);
    return tag;
}

struct bbv_team_bid bbv_team_bid(struct bbv_team *team, MPI_Comm comm, int64_t node_key)
{
    *team = (struct bbv_team){.tag = -1, .nodes = 1};
    PMPI_Comm_rank(comm, &team->rank);
    PMPI_Comm_size(comm, &team->size);
    team->lane = team->rank;
    team->node_size = team->lanes = team->size;
    struct bbv_team_bid bid = {.node_key = node_key, .negated_node_key = -node_key};
    if (!team->rank)
        bid.fresh_id = bbv_random();
    if (team->size == 1)
        return bid;

    if (!team->rank) {
        bid.tag = team->tag = take_tag();
        bid.no_memory = team->tag < 0;
    }
    team->channel = find_channel(comm, ranks_of(team));
    bid.channel = team->channel ? team->channel->id : 0;
    bid.negated_channel = -bid.channel;
    bid.no_channel = channel_count >= MOST_CHANNELS;
    /* The allgather's buffer is allocated now, while a failure can still be shared. */
    team->scratch = calloc(2 * (size_t)team->size, sizeof(int64_t));
    bid.no_memory |= !team->scratch;
    return bid;
}

static int by_key_then_rank(const void *a, const void *b)
{
    const struct member *left = a;
    const struct member *right = b;
    int64_t difference =
        left->key != right->key ? left->key - right->key : left->rank - right->rank;
    return (difference > 0) - (difference < 0);
}

static int map_nodes(struct bbv_team *team, MPI_Comm comm, int64_t node_key)
{
    struct member *members = (struct member *)team->scratch;
    PMPI_Allgather(&(struct member){node_key, team->rank}, 2, MPI_INT64_T, members, 2, MPI_INT64_T,
                   comm);
    qsort(members, (size_t)team->size, sizeof *members, by_key_then_rank);
    team->nodes = 0;
    for (int first = 0, after = 0; first < team->size; first = after, team->nodes++) {
        for (; after < team->size && members[after].key == members[first].key; after++)
            if (members[after].rank == team->rank)
                team->lane = after - first;
        team->id ^= members[first].key;
        if (members[first].key == node_key) {
            team->node = team->nodes;
            team->node_size = after - first;
        }
        team->lanes = after - first < team->lanes ? after - first : team->lanes;
    }
    team->lane_ranks = calloc((size_t)team->nodes + 1, sizeof(int));
    for (int i = 0, node = 0; team->lane_ranks && team->lane < team->lanes && i < team->size; i++)
        if (!i || members[i].key != members[i - 1].key)
            team->lane_ranks[node++] = (int)members[i + team->lane].rank;
    return team->lane_ranks ? 0 : -ENOMEM;
}

static int open_channel(struct bbv_team *team, MPI_Comm comm, int64_t id)
{
    /* Unlike a duplicate, this runs none of the program's attribute callbacks. */
    MPI_Group group;
    MPI_Comm own = MPI_COMM_NULL;
    if (!PMPI_Comm_group(comm, &group)) {
        PMPI_Comm_create(comm, group, &own);
        PMPI_Group_free(&group);
    }
    if (own == MPI_COMM_NULL)
        return -EMFILE;
    release(team->channel);
    team->channel = malloc(sizeof *team->channel);
    if (!team->channel) {
        PMPI_Comm_free(&own);
        return -ENOMEM;
    }
    pthread_mutex_lock(&mutex);
    *team->channel = (struct bbv_channel){channels, own, id, ranks_of(team), 1};
    channels = team->channel;
    channel_count++;
    pthread_mutex_unlock(&mutex);
    return 0;
}

int bbv_team_form(struct bbv_team *team, MPI_Comm comm, int64_t node_key,
                  const struct bbv_team_bid *agreed)
{
    bool shared = agreed->channel && agreed->channel == -agreed->negated_channel;
    team->id = shared ? agreed->channel : agreed->fresh_id;
    if (team->size == 1)
        return 0;
    if (agreed->no_memory || (!shared && agreed->no_channel))
        return -ENOMEM;
    team->tag = (int)agreed->tag;
    int error = agreed->node_key != -agreed->negated_node_key ? map_nodes(team, comm, node_key) : 0;
    if (!shared)
        error = bbv_first_error(error, open_channel(team, comm, agreed->fresh_id));
    free(team->scratch);
    team->scratch = calloc(BBV_TEAM_WORDS + BBV_TEAM_NODE_WORDS * (size_t)team->nodes, 8);
    int64_t worst = team->scratch ? -error : ENOMEM;
    bbv_comm_agree(comm, &worst, 1);
    return (int)-worst;
}

void bbv_team_leave(struct bbv_team *team)
{
    release(team->channel);
    if (!team->rank && team->tag >= 0) {
        pthread_mutex_lock(&mutex);
        used_tags[team->tag / 64] &= ~(UINT64_C(1) << team->tag % 64);
        pthread_mutex_unlock(&mutex);
    }
    free(team->scratch);
    free(team->lane_ranks);
    team->channel = NULL;
    team->scratch = NULL;
    team->lane_ranks = NULL;
    team->tag = -1;
}

static bool world_started(void)
{
    int initialized = 0;
    return !PMPI_Initialized(&initialized) && initialized;
}

bool bbv_calls_serialized(void)
{
    int threads = MPI_THREAD_MULTIPLE;
    return world_started() && !PMPI_Query_thread(&threads) && threads != MPI_THREAD_MULTIPLE;
}

MPI_Comm bbv_team_comm(const struct bbv_team *team)
{
    bool shared = !team->channel || team->channel->users > 1;
    if (shared ? !bbv_calls_serialized() : !world_started())
        return MPI_COMM_NULL;
    return team->channel ? team->channel->comm : MPI_COMM_SELF;
}

void bbv_team_swap(struct bbv_team *team, int to, const void *out, size_t out_bytes, int from,
                   void *in, size_t in_room)
{
    MPI_Request sent;
    MPI_Request received;
    PMPI_Isend(out, (int)out_bytes, MPI_BYTE, to, team->tag, team->channel->comm, &sent);
    PMPI_Irecv(in, (int)in_room, MPI_BYTE, from, team->tag, team->channel->comm, &received);
    int64_t nap_after = team->wakeful ? LONG_YIELD : YIELD;
    complete(&received, nap_after);
    complete(&sent, nap_after);
    team->messages += to != MPI_PROC_NULL;
}

/* Trades words with a rank, in either direction or both, and folds in what came. */
static void fold(struct bbv_team *team, int to, int from, int64_t *words, size_t maxima,
                 size_t count)
{
    const int64_t *other = team->scratch;
    bbv_team_swap(team, to, words, count * 8, from, team->scratch, count * 8);
    for (size_t i = 0; from != MPI_PROC_NULL && i < count; i++)
        words[i] = i < maxima ? bbv_max(words[i], other[i])
                              : (int64_t)((uint64_t)words[i] + (uint64_t)other[i]);
}

void bbv_team_reduce(struct bbv_team *team, int64_t *words, size_t maxima, size_t count)
{
    if (!team->channel)
        return;
    /* Recursive doubling among a power of two of the ranks, who speak for the rest. */
    int doubling = 1 << (31 - __builtin_clz((unsigned)team->size));
    if (team->rank >= doubling) {
        fold(team, team->rank - doubling, MPI_PROC_NULL, words, maxima, count);
        bbv_team_swap(team, MPI_PROC_NULL, NULL, 0, team->rank - doubling, words, count * 8);
        return;
    }
    bool speaks = team->rank + doubling < team->size;
    if (speaks)
        fold(team, MPI_PROC_NULL, team->rank + doubling, words, maxima, count);
    for (int bit = 1; bit < doubling; bit *= 2)
        fold(team, team->rank ^ bit, team->rank ^ bit, words, maxima, count);
    if (speaks)
        fold(team, team->rank + doubling, MPI_PROC_NULL, words, maxima, count);
}

int bbv_team_error(struct bbv_team *team, int error)
{
    int64_t worst = -error;
    BBV_AGREE(team, &worst);
    return (int)-worst;
}

int64_t bbv_team_sum_before(struct bbv_team *team, int64_t value)
{
    int64_t sum = value;
    for (int step = 1; team->channel && step < team->size; step *= 2)
        fold(team, team->rank + step < team->size ? team->rank + step : MPI_PROC_NULL,
             team->rank >= step ? team->rank - step : MPI_PROC_NULL, &sum, 0, 1);
    return sum - value;
}
