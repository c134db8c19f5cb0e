/* Fuzzes the agent's parser: whatever it accepts must be safe to walk, and lie within one stripe
 * whose home is this node.
 *
 * The input builds the requests of one connection, sound ones at first, and then damages them. */
#include "agent/wire.h"
#include "fuzz.h"
#include "order/rules.h"

/* Longer pieces would only make the runs slow. */
#define MOST_WALKED 4096

struct walk {
    const struct bbv_group *group;
    struct bbv_span span;
    int64_t end, bytes;
};

static void check_run(struct walk *walk, int64_t offset, int64_t bytes)
{
    struct bbv_homes homes = walk->group->homes;
    MUST(bytes > 0 && offset >= walk->end && offset + bytes <= walk->span.hi);
    MUST(walk->bytes || offset == walk->span.lo);
    MUST(offset / homes.stripe % homes.count == walk->group->node);
    MUST(homes.count == 1 || (offset + bytes - 1) / homes.stripe == walk->span.lo / homes.stripe);
    walk->end = offset + bytes;
    walk->bytes += bytes;
}

static void check_piece(void *walk, const struct bbv_piece *piece)
{
    for (int64_t copy = 0; copy < piece->count; copy++) {
        int64_t origin = piece->offset + copy * piece->stride;
        if (!piece->run_count)
            check_run(walk, origin, piece->bytes);
        for (int64_t i = 0, start = piece->start; i < piece->run_count;
             start = piece->runs[i++].end)
            check_run(walk, origin + piece->runs[i].offset, piece->runs[i].end - start);
    }
}

static void check_write(const struct bbv_write *write, const struct bbv_group *group)
{
    struct walk walk = {group, write->span, 0, 0};
    MUST(write->bytes > 0 && write->bytes <= BBV_WIRE_DATA && write->span.hi <= BBV_LIMIT);
    if (bbv_one_run(write))
        check_run(&walk, write->span.lo, write->bytes);
    else if (write->bytes <= MOST_WALKED)
        bbv_layout_walk(write->view, write->origin, write->position, write->bytes, check_piece,
                        &walk);
    else
        return;
    MUST(walk.bytes == write->bytes && walk.end == write->span.hi);
}

static void damage(struct input *input, void *words, int64_t count)
{
    for (uint64_t left = take(input, 1) % 4; count && left; left--) {
        char *word = (char *)words + take(input, 1) % (uint64_t)count * sizeof(uint64_t);
        uint64_t value = take(input, take(input, 1) % 8 + 1);
        memcpy(word, &value, sizeof value);
    }
}

/* What the agent keeps of a connection. */
struct caller {
    int64_t *words;
    struct bbv_layout layout;
};

/* The words get a block of exactly their stated size, so that a step outside it shows. */
static int receive_layout(struct input *input, struct caller *caller,
                          const struct bbv_request *request, const struct bbv_layout *sent)
{
    free(caller->words);
    caller->words = calloc(1, (size_t)request->word_count * sizeof(int64_t) + 1);
    MUST(caller->words);
    for (int64_t i = 0; i < bbv_min(request->word_count, sent->word_count); i++)
        caller->words[i] = sent->words[i];
    damage(input, caller->words, request->word_count);
    struct bbv_layout layout;
    int error = bbv_request_layout(request, caller->words, &layout);
    caller->layout = layout;
    return error;
}

static void receive(struct input *input, struct caller *caller, const struct bbv_group *group,
                    const struct bbv_layout *view)
{
    uint64_t how = take(input, 1);
    struct bbv_request request = bbv_request_for(group, BBV_ASK_APPEND);
    request.origin = (int64_t)take(input, 3);
    request.position = (int64_t)take(input, 2);
    request.bytes = (int64_t)(take(input, 2) % MOST_WALKED) + 1;
    if (how & 1) {
        request.has_layout = true;
        request.word_count = view->word_count;
        request.root = view->root;
        request.size = view->size;
        request.extent = view->extent;
    }
    request.span = (struct bbv_span){request.origin, request.origin + request.bytes};
    damage(input, &request, sizeof request / sizeof(int64_t));
    if (!bbv_request_sound(&request) || !bbv_request_admitted(&request, group))
        return;
    MUST(request.group == group->id && !memcmp(request.secret, group->secret, BBV_SECRET_BYTES));
    MUST(request.word_count >= 0 && request.word_count <= BBV_WIRE_WORDS);
    if (!bbv_request_has_piece(&request) ||
        (request.has_layout && receive_layout(input, caller, &request, view)))
        return;

    /* The input could hardly guess the span that a damaged layout gives. */
    struct bbv_span span;
    if (how & 2 &&
        bbv_layout_span(&caller->layout, request.origin, request.position, request.bytes, &span))
        request.span = span;
    struct bbv_write write;
    if (!bbv_request_write(&request, &caller->layout, group, &write))
        check_write(&write, group);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct input input = {data, size};
    struct bbv_group group = {.id = 7, .nodes = 4, .secret = "0123456789abcde"};
    group.homes.stripe = INT64_C(3) << take(&input, 1) % 32;
    group.homes.count = (int64_t)(take(&input, 1) % 4) + 1;
    group.node = (int32_t)(take(&input, 1) % 4);
    struct caller caller = {0};
    while (input.size) {
        struct bbv_builder builder = {0};
        struct bbv_layout view = take_layout(&input, &builder);
        if (!builder.error)
            receive(&input, &caller, &group, &view);
        free(builder.words);
    }
    free(caller.words);
    return 0;
}
