/* The durable format: what recovery needs, field for field. docs/log-format.md is its
 * specification; a change to what that describes needs a new version and a migration. */
#ifndef BBV_FORMAT_H
#define BBV_FORMAT_H

#include "base/base.h"

#include <assert.h>
#include <stdatomic.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

#define BBV_MAGIC UINT64_C(0x4c57454956424200) /* "\0BBVIEWL" */
#define BBV_FORMAT_VERSION 2
#define BBV_MAX_SLOTS 4096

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
    int64_t cut;     /* the records before this are being landed or forwarded */
    int64_t released, reserved;
    int16_t closed; /* no more will be appended */
    int16_t held;   /* its records may have their homes on other nodes */
    int32_t writer; /* the process that has its files open */
};

enum bbv_mark {
    BBV_MARK_NONE,
    BBV_MARK_IDLE,   /* nothing is pending */
    BBV_MARK_OPEN,   /* data may be pending, and its job has the file open */
    BBV_MARK_CLOSED, /* data is pending and an agent is landing it */
    BBV_MARK_FAILED, /* data is pending and could not land */
};

/* What a node has told the destination's marker, and the destination as the job last saw it. */
struct bbv_stamp {
    int64_t group, mark, has_marker;
    int64_t mtime, size;
    int64_t lease, skew; /* changes up to their sum, by the destination's clock, are the job's */
    int32_t node, nodes; /* of the group; 0 nodes if the marker is this node's own */
};

#define BBV_PROBLEM_BYTES 328
#define BBV_LIVE_BYTES 7680

struct bbv_ledger_file {
    _Atomic uint64_t magic;
    int64_t version;
    int64_t nonce; /* names the logs */
    int64_t inode;
    uint64_t boot;
    int64_t generation, slot_count, last_serial, frontier;
    int64_t since, bytes; /* of what is pending, for people and policies */
    int64_t durable;      /* a sync promised that the data survives a power cut */
    int64_t rebooted;     /* unsynced records may be missing */
    int64_t superseded;   /* a later job found the destination changed */
    int64_t error;        /* why the last landing failed */
    struct bbv_stamp stamp;
    char problem[BBV_PROBLEM_BYTES];
    char path[4096];
    _Alignas(64) char live[BBV_LIVE_BYTES]; /* for running processes; see inside.h */
    struct bbv_slot slots[BBV_MAX_SLOTS];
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
