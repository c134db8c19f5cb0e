/* The staged files, field for field. docs/log-format.md is their specification; a change to what
 * that describes needs a new version and a migration. */
#ifndef BBV_FORMAT_H
#define BBV_FORMAT_H

#include "base/ranges.h"

#include <assert.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

#define BBV_MAGIC UINT64_C(0x4c57454956424200) /* "\0BBVIEWL" */
#define BBV_FORMAT_VERSION 1
#define BBV_MAX_SLOTS 4096
#define BBV_MAX_PEERS 16384
#define BBV_TOKEN_BYTES 16

struct bbv_record {
    uint64_t check; /* of the rest of this header */
    int64_t order;
    int64_t layout; /* where in the layouts file, or BBV_NO_LAYOUT */
    int64_t origin, position, bytes;
    uint64_t data_check;
    uint32_t before, after; /* padding around the data */
};

#define BBV_NO_LAYOUT INT64_C(-1)

struct bbv_stored_layout {
    uint64_t check; /* of the rest of this header and the words after it */
    int64_t word_count, root, size, extent;
};

/* One log. The offsets in it only grow: released <= head <= tail <= reserved. */
struct bbv_slot {
    int64_t serial;  /* 0 if the slot is free */
    int64_t head[2]; /* the first record that has not landed is at head[generation % 2] */
    int64_t tail;    /* the end of the last record whose write returned */
    int64_t synced;  /* what is before this is on the staging device */
    int64_t partial; /* records before this have landed where they lie below the frontier */
    int64_t cut;     /* the writer is landing the records before this */
    int64_t released, reserved;
    int64_t closed; /* no more will be appended */
};

enum bbv_mark {
    BBV_MARK_NONE,
    BBV_MARK_IDLE,   /* nothing is pending here */
    BBV_MARK_OPEN,   /* data is pending and its job has the file open */
    BBV_MARK_CLOSED, /* data is pending and an agent is landing it */
    BBV_MARK_FAILED, /* data is pending and could not land */
};

/* How to reach an agent about one file. */
struct bbv_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        int64_t size[4];
    } socket;
    int64_t file;
    uint8_t token[BBV_TOKEN_BYTES];
};

struct bbv_peer {
    struct bbv_address address;
    struct bbv_span held;
};

/* What only running processes need; a new boot starts it afresh. A change to it needs a new version
 * too, but a migration may throw it away. */
struct bbv_live {
    pthread_mutex_t mutex; /* robust; guards both this and the slots */
    /* Every append changes these, so they share the mutex's cache line. */
    _Atomic int64_t order;
    int64_t fresh_since, fresh_bytes;

    int64_t holders; /* handles, counted per rank */
    bool retired;    /* the files are gone; whoever still maps this must let go */

    struct bbv_ranges fresh, older; /* pending here, from after and before the cut */
    int64_t real_size; /* the destination is at least this long while anything is pending */
    bool resumable;    /* the cut and the partial offsets are the same */

    int64_t group_ranks, rival_ranks; /* of handles that span nodes */
    bool linked;                      /* the peers' addresses are good */
    bool loose;                       /* other nodes stage without telling */
    int64_t peer_count, peer_news, last_call;
    struct bbv_ranges elsewhere;
    struct bbv_ranges calls; /* the spans of the group's calls, over all nodes */
    uint8_t token[BBV_TOKEN_BYTES];

    int64_t changing, changed_at; /* changes to the destination in flight, and the last one's end */

    _Atomic bool unflushed; /* something has landed, but not durably */
    _Atomic int64_t wanted; /* grows when someone waits for the writer's lock */
    _Atomic int64_t hurry;  /* what was staged before this time is awaited */
    _Atomic int64_t agent_seen;
    _Atomic bool agent_asleep;
    _Atomic int64_t hidden, write_backs, landed_bytes;
    int64_t max_age, window, stripe;
};

struct bbv_ledger_file {
    _Atomic uint64_t magic;
    int64_t version;
    int64_t nonce; /* names the logs and the marker */
    int64_t inode;
    uint64_t boot;
    int64_t generation, slot_count, last_serial, frontier;
    int64_t since, bytes; /* of what is pending, for people */
    int64_t durable;      /* a sync promised that the data survives a power cut */
    int64_t rebooted;     /* unsynced records may be missing */
    int64_t superseded;   /* a later job found the destination changed */
    int64_t error;        /* why the last landing failed */
    int64_t group, mark, has_marker;
    int64_t stamp_mtime, stamp_size, lease, skew;
    char problem[336];
    char path[4096];
    union {
        struct bbv_live live;
        char live_room[7680];
    };
    struct bbv_slot slots[BBV_MAX_SLOTS];
    struct bbv_peer peers[BBV_MAX_PEERS];
};

static_assert(sizeof(struct bbv_record) == 64 && sizeof(struct bbv_slot) == 80, "fixed by format");
static_assert(offsetof(struct bbv_ledger_file, path) == 512, "fixed by format");
static_assert(offsetof(struct bbv_ledger_file, slots) == 12288, "fixed by format");

/* Seeds a header's checksum, so that it holds only in its own place in its own log. */
static inline uint64_t bbv_record_check(const struct bbv_record *record, int64_t nonce,
                                        int64_t serial, int64_t offset)
{
    return XXH3_64bits_withSeed(&record->order, sizeof *record - sizeof record->check,
                                (uint64_t)nonce ^ (uint64_t)serial << 48 ^ (uint64_t)offset);
}

/* Two layouts with the same digest are the same. Its low half is the stored checksum. */
static inline XXH128_hash_t bbv_layout_digest(const struct bbv_stored_layout *header,
                                              const int64_t *words)
{
    uint64_t seed = XXH3_64bits(&header->word_count, sizeof *header - sizeof header->check);
    return XXH3_128bits_withSeed(words, (size_t)header->word_count * sizeof *words, seed);
}

#endif
