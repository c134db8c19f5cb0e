#include "agent/wire.h"

#include "order/rules.h"

#include <string.h>

struct bbv_request bbv_request_for(const struct bbv_group *group, enum bbv_question question)
{
    struct bbv_request request = {
        .magic = BBV_WIRE_MAGIC, .question = (uint16_t)question, .group = group->id};
    memcpy(request.secret, group->secret, sizeof request.secret);
    return request;
}

static bool within(int64_t value, int64_t least, int64_t most)
{
    return value >= least && value <= most;
}

bool bbv_request_sound(const struct bbv_request *request)
{
    bool piece = bbv_request_has_piece(request);
    return request->magic == BBV_WIRE_MAGIC &&
           within(request->question, BBV_ASK_END, BBV_QUESTIONS - 1) &&
           within(request->span.lo, 0, BBV_LIMIT) && within(request->span.hi, 0, BBV_LIMIT) &&
           within(request->origin, -BBV_LIMIT, BBV_LIMIT) &&
           within(request->position, 0, BBV_LIMIT) && within(request->age, 0, BBV_LIMIT / 2) &&
           within(request->bytes, piece, piece ? BBV_WIRE_DATA : 0) &&
           within(request->word_count, 0, request->has_layout ? BBV_WIRE_WORDS : 0) &&
           (piece || (!request->has_layout && !request->unanswered));
}

bool bbv_request_admitted(const struct bbv_request *request, const struct bbv_group *group)
{
    /* The time taken says nothing of where the secrets differ. */
    volatile unsigned difference = 0;
    for (size_t i = 0; i < BBV_SECRET_BYTES; i++)
        difference |= (unsigned)(request->secret[i] ^ group->secret[i]);
    return !difference && group->nodes && request->group == group->id;
}

int bbv_request_layout(const struct bbv_request *request, const int64_t *words,
                       struct bbv_layout *layout)
{
    *layout = (struct bbv_layout){words, request->word_count, request->root, request->size,
                                  request->extent};
    int error = bbv_layout_validate(layout);
    if (error)
        *layout = (struct bbv_layout){0};
    return error;
}

int bbv_request_write(const struct bbv_request *request, const struct bbv_layout *layout,
                      const struct bbv_group *group, struct bbv_write *write)
{
    *write = (struct bbv_write){.view = layout,
                                .origin = request->origin,
                                .position = request->position,
                                .bytes = request->bytes,
                                .span = request->span};
    struct bbv_span span = request->span;
    if (!bbv_one_run(write) &&
        (!layout->size ||
         !bbv_layout_span(layout, write->origin, write->position, write->bytes, &span)))
        return -EBADMSG;
    return span.lo == request->span.lo && span.hi == request->span.hi &&
                   bbv_home_of(group->homes, span.lo) == group->node &&
                   span.hi <= bbv_home_end(group->homes, span.lo)
               ? 0
               : -EBADMSG;
}
