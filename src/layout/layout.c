#include "layout/layout.h"

#include "base/memory.h"

#include <string.h>

static const struct bbv_node *node_in(const int64_t *words, int64_t name)
{
    return (const struct bbv_node *)(words + name);
}

struct bbv_node bbv_node_at(const int64_t *words, int64_t name, int64_t size)
{
    if (name)
        return *node_in(words, name);
    return (struct bbv_node){.size = size, .hi = size, .runs = 1, .ascending = true};
}

static int64_t member_words(const struct bbv_node *node)
{
    return node->kind == BBV_NODE_RUNS ? 2 : node->kind == BBV_NODE_LIST ? 3 : 0;
}

int64_t bbv_node_words(const struct bbv_node *node)
{
    return BBV_NODE_WORDS + node->count * member_words(node);
}

/* Member `index` of a node whose members start at `members`, with the position where it begins. */
struct member {
    int64_t offset, start, size, child;
};

static inline struct member member_at(const struct bbv_node *node, const int64_t *members,
                                      int64_t index)
{
    int64_t step = member_words(node);
    const int64_t *member = members + index * step;
    int64_t start = index ? member[1 - step] : 0;
    return (struct member){member[0], start, (int64_t)((uint64_t)member[1] - (uint64_t)start),
                           node->kind == BBV_NODE_LIST ? member[2] : 0};
}

static const int64_t *members_of(const struct bbv_node *node)
{
    return (const int64_t *)(node + 1);
}

static int summarise_repeat(const int64_t *words, struct bbv_node *node)
{
    struct bbv_node child = bbv_node_at(words, node->child, node->size / node->count);
    int64_t reach;
    int64_t size;
    if (!bbv_advance(0, node->count - 1, node->stride, &reach) ||
        !bbv_advance(0, node->count, child.size, &size) || size != node->size)
        return -EOVERFLOW;
    node->lo = child.lo + bbv_min(reach, 0);
    node->hi = child.hi + bbv_max(reach, 0);
    node->runs = child.runs * node->count;
    node->depth = child.depth + 1;
    node->ascending = child.ascending && node->stride >= child.hi - child.lo;
    return 0;
}

static int summarise_members(const int64_t *words, const int64_t *members, struct bbv_node *node)
{
    struct bbv_node sum = {.lo = INT64_MAX, .hi = INT64_MIN, .ascending = true};
    for (int64_t i = 0; i < node->count; i++) {
        struct member member = member_at(node, members, i);
        if (member.size <= 0 || member.size > node->size - sum.size || member.offset > BBV_LIMIT ||
            member.offset < -BBV_LIMIT)
            return -EOVERFLOW;
        struct bbv_node child = bbv_node_at(words, member.child, member.size);
        if (child.size != member.size)
            return -EOVERFLOW;
        sum.ascending &= child.ascending && member.offset + child.lo >= sum.hi;
        sum.lo = bbv_min(sum.lo, member.offset + child.lo);
        sum.hi = bbv_max(sum.hi, member.offset + child.hi);
        sum.size += member.size;
        sum.runs += child.runs;
        sum.depth = child.depth > sum.depth ? child.depth : sum.depth;
    }
    node->lo = sum.lo;
    node->hi = sum.hi;
    node->runs = sum.runs;
    node->depth = sum.depth + 1;
    node->ascending = sum.ascending;
    return sum.size == node->size ? 0 : -EOVERFLOW;
}

int bbv_node_summarise(const int64_t *words, const int64_t *members, struct bbv_node *node)
{
    if (node->count < 2 || node->size < node->count || node->size > BBV_LIMIT)
        return -EOVERFLOW;
    int error = node->kind == BBV_NODE_REPEAT ? summarise_repeat(words, node)
                                              : summarise_members(words, members, node);
    if (!error && (node->lo < -BBV_LIMIT || node->hi > BBV_LIMIT))
        return -EOVERFLOW;
    return !error && node->depth > BBV_LAYOUT_MAX_DEPTH ? -E2BIG : error;
}

static bool is_named(const uint8_t *names, int64_t name, int64_t below)
{
    return name == 0 || (name > 0 && name < below && (names[name / 8] >> name % 8 & 1));
}

static bool node_valid(const struct bbv_layout *layout, const uint8_t *names, int64_t name)
{
    if (layout->word_count - name < BBV_NODE_WORDS)
        return false;
    const struct bbv_node *stored = node_in(layout->words, name);
    if (stored->kind < BBV_NODE_REPEAT || stored->kind > BBV_NODE_LIST || stored->count < 0 ||
        stored->count > BBV_LIMIT || bbv_node_words(stored) > layout->word_count - name ||
        !is_named(names, stored->child, name))
        return false;
    for (int64_t i = 0; stored->kind == BBV_NODE_LIST && i < stored->count; i++)
        if (!is_named(names, member_at(stored, members_of(stored), i).child, name))
            return false;
    struct bbv_node computed = *stored;
    return !bbv_node_summarise(layout->words, members_of(stored), &computed) &&
           !memcmp(&computed, stored, sizeof computed);
}

