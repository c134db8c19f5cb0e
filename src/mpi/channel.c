#include "mpi/channel.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#define MOST_CHANNELS 256
#define MOST_IDLE 8
#define WRITERS_A_NODE 8

#define SPIN (20 * BBV_MICROSECOND)
#define YIELD (500 * BBV_MICROSECOND)
#define LONG_YIELD (20 * BBV_MILLISECOND)
#define NAP (50 * BBV_MICROSECOND)

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct bbv_channel *channels;
static _Atomic int channel_count;

int bbv_complete(MPI_Request *request, bool wakeful, void (*meanwhile)(void *), void *context)
{
    int64_t began = 0;
    for (int done = 0, turn = 0;; turn += turn < 16) {
        int error = BBV_INSIST(PMPI_Test(request, &done, MPI_STATUS_IGNORE));
        if (error || done)
            return error;
        if (meanwhile)
            meanwhile(context);
        if (turn < 16)
            continue;
        int64_t now = bbv_now();
        began = began ? began : now;
        if (now - began > (wakeful ? LONG_YIELD : YIELD))
            bbv_sleep(NAP);
        else if (now - began > SPIN)
            sched_yield();
    }
}

int bbv_comm_agree(MPI_Comm comm, int64_t *words, size_t count)
{
    MPI_Request request;
    int error = BBV_INSIST(
        PMPI_Iallreduce(MPI_IN_PLACE, words, (int)count, MPI_INT64_T, MPI_MAX, comm, &request));
    return error ? error : bbv_complete(&request, false, NULL, NULL);
}

static void destroy(struct bbv_channel *channel)
{
    int finalized = 0;
    if (channel->comm != MPI_COMM_NULL && !PMPI_Finalized(&finalized) && !finalized)
        PMPI_Comm_free(&channel->comm);
    free(channel->mates);
    free(channel->note);
    free(channel);
}

/* Takes the oldest idle channel off the list, if there are more than so many. */
static struct bbv_channel *take_idle(int most)
{
    struct bbv_channel **oldest = NULL;
    pthread_mutex_lock(&mutex);
    for (struct bbv_channel **place = &channels; *place; place = &(*place)->next)
        if (!(*place)->users && most-- <= 0)
            oldest = place;
    struct bbv_channel *taken = oldest ? *oldest : NULL;
    if (taken) {
        *oldest = taken->next;
        channel_count--;
    }
    pthread_mutex_unlock(&mutex);
    return taken;
}

static void keep_idle(int most)
{
    for (struct bbv_channel *channel; (channel = take_idle(most));)
        destroy(channel);
}

void bbv_channel_release(struct bbv_channel *channel)
{
    if (!channel)
        return;
    pthread_mutex_lock(&mutex);
    channel->users--;
    pthread_mutex_unlock(&mutex);
    keep_idle(MOST_IDLE);
}

void bbv_channels_forget(void)
{
    keep_idle(0);
}

bool bbv_channels_exhausted(void)
{
    return channel_count >= MOST_CHANNELS;
}

/* The list is not locked while MPI compares. */
struct bbv_channel *bbv_channel_find(MPI_Comm comm, int64_t node_key)
{
    int rank = 0;
    int size = 1;
    PMPI_Comm_rank(comm, &rank);
    PMPI_Comm_size(comm, &size);
    for (struct bbv_channel *tried = NULL;;) {
        pthread_mutex_lock(&mutex);
        struct bbv_channel *channel = tried ? tried->next : channels;
        while (channel &&
               (channel->rank != rank || channel->size != size || channel->node_key != node_key))
            channel = channel->next;
        if (channel)
            channel->users++;
        pthread_mutex_unlock(&mutex);
        bbv_channel_release(tried);
        int relation = MPI_UNEQUAL;
        if (!channel ||
            (!PMPI_Comm_compare(comm, channel->comm, &relation) && relation == MPI_CONGRUENT))
            return channel;
        tried = channel;
    }
}

struct member {
    int64_t key, rank;
};

static int by_key_then_rank(const void *a, const void *b)
{
    const struct member *left = a;
    const struct member *right = b;
    int64_t difference =
        left->key != right->key ? left->key - right->key : left->rank - right->rank;
    return (difference > 0) - (difference < 0);
}

