#include "recovery/marker.h"

#include "order/doubt.h"
#include "recovery/attributes.h"
#include "store/stamp.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEXT_BYTES 256
/* ext4 has one block for all of a file's attributes, which several markers must share. */
#define NODES_A_STEP 1024
#define REQUEST "wanted"

static struct bbv_name name_of(int64_t id)
{
    struct bbv_name name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64, (uint64_t)id);
    return name;
}

int64_t bbv_marker_id(struct bbv_ledger *ledger)
{
    struct bbv_stamp stamp = bbv_ledger_stamp(ledger);
    return stamp.nodes ? stamp.group : bbv_ledger_facts(ledger).nonce;
}

static char *read_numbers(char *text, int64_t *const *fields, size_t count)
{
    for (size_t i = 0; i < count; i++)
        *fields[i] = strtoll(text, &text, 10);
    return text + strspn(text, " ");
}

int bbv_marker_read(int fd, int64_t id, struct bbv_marker *marker)
{
    char value[TEXT_BYTES + sizeof marker->done + 1] = "";
    int length = bbv_attribute_get(fd, name_of(id).text, value, sizeof value - 1);
    if (length < 0)
        return length;
    *marker = (struct bbv_marker){.id = id};
    int64_t *const first[] = {&marker->mark,  &marker->inode,      &marker->group,
                              &marker->until, &marker->written_at, &marker->error};
    int64_t *const later[] = {&marker->since, &marker->size, &marker->nodes, &marker->lessee,
                              &marker->yields};
    char *host = read_numbers(value, first, BBV_COUNT(first));
    size_t host_length = strcspn(host, " ");
    snprintf(marker->host, sizeof marker->host, "%.*s", (int)host_length, host);
    if ((marker->exact = host[host_length]))
        read_numbers(host + host_length, later, BBV_COUNT(later));
    marker->nodes = bbv_min(bbv_max(marker->nodes, 0), BBV_MAX_NODES);
    if (length > TEXT_BYTES)
        memcpy(marker->done, value + TEXT_BYTES, sizeof marker->done);
    return 0;
}

int bbv_marker_write(int fd, const struct bbv_marker *marker, bool exists, int64_t *written_at)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    host[strcspn(host, " ")] = '\0';
    char value[TEXT_BYTES + sizeof marker->done] = "";
    size_t length = (size_t)snprintf(
        value, TEXT_BYTES,
        "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %s %" PRId64
        " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64,
        marker->mark, marker->inode, marker->group, marker->until, bbv_now(), marker->error,
        *marker->host ? marker->host
        : *host       ? host
                      : "?",
        marker->since, marker->size, marker->nodes, marker->lessee, marker->yields);
    if (marker->nodes) {
        memcpy(value + TEXT_BYTES, marker->done, sizeof marker->done);
        length = TEXT_BYTES + (size_t)bbv_round_up(marker->nodes, NODES_A_STEP) / 8;
    }
    return bbv_attribute_set(fd, name_of(marker->id).text, value, length, exists, written_at);
}

int bbv_marker_remove(int fd, int64_t id)
{
    return bbv_attribute_remove(fd, name_of(id).text);
}

struct tour {
    int fd;
    int (*visit)(void *context, const struct bbv_marker *marker);
    void *context;
};

static int visit_name(void *context, const char *name)
{
    const struct tour *tour = context;
    struct bbv_marker marker;
    struct bbv_identity identity;
    char *end;
    int64_t id = strtoll(name, &end, 16);
    int error = *end ? -ENODATA : bbv_marker_read(tour->fd, id, &marker);
    if (error || (error = bbv_identify(tour->fd, &identity)))
        return error == -ENODATA ? 0 : error;
    return (int64_t)identity.inode == marker.inode ? tour->visit(tour->context, &marker) : 0;
}

int bbv_marker_each(int fd, int (*visit)(void *context, const struct bbv_marker *marker),
                    void *context)
{
    return bbv_attribute_each(fd, visit_name, &(struct tour){fd, visit, context});
}

bool bbv_marker_void(int fd, const struct bbv_marker *marker)
{
    /* Its owner takes a lease before it changes the file, so it is read again after the time. */
    struct stat status;
    struct bbv_marker now;
    return marker->exact && !fstat(fd, &status) && !bbv_marker_read(fd, marker->id, &now) &&
           bbv_doubt(
               (struct bbv_claim){
                   .inode = now.inode, .since = now.since, .until = now.until, .size = now.size},
               (struct bbv_evidence){(int64_t)status.st_ino, bbv_nanoseconds(status.st_mtim),
                                     status.st_size});
}

int bbv_marker_ask(int fd, bool asks)
{
    return asks ? bbv_attribute_set(fd, REQUEST, "1", 1, false, NULL)
                : bbv_attribute_remove(fd, REQUEST);
}

int bbv_marker_asked(int fd)
{
    char value[8];
    int length = bbv_attribute_get(fd, REQUEST, value, sizeof value);
    return length == -ENODATA ? 0 : length < 0 ? length : 1;
}