int bbv_layout_validate(const struct bbv_layout *layout)
{
    if (layout->size <= 0 || layout->size > BBV_LIMIT || layout->extent < -BBV_LIMIT ||
        layout->extent > BBV_LIMIT || layout->word_count > BBV_LAYOUT_MAX_WORDS)
        return -EBADMSG;
    uint8_t few[256] = {0};
    int64_t room = layout->word_count / 8 + 1;
    uint8_t *names = room <= (int64_t)sizeof few ? few : bbv_pages(room);
    if (!names)
        return -ENOMEM;
    int64_t name = 1;
    while (name < layout->word_count && node_valid(layout, names, name)) {
        names[name / 8] |= (uint8_t)(1 << name % 8);
        name += bbv_node_words(node_in(layout->words, name));
    }
    bool valid = name >= layout->word_count && is_named(names, layout->root, layout->word_count) &&
                 bbv_node_at(layout->words, layout->root, layout->size).size == layout->size;
    if (names != few)
        bbv_pages_free(names, room);
    return valid ? 0 : -EBADMSG;
}

static struct bbv_node root_of(const struct bbv_layout *layout)
{
    return bbv_node_at(layout->words, layout->root, layout->size);
}

/* The member that holds a stream position. */
static int64_t member_holding(const struct bbv_node *node, int64_t position)
{
    const int64_t *ends = members_of(node) + 1;
    int64_t step = member_words(node);
    int64_t lo = 0;
    for (int64_t hi = node->count - 1; lo < hi;) {
        int64_t middle = (lo + hi) / 2;
        if (ends[middle * step] > position)
            hi = middle;
        else
            lo = middle + 1;
    }
    return lo;
}

int64_t bbv_layout_offset(const struct bbv_layout *layout, int64_t position)
{
    int64_t offset = position / layout->size * layout->extent;
    position %= layout->size;
    for (int64_t name = layout->root; name;) {
        const struct bbv_node *node = node_in(layout->words, name);
        if (node->kind == BBV_NODE_REPEAT) {
            int64_t each = node->size / node->count;
            offset += position / each * node->stride;
            position %= each;
            name = node->child;
        } else {
            struct member member =
                member_at(node, members_of(node), member_holding(node, position));
            offset += member.offset;
            position -= member.start;
            name = member.child;
        }
    }
    return offset + position;
}

/* The last member of an ascending node that begins at or before an offset. */
static struct member member_before(const int64_t *words, const struct bbv_node *node,
                                   int64_t offset)
{
    int64_t lo = 0;
    for (int64_t hi = node->count - 1; lo < hi;) {
        int64_t middle = (lo + hi + 1) / 2;
        struct member member = member_at(node, members_of(node), middle);
        if (member.offset + bbv_node_at(words, member.child, member.size).lo <= offset)
            lo = middle;
        else
            hi = middle - 1;
    }
    return member_at(node, members_of(node), lo);
}

static bool copies_ascend(const struct bbv_layout *layout, const struct bbv_node *root)
{
    return layout->extent >= root->hi - root->lo;
}

int64_t bbv_layout_position(const struct bbv_layout *layout, int64_t offset)
{
    struct bbv_node node = root_of(layout);
    int64_t copy = copies_ascend(layout, &node) ? (offset - node.lo) / layout->extent : 0;
    int64_t position = copy * layout->size;
    offset -= copy * layout->extent;
    for (int64_t name = layout->root; name && offset < node.hi;) {
        struct member member;
        if (node.kind == BBV_NODE_REPEAT) {
            int64_t each = node.size / node.count;
            int64_t index = (offset - node.lo) / node.stride;
            member = (struct member){index * node.stride, index * each, each, node.child};
        } else {
            member = member_before(layout->words, node_in(layout->words, name), offset);
        }
        offset -= member.offset;
        position += member.start;
        name = member.child;
        node = bbv_node_at(layout->words, name, member.size);
    }
    return position + (offset < node.hi ? offset : node.size);
}

bool bbv_layout_bounds(const struct bbv_layout *layout, int64_t count, struct bbv_span *bounds)
{
    struct bbv_node root = root_of(layout);
    int64_t reach;
    if (!bbv_advance(0, count - 1, layout->extent, &reach))
        return false;
    *bounds = (struct bbv_span){root.lo + bbv_min(reach, 0), root.hi + bbv_max(reach, 0)};
    return true;
}

