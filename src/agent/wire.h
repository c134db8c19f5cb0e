/* What goes over TCP to a node's agent. A request is this header, then a layout's words and then
 * data, if it has them. An answer is one int64_t: a result or a negative errno. */
#ifndef BBV_WIRE_H
#define BBV_WIRE_H

#include "store/log.h"
#include "store/sharing.h"

#define BBV_WIRE_MAGIC UINT32_C(0x32564242) /* "BBV2" */
#define BBV_WIRE_DATA BBV_MIB
#define BBV_WIRE_WORDS (2 * BBV_MIB)

/* Sent each second in place of an answer. A longer silence than the patience is a failure. */
#define BBV_STILL_WORKING INT64_MIN
#define BBV_PATIENCE (10 * BBV_SECOND)

enum bbv_question {
    BBV_ASK_END = 1, /* where the node's pending data ends */
    BBV_ASK_APPEND,  /* a piece of a write, which has come to its home */
    BBV_ASK_KEEP,    /* the same, forwarded */
    BBV_ASK_STOP,
    BBV_ASK_SYNC,   /* the logs */
    BBV_ASK_SETTLE, /* land if a span is touched; 1 if so, -EAGAIN if that would land crumbs */
    BBV_ASK_LAND,
    BBV_ASK_FORWARD,
    /* For node 0, which asks all nodes once for however many have asked it. */
    BBV_ASK_ALL_END,
    BBV_ASK_ALL_FORWARD,
    BBV_ASK_ALL_LAND,
    BBV_ASK_ALL_STOP,
    BBV_QUESTIONS,
};

struct bbv_request {
    uint32_t magic;
    uint16_t question;
    uint8_t unanswered; /* a failure is the answer to the next request that gets one */
    uint8_t has_layout; /* else a piece with gaps has the connection's last */
    int64_t group;
    uint8_t secret[BBV_SECRET_BYTES];
    struct bbv_span span;
    int64_t origin, position, bytes, age;
    int64_t word_count, root, size, extent;
};

struct bbv_request bbv_request_for(const struct bbv_group *group, enum bbv_question question);

/* Whether a header is well formed and within the limits. */
bool bbv_request_sound(const struct bbv_request *request);
bool bbv_request_admitted(const struct bbv_request *request, const struct bbv_group *group);

static inline bool bbv_request_has_piece(const struct bbv_request *request)
{
    return request->question == BBV_ASK_APPEND || request->question == BBV_ASK_KEEP;
}

/* Checks the layout that has come with a request. */
int bbv_request_layout(const struct bbv_request *request, const int64_t *words,
                       struct bbv_layout *layout);
/* The write that a piece stands for, less its data; -EBADMSG unless this node is its home.
 * `layout` is the connection's last, which is empty if it has had none. */
int bbv_request_write(const struct bbv_request *request, const struct bbv_layout *layout,
                      const struct bbv_group *group, struct bbv_write *write);

#endif
