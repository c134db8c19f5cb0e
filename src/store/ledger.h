/* A node's ledger for one destination: it orders the records of the node's logs and knows what is
 * pending. This header is its life and its locks; pending.h, sharing.h and stamp.h are the rest.
 * Any thread may call them, and none allocates from the heap. */
#ifndef BBV_LEDGER_H
#define BBV_LEDGER_H

#include "store/format.h"
#include "store/staging.h"

#define BBV_LEDGER_SUFFIX ".ledger"

struct bbv_ledger;

struct bbv_name bbv_ledger_name(struct bbv_identity identity);

/* Opens a ledger, or creates it for a destination if `create` is not NULL.
 * -EPROTONOSUPPORT for a version that cannot be read now, -EBADMSG for damage. */
int bbv_ledger_open(struct bbv_ledger **ledger, struct bbv_staging *staging, const char *name,
                    const struct bbv_identity *create);
/* Opens the ledger behind another process's descriptor, whatever has become of its name. */
int bbv_ledger_adopt(struct bbv_ledger **ledger, struct bbv_staging *staging, const char *name,
                     int fd);
/* A descriptor for that, which holds none of this process's locks. The caller closes it. */
int bbv_ledger_lend(struct bbv_ledger *ledger);
void bbv_ledger_close(struct bbv_ledger *ledger);
const char *bbv_ledger_problem(int error);

struct bbv_facts {
    struct bbv_staging *staging;
    const char *name, *path;
    int64_t nonce, inode;
    int64_t since, bytes; /* of what is pending; estimates */
    int error;            /* of the last landing, if it failed */
    const char *problem;  /* the same, for people */
    bool durable, superseded;
    bool retired; /* it takes no more records, and whoever has it open must let go */
    bool used;    /* a log has been made */
    int64_t holders;
};

struct bbv_facts bbv_ledger_facts(const struct bbv_ledger *ledger);
void bbv_ledger_fail(struct bbv_ledger *ledger, int error, const char *problem);
/* Keeps the data from landing without force. */
void bbv_ledger_supersede(struct bbv_ledger *ledger);

/* Whether the ledger still has the name that it was opened by. */
bool bbv_ledger_named(struct bbv_ledger *ledger);
/* With the gate held. Sealing fails if anything is pending; only a sealed ledger is removed. */
bool bbv_ledger_seal(struct bbv_ledger *ledger);
int bbv_ledger_remove(struct bbv_ledger *ledger);
/* With the gate held: renames the ledger out of the way of a new one for the same destination. */
int bbv_ledger_set_aside(struct bbv_ledger *ledger);

/* File locks on the ledger. Take them in this order. */
enum bbv_ledger_lock {
    BBV_LOCK_GATE,   /* to create, join or remove the ledger */
    BBV_LOCK_RECALL, /* so that a node recalls once */
    BBV_LOCK_WRITER, /* exclusive from a cut to its end; shared while MPI may sieve */
    BBV_LOCK_MARKER,
    BBV_LOCK_COUNT,
};

/* -EAGAIN if it is taken and the caller does not `wait`. A wait ends an agent that has been
 * stopped for too long, since its death loses nothing. */
int bbv_ledger_lock(struct bbv_ledger *ledger, enum bbv_ledger_lock lock, short type, bool wait);
void bbv_ledger_unlock(struct bbv_ledger *ledger, enum bbv_ledger_lock lock);
/* For those who try for a lock again and again, and began at that time. */
void bbv_ledger_end_stopped_agent(struct bbv_ledger *ledger, int64_t waiting_since);

/* Who lives is told by shared locks that last as long as their process. */
enum bbv_presence {
    BBV_HOLDER = BBV_LOCK_COUNT,
    BBV_AGENT,
};

int bbv_ledger_announce(struct bbv_ledger *ledger, enum bbv_presence presence, bool present);
/* 1, 0 or an error. Take an error for yes before removing anything, and for no before trusting. */
int bbv_ledger_has_other(struct bbv_ledger *ledger, enum bbv_presence presence);

/* Words through which the processes of a node tell each other things. Recovery needs none of them.
 */
struct bbv_signals {
    _Atomic int64_t wanted;  /* grows when someone waits for the writer's lock */
    _Atomic int64_t hurry;   /* what was staged before this time is awaited */
    _Atomic int64_t closers; /* ranks that are closing the file, as all of their team are */
    _Atomic int64_t
        signature; /* for the file to get as its marker goes; its ranks are closing it */
    _Atomic int64_t agent_seen;
    _Atomic int64_t gathered_at; /* when the agent began its last try to have all nodes forward */
    _Atomic bool agent_asleep;
    _Atomic bool unflushed; /* something has landed, but not durably */
    _Atomic bool yields;    /* the marker says that its ranks land when a stranger asks */
    _Atomic bool visited;   /* someone has come by a descriptor, or from outside */
    _Atomic bool unleased;  /* the job has changed the file without a lease */
    _Atomic bool crumbs;    /* what the group's nodes hold would land in short writes */
    _Atomic bool eager;     /* the job's end may kill the agent, so it lands within a second */
    /* Other nodes land what this one writes, behind its cache. The first of each pair counts what
     * calls for the cache to be dropped or flushed, and the second how much has been seen to. */
    _Atomic int64_t bypassed, dropped, passed, flushed;
    _Atomic int owed_error; /* of a flush that the program has not heard of */
    _Atomic int64_t hidden, write_backs, posix_flushes;
    _Atomic int64_t landed_bytes, landing_time;
    int64_t max_age, window, stripe, capacity;
};

struct bbv_signals *bbv_ledger_signals(const struct bbv_ledger *ledger);

/* The age at which data begins to land. An eager file has the rest of its second to finish. */
static inline int64_t bbv_longest_stay(const struct bbv_signals *signals)
{
    return signals->eager ? bbv_min(signals->max_age, 400 * BBV_MILLISECOND) : signals->max_age;
}

/* Tells this boot of this machine from every other. */
uint64_t bbv_boot_id(void);

#endif
