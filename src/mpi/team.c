#include "mpi/team.h"

#include "base/system.h"

#include <pthread.h>

/* Every MPI has 32,768. A file takes two: one for words and the next for an exchange's data. */
#define TAG_PAIRS 16384

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t used_tags[TAG_PAIRS / 64];

static int take_tag(void)
{
    int pair = -1;
    pthread_mutex_lock(&mutex);
    for (int word = 0; pair < 0 && word < TAG_PAIRS / 64; word++)
        if (~used_tags[word]) {
            pair = word * 64 + __builtin_ctzll(~used_tags[word]);
            used_tags[word] |= UINT64_C(1) << pair % 64;
        }
    pthread_mutex_unlock(&mutex);
    return 2 * pair;
}

struct bbv_team_bid bbv_team_bid(struct bbv_team *team, MPI_Comm comm, int64_t node_key)
{
    *team = (struct bbv_team){.tag = -1, .nodes = 1};
    PMPI_Comm_rank(comm, &team->rank);
    PMPI_Comm_size(comm, &team->size);
    team->lane = team->rank;
    team->node_size = team->size;
    struct bbv_team_bid bid = {.node_key = node_key, .negated_node_key = -node_key};
    if (!team->rank)
        bid.fresh_id = bbv_random();
    if (team->size == 1)
        return bid;
    if (!team->rank) {
        bid.tag = team->tag = take_tag();
        bid.no_tag = team->tag < 0;
    }
    team->channel = bbv_channel_find(comm, node_key);
    bid.channel = team->channel ? team->channel->id : 0;
    bid.negated_channel = -bid.channel;
    bid.no_channel = bbv_channels_exhausted();
    return bid;
}

int bbv_team_form(struct bbv_team *team, MPI_Comm comm, int64_t node_key,
                  const struct bbv_team_bid *agreed)
{
    bool shared = agreed->channel && agreed->channel == -agreed->negated_channel;
    team->id = shared ? agreed->channel : agreed->fresh_id;
    if (team->size == 1)
        return 0;
    if (agreed->no_tag || (!shared && agreed->no_channel))
        return -ENOMEM;
    team->tag = (int)agreed->tag;
    if (!shared) {
        bbv_channel_release(team->channel);
        team->channel = bbv_channel_create(comm, team->id, node_key,
                                           agreed->node_key == -agreed->negated_node_key);
    }
    if (!team->channel)
        return -ENOMEM;
    team->node = team->channel->node;
    team->nodes = team->channel->nodes;
    team->lane = team->channel->lane;
    team->node_size = team->channel->node_size;
    return 0;
}

void bbv_team_leave(struct bbv_team *team)
{
    bbv_channel_release(team->channel);
    if (!team->rank && team->tag >= 0) {
        pthread_mutex_lock(&mutex);
        used_tags[team->tag / 128] &= ~(UINT64_C(1) << team->tag / 2 % 64);
        pthread_mutex_unlock(&mutex);
    }
    team->channel = NULL;
    team->tag = -1;
}

static void empty_inbox(void *context)
{
    struct bbv_team *team = context;
    struct bbv_inbox *inbox = team->inbox;
    MPI_Comm comm = team->channel->comm;
    MPI_Status status;
    int bytes = 0;
    for (int found = 0;
         !PMPI_Iprobe(MPI_ANY_SOURCE, team->tag + 1, comm, &found, &status) && found;) {
        if (PMPI_Recv(inbox->buffer, (int)inbox->room, MPI_BYTE, status.MPI_SOURCE, team->tag + 1,
                      comm, &status) ||
            PMPI_Get_count(&status, MPI_BYTE, &bytes)) {
            team->broken = true;
            return;
        }
        inbox->take(inbox, (size_t)bytes);
    }
}

static void await(struct bbv_team *team, MPI_Request *request)
{
    if (*request == MPI_REQUEST_NULL)
        return;
    if (!team->broken &&
        bbv_complete(request, team->wakeful, team->inbox ? empty_inbox : NULL, team))
        team->broken = true;
    if (*request != MPI_REQUEST_NULL) {
        PMPI_Cancel(request);
        PMPI_Request_free(request);
    }
}

/* A reduction under way. */
struct tally {
    struct bbv_team *team;
    int64_t *words, *other;
    size_t maxima, count;
};

/* Sends the words and receives others at once; either rank may be MPI_PROC_NULL. */
static void trade(const struct tally *tally, int to, int from, int64_t *into)
{
    struct bbv_team *team = tally->team;
    MPI_Comm comm = team->channel->comm;
    MPI_Request sent = MPI_REQUEST_NULL;
    MPI_Request received = MPI_REQUEST_NULL;
    int count = (int)tally->count;
    team->broken =
        team->broken ||
        (to != MPI_PROC_NULL &&
         BBV_INSIST(PMPI_Isend(tally->words, count, MPI_INT64_T, to, team->tag, comm, &sent))) ||
        (from != MPI_PROC_NULL &&
         BBV_INSIST(PMPI_Irecv(into, count, MPI_INT64_T, from, team->tag, comm, &received)));
    await(team, &received);
    await(team, &sent);
    team->messages += to != MPI_PROC_NULL;
}

