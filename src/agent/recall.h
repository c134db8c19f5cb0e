/* The recall protocol: one TCP request to an agent, answered by one or more replies. */
#ifndef BBV_RECALL_H
#define BBV_RECALL_H

#include "store/format.h"

#define BBV_RECALL_MAGIC UINT32_C(0x31564242) /* "BBV1" */

enum bbv_question {
    BBV_ASK_END = 1, /* only asks where the node's pending data ends; this is also the probe */
    BBV_ASK_LAND,
};

struct bbv_request {
    uint32_t magic, question;
    int64_t file;
    uint8_t token[BBV_TOKEN_BYTES];
};

/* A reply is one int64_t: the end, 0 once landed, a negative errno, or this, each second. */
#define BBV_STILL_LANDING INT64_MIN

/* The question in what a connection has sent; 0 if more must come, -EACCES to drop it. */
int bbv_request_parse(const void *received, size_t length, int64_t file,
                      const uint8_t token[BBV_TOKEN_BYTES]);

/* The address of an interface, or with NULL of the first that is not loopback. */
int bbv_recall_address(const char *interface, struct bbv_address *address);
/* Listens there, fills in the port too, and returns the descriptor. */
int bbv_recall_listen(const char *interface, struct bbv_address *address);

/* Sends a request and returns the connection, on which bbv_recall_answer() waits; several agents
 * can work at once. That closes it, and passes on an error given in its place. */
int bbv_recall_ask(const struct bbv_address *address, enum bbv_question question);
int64_t bbv_recall_answer(int connection, enum bbv_question question);

/* Whether an agent answers: 0 or an error. */
int bbv_recall_probe(const struct bbv_address *address);

#endif