bool bbv_layout_span(const struct bbv_layout *layout, int64_t origin, int64_t position,
                     int64_t bytes, struct bbv_span *span)
{
    if (position < 0 || position > BBV_LIMIT || bytes <= 0 || bytes > BBV_LIMIT - position ||
        origin < -BBV_LIMIT || origin > BBV_LIMIT || layout->size <= 0)
        return false;
    if (bbv_layout_contiguous(layout)) {
        *span = (struct bbv_span){origin + position, origin + position + bytes};
    } else {
        struct bbv_node root = root_of(layout);
        int64_t copies = (position + bytes - 1) / layout->size + 1;
        if (!root.ascending || (copies > 1 && !copies_ascend(layout, &root)) ||
            !bbv_layout_bounds(layout, copies, span))
            return false;
        *span = (struct bbv_span){origin + bbv_layout_offset(layout, position),
                                  origin + bbv_layout_offset(layout, position + bytes - 1) + 1};
    }
    return span->lo >= 0 && span->hi <= BBV_LIMIT;
}

int64_t bbv_layout_runs(const struct bbv_layout *layout, int64_t bytes)
{
    if (bbv_layout_contiguous(layout))
        return 1;
    double runs = (double)root_of(layout).runs * (double)bytes / (double)layout->size;
    return bbv_max((int64_t)runs, 1);
}

struct walk {
    const int64_t *words;
    bbv_piece_sink *sink;
    void *context;
};

static void walk_node(const struct walk *walk, int64_t name, int64_t origin, int64_t position,
                      int64_t bytes);

static void walk_copies(const struct walk *walk, int64_t name, int64_t size, int64_t stride,
                        int64_t origin, int64_t position, int64_t bytes)
{
    const struct bbv_node *node = name ? node_in(walk->words, name) : NULL;
    bool flat = !node || node->kind == BBV_NODE_RUNS;
    int64_t index = position / size;
    for (position %= size; bytes; position = 0) {
        int64_t count = 1;
        int64_t part = bbv_min(bytes, size - position);
        if (flat && part == size) {
            count = bytes / size;
            struct bbv_piece piece = {origin + index * stride, size, stride, count, 0, 0, NULL};
            if (node) {
                piece.run_count = node->count;
                piece.runs = (const struct bbv_run *)members_of(node);
            }
            walk->sink(walk->context, &piece);
        } else {
            walk_node(walk, name, origin + index * stride, position, part);
        }
        index += count;
        bytes -= count * part;
    }
}

static void walk_members(const struct walk *walk, const struct bbv_node *node, int64_t origin,
                         int64_t position, int64_t bytes)
{
    const struct bbv_run *runs = (const struct bbv_run *)members_of(node);
    int64_t end = position + bytes;
    int64_t last = member_holding(node, end - 1);
    for (int64_t i = member_holding(node, position); i <= last;) {
        struct member member = member_at(node, members_of(node), i);
        if (node->kind == BBV_NODE_RUNS && position == member.start && i < last) {
            int64_t whole = runs[last - 1].end - position;
            walk->sink(walk->context,
                       &(struct bbv_piece){origin, whole, 0, 1, last - i, position, runs + i});
            position += whole;
            i = last;
        } else {
            int64_t part = bbv_min(end, member.start + member.size) - position;
            walk_node(walk, member.child, origin + member.offset, position - member.start, part);
            position += part;
            i++;
        }
    }
}

static void walk_node(const struct walk *walk, int64_t name, int64_t origin, int64_t position,
                      int64_t bytes)
{
    if (!name) {
        walk->sink(walk->context, &(struct bbv_piece){origin + position, bytes, 0, 1, 0, 0, NULL});
        return;
    }
    const struct bbv_node *node = node_in(walk->words, name);
    if (node->kind == BBV_NODE_REPEAT)
        walk_copies(walk, node->child, node->size / node->count, node->stride, origin, position,
                    bytes);
    else
        walk_members(walk, node, origin, position, bytes);
}

void bbv_layout_walk(const struct bbv_layout *layout, int64_t origin, int64_t position,
                     int64_t bytes, bbv_piece_sink *sink, void *context)
{
    struct walk walk = {layout->words, sink, context};
    if (bytes <= 0)
        return;
    if (bbv_layout_contiguous(layout))
        walk_node(&walk, 0, origin, position, bytes);
    else
        walk_copies(&walk, layout->root, layout->size, layout->extent, origin, position, bytes);
}

struct run_check {
    int64_t unit, least;
    bool large;
};

static void check_runs(void *context, const struct bbv_piece *piece)
{
    struct run_check *check = context;
    int64_t start = piece->start;
    for (int64_t i = 0; i < bbv_max(piece->run_count, 1); i++) {
        int64_t length = piece->run_count ? piece->runs[i].end - start : piece->bytes;
        check->large &= length >= check->least && length % check->unit == 0;
        start += length;
    }
}

bool bbv_layout_runs_large(const struct bbv_layout *layout, int64_t position, int64_t bytes,
                           int64_t unit, int64_t least)
{
    if (bytes < least || bytes % unit)
        return false;
    struct run_check check = {unit, least, true};
    bbv_layout_walk(layout, 0, position, bytes, check_runs, &check);
    return check.large;
}