static void fold(const struct tally *tally, int to, int from)
{
    int64_t *words = tally->words;
    trade(tally, to, from, tally->other);
    for (size_t i = 0; from != MPI_PROC_NULL && !tally->team->broken && i < tally->count; i++)
        words[i] = i < tally->maxima ? bbv_max(words[i], tally->other[i])
                                     : (int64_t)((uint64_t)words[i] + (uint64_t)tally->other[i]);
}

static int rank_at(const int *ranks, int place)
{
    return ranks ? ranks[place] : place;
}

/* Recursive doubling among a power of two of the ranks, who speak for the rest. */
static void reduce_among(const struct tally *tally, const int *ranks, int size, int place)
{
    int doubling = 1 << (31 - __builtin_clz((unsigned)size));
    if (place >= doubling) {
        trade(tally, rank_at(ranks, place - doubling), MPI_PROC_NULL, NULL);
        trade(tally, MPI_PROC_NULL, rank_at(ranks, place - doubling), tally->words);
        return;
    }
    bool speaks = place + doubling < size;
    if (speaks)
        fold(tally, MPI_PROC_NULL, rank_at(ranks, place + doubling));
    for (int bit = 1; bit < doubling; bit *= 2)
        fold(tally, rank_at(ranks, place ^ bit), rank_at(ranks, place ^ bit));
    if (speaks)
        trade(tally, rank_at(ranks, place + doubling), MPI_PROC_NULL, NULL);
}

/* Up a binomial tree to the node's first rank, among those, and down again. */
static void reduce_by_node(const struct tally *tally)
{
    const struct bbv_channel *channel = tally->team->channel;
    int lane = channel->lane;
    int bit = 1;
    for (; bit < channel->node_size && !(lane & bit); bit *= 2)
        if (lane + bit < channel->node_size)
            fold(tally, MPI_PROC_NULL, channel->mates[lane + bit]);
    if (lane) {
        trade(tally, channel->mates[lane - bit], MPI_PROC_NULL, NULL);
        trade(tally, MPI_PROC_NULL, channel->mates[lane - bit], tally->words);
    } else {
        reduce_among(tally, channel->leaders, channel->nodes, channel->node);
    }
    while (bit /= 2)
        if (lane + bit < channel->node_size)
            trade(tally, channel->mates[lane + bit], MPI_PROC_NULL, NULL);
}

int bbv_team_reduce(struct bbv_team *team, int64_t *words, size_t maxima, size_t count)
{
    BBV_REQUIRE(maxima <= count && count <= BBV_TEAM_WORDS);
    int64_t other[BBV_TEAM_WORDS] = {0};
    struct tally tally = {team, words, other, maxima, count};
    if (team->channel && team->nodes > 1)
        reduce_by_node(&tally);
    else if (team->channel)
        reduce_among(&tally, NULL, team->size, team->rank);
    return team->broken ? -EIO : 0;
}

int bbv_team_sum_leaders(struct bbv_team *team, int64_t *words, int64_t *room, size_t count)
{
    BBV_REQUIRE(team->nodes > 1 && !team->lane);
    reduce_among(&(struct tally){team, words, room, 0, count}, team->channel->leaders, team->nodes,
                 team->node);
    return team->broken ? -EIO : 0;
}

int bbv_team_error(struct bbv_team *team, int error)
{
    int64_t worst = -error;
    int failure = BBV_AGREE(team, &worst);
    return bbv_first_error((int)-worst, failure);
}

int64_t bbv_team_sum_before(struct bbv_team *team, int64_t value)
{
    int64_t sum = value;
    int64_t other = 0;
    for (int step = 1; team->channel && step < team->size; step *= 2)
        fold(&(struct tally){team, &sum, &other, 0, 1},
             team->rank + step < team->size ? team->rank + step : MPI_PROC_NULL,
             team->rank >= step ? team->rank - step : MPI_PROC_NULL);
    return sum - value;
}

static int reduce_for_crew(void *team, int64_t *words, size_t maxima, size_t count)
{
    return bbv_team_reduce(team, words, maxima, count);
}

static bool on_this_node(void *context, int writer)
{
    const struct bbv_team *team = context;
    return team->channel->writer_nodes[writer] == team->node;
}

/* A synchronous send has been taken when it completes, so a barrier can end the round. */
static void send_data(void *context, int writer, const void *data, size_t bytes,
                      struct bbv_inbox *inbox)
{
    struct bbv_team *team = context;
    MPI_Request sent = MPI_REQUEST_NULL;
    team->inbox = inbox;
    team->broken =
        team->broken ||
        BBV_INSIST(PMPI_Issend(data, (int)bytes, MPI_BYTE, team->channel->writers[writer],
                               team->tag + 1, team->channel->comm, &sent));
    await(team, &sent);
    team->inbox = NULL;
    team->messages++;
}

static void finish_round(void *context, struct bbv_inbox *inbox)
{
    struct bbv_team *team = context;
    team->inbox = inbox;
    bbv_team_error(team, 0);
    team->inbox = NULL;
}

struct bbv_crew bbv_team_crew(struct bbv_team *team, int64_t most_writers)
{
    struct bbv_crew crew = {team->node,      team->nodes,  team->lane, team->node_size, 0, -1, team,
                            reduce_for_crew, on_this_node, send_data,  finish_round};
    if (team->nodes > 1)
        crew.writers =
            (int)bbv_min(team->channel->writer_count, most_writers ? most_writers : INT32_MAX);
    for (int i = 0; i < crew.writers; i++)
        crew.place = team->channel->writers[i] == team->rank ? i : crew.place;
    return crew;
}
