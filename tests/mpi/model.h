/* The model test: every rank follows the same random program and keeps the same picture of the
 * file, of every rank's view and of every pointer. */
#ifndef TEST_MODEL_H
#define TEST_MODEL_H

#include "support/check.h"
#include "support/random.h"

#define MOST_RANKS 12
#define FILE_BYTES 16384
#define MOST_TILE (48 * MOST_RANKS)

struct view {
    int displacement, etype, extent, size;
    int offsets[MOST_TILE]; /* of the bytes of one tile */
    int position;
};

struct handle {
    MPI_File file;
    MPI_Comm comm;
    unsigned members; /* a bit for each rank; 0 while it is closed */
    struct view views[MOST_RANKS];
    /* Handles on one file can end up with one shared pointer in both MPIs, so only one uses it. */
    bool may_share, atomic;
    bool only_collective; /* as its hints promise */
    int shared_position;
};

struct model {
    uint64_t seed;
    int rank, ranks;
    const char *path;
    unsigned char bytes[FILE_BYTES];
    int size, last_written;
    bool exists;
    /* MPI itself leaves anything in preallocated space, and in the gaps of a write that extends the
     * file. */
    bool undefined[FILE_BYTES];
    bool writes_may_pass;
    bool as_native; /* collective calls may be MPI's alone, and then need not wait for all ranks */
    bool descriptors, locks, groups, hints, late; /* the options, see model.c */
    int reopens; /* the percentage of its steps that close the first handle */
    unsigned last_actors;
    const struct handle *last_collective;
};

extern struct model model;

#define FOR_EACH(rank, set)                                                                        \
    for (int rank = 0; (rank) < model.ranks; (rank)++)                                             \
        if ((set) >> (rank)&1)

static inline int pick(int lo, int hi)
{
    return random_in(&model.seed, lo, hi);
}

static inline bool chance(int percent)
{
    return random_chance(&model.seed, percent);
}

static inline int offset_of(const struct view *view, int stream)
{
    return view->displacement + stream / view->size * view->extent +
           view->offsets[stream % view->size];
}

int pick_rank(unsigned ranks);

/* Orders the next step after the last one, and says whether this rank acts in it. A blocking
 * collective read or write names its handle, since the call itself may be the only order. */
bool begin_step(unsigned actors, const struct handle *collective);

void step_access(struct handle *handle);

void step_descriptor(void);
void close_descriptors(void);
void check_through_posix(int rank, bool only_size);

#endif
