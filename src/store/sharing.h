/* The part of a ledger that knows who else can reach the file: other nodes, other groups of ranks,
 * and POSIX descriptors. order/rules.h says what follows from it. */
#ifndef BBV_SHARING_H
#define BBV_SHARING_H

#include "store/ledger.h"

#include <netinet/in.h>

#define BBV_MAX_NODES 16384
#define BBV_SECRET_BYTES 16

struct bbv_sharing {
    int64_t members, rivals;   /* ranks on this node of the group, and of others that span nodes */
    int64_t descriptors;       /* processes that may have the file open through POSIX */
    bool contested;            /* ranks that this ledger does not know may use the file */
    bool whole;                /* all of the job's ranks are on this node */
    bool introduced;           /* the agents' addresses are good */
    bool stopped;              /* the group stages nothing until all of its ranks resume */
    bool homes_open;           /* any rank may have sent anything to any home */
    bool holding;              /* some node may hold data outside its homes */
    int64_t stops, news, sent; /* grow with each stop, held write and write sent to homes */
};

/* It takes no lock, so the fields may be from different moments. */
struct bbv_sharing bbv_ledger_sharing(const struct bbv_ledger *ledger);

void bbv_sharing_contest(struct bbv_ledger *ledger);
void bbv_sharing_note_whole(struct bbv_ledger *ledger);

/* This process has opened a descriptor. It may take that back, with a count that it read before it
 * found none left; the count is 0 if it has opened none. */
void bbv_sharing_add_descriptor(struct bbv_ledger *ledger);
int32_t bbv_sharing_own_descriptors(struct bbv_ledger *ledger);
void bbv_sharing_drop_descriptors(struct bbv_ledger *ledger, int32_t count);

/* Stripe number n has its home on node n % count. */
struct bbv_homes {
    int64_t stripe, count;
};

/* The ranks that stage a file across nodes. Only one such group at a time does. */
struct bbv_group {
    int64_t id;
    int64_t team; /* handles of the same ranks are one group */
    int32_t node, nodes;
    struct bbv_homes homes;
    uint8_t secret[BBV_SECRET_BYTES];
};

/* Counts one rank of a handle that spans nodes, and founds its group if there is none. Returns
 * the group's id, or 0 if the rank was counted as a rival. */
int64_t bbv_group_join(struct bbv_ledger *ledger, const struct bbv_group *group);
void bbv_group_leave(struct bbv_ledger *ledger, bool member);
void bbv_group_turn_rival(struct bbv_ledger *ledger);
/* It has no nodes if there is none. A group that closed early stays for its agents. */
struct bbv_group bbv_ledger_group(const struct bbv_ledger *ledger);

union bbv_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    int64_t words[4];
};

/* Stores every node's address, this one's too. NULL says that this node's is no longer good. */
int bbv_group_introduce(struct bbv_ledger *ledger, const union bbv_address *addresses);
int bbv_group_address(struct bbv_ledger *ledger, int64_t node, union bbv_address *address);

/* A stop refuses further writes. Resuming does nothing after a later stop than the one counted. */
void bbv_group_stop(struct bbv_ledger *ledger);
void bbv_group_resume(struct bbv_ledger *ledger, int64_t stops, bool homes_open);

/* Bracket a collective write that the nodes hold, on one rank of each. */
void bbv_group_begin_held(struct bbv_ledger *ledger, struct bbv_span span);
void bbv_group_end_held(struct bbv_ledger *ledger);
/* Follows the sending of a write to its homes, even one that failed. */
void bbv_group_note_homed(struct bbv_ledger *ledger, struct bbv_span span);

enum bbv_progress {
    BBV_ALL_FORWARDED,
    BBV_ALL_LANDED,
    BBV_ALL_STOPPED, /* and landed */
};

/* Notes what all nodes have done, unless there has been news since `before` was read. */
void bbv_group_note(struct bbv_ledger *ledger, enum bbv_progress progress,
                    const struct bbv_sharing *before);

#endif