/* Sorts the members by node, and the nodes by their lowest ranks, which become their keys. */
static void sort_members(struct member *members, int size)
{
    qsort(members, (size_t)size, sizeof *members, by_key_then_rank);
    for (int first = 0, after = 0; first < size; first = after)
        for (int64_t key = members[first].key; after < size && members[after].key == key; after++)
            members[after].key = members[first].rank;
    qsort(members, (size_t)size, sizeof *members, by_key_then_rank);
}

static int map_nodes(struct bbv_channel *channel, struct member *members)
{
    int size = channel->size;
    int own = 0;
    sort_members(members, size);
    channel->nodes = 0;
    for (int i = 0, first = 0; i < size; i++) {
        first = members[i].key == members[i].rank ? i : first;
        channel->nodes += i == first;
        if (members[i].rank == channel->rank)
            own = first, channel->node = channel->nodes - 1, channel->lane = i - first;
    }
    for (channel->node_size = 0; own + channel->node_size < size &&
                                 members[own + channel->node_size].key == members[own].key;)
        channel->node_size++;
    size_t nodes = (size_t)channel->nodes;
    if (!(channel->mates =
              calloc((size_t)channel->node_size + nodes * 2 * WRITERS_A_NODE + 1, sizeof(int))))
        return -ENOMEM;
    channel->leaders = channel->writers = channel->mates + channel->node_size;
    channel->writer_nodes = channel->writers + nodes * WRITERS_A_NODE;
    for (int lane = 0; lane < channel->node_size; lane++)
        channel->mates[lane] = (int)members[own + lane].rank;
    for (int lane = 0; lane < WRITERS_A_NODE; lane++)
        for (int i = 0, node = 0; i < size; node += members[i].key == members[i].rank, i++)
            if (members[i].key == members[i].rank && i + lane < size &&
                members[i + lane].key == members[i].key) {
                channel->writers[channel->writer_count] = (int)members[i + lane].rank;
                channel->writer_nodes[channel->writer_count++] = node;
            }
    return 0;
}

static int anyones(MPI_Comm comm, int error)
{
    int64_t worst = -error;
    int failure = bbv_comm_agree(comm, &worst, 1);
    return bbv_first_error(failure, (int)-worst);
}

static int survey(struct bbv_channel *channel, MPI_Comm comm)
{
    struct member *members = calloc((size_t)channel->size, sizeof *members);
    struct member own = {channel->node_key, channel->rank};
    int error = anyones(comm, members ? 0 : -ENOMEM);
    if (!error && members &&
        !(error = BBV_INSIST(PMPI_Allgather(&own, 2, MPI_INT64_T, members, 2, MPI_INT64_T, comm))))
        error = map_nodes(channel, members);
    free(members);
    return error;
}

struct bbv_channel *bbv_channel_create(MPI_Comm comm, int64_t id, int64_t node_key, bool one_node)
{
    struct bbv_channel made = {
        .comm = MPI_COMM_NULL, .id = id, .node_key = node_key, .users = 1, .nodes = 1};
    PMPI_Comm_rank(comm, &made.rank);
    PMPI_Comm_size(comm, &made.size);
    made.lane = made.rank;
    made.node_size = made.size;
    int error = one_node ? 0 : survey(&made, comm);
    /* Unlike a duplicate, this runs none of the program's attribute callbacks. */
    MPI_Group group;
    if (!PMPI_Comm_group(comm, &group)) {
        if (BBV_INSIST(PMPI_Comm_create(comm, group, &made.comm)))
            made.comm = MPI_COMM_NULL;
        PMPI_Group_free(&group);
    }
    struct bbv_channel *channel = malloc(sizeof *channel);
    if (anyones(comm, channel && made.comm != MPI_COMM_NULL ? error : -ENOMEM) || !channel) {
        if (made.comm != MPI_COMM_NULL)
            PMPI_Comm_free(&made.comm);
        free(made.mates);
        free(channel);
        return NULL;
    }
    pthread_mutex_lock(&mutex);
    made.next = channels;
    *channel = made;
    channels = channel;
    channel_count++;
    pthread_mutex_unlock(&mutex);
    return channel;
}
