#include "mpi/descriptors.h"

#include "base/system.h"
#include "recovery/lease.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

static bool is_the_programs(const struct bbv_file *file, int fd)
{
    struct bbv_identity identity;
    return !bbv_identify(fd, &identity) && bbv_same_file(identity, file->own.identity) &&
           !bbv_file_owns(file, fd) && !(fcntl(fd, F_GETFL) & O_PATH);
}

/* Listing /proc/self/fd costs several times as much as trying every number. */
static bool any_open(struct bbv_file *file)
{
    static const char LABEL[] = "FDSize:";
    char status[1024];
    const char *found = strstr(bbv_read_text("/proc/self/status", status, sizeof status), LABEL);
    long size = found ? strtol(found + strlen(LABEL), NULL, 10) : FD_SETSIZE;
    for (int fd = 0; fd < size; fd++)
        if (is_the_programs(file, fd)) {
            file->own.descriptor = fd;
            return true;
        }
    return false;
}

/* A mapping outlives its descriptor. */
static bool any_mapped(const struct bbv_file *file)
{
    struct bbv_identity identity = file->own.identity;
    char mark[64];
    snprintf(mark, sizeof mark, " %02x:%02x %" PRIu64 " ", major(identity.device),
             minor(identity.device), identity.inode);
    FILE *maps = fopen("/proc/self/maps", "re");
    bool found = false;
    for (char line[256]; maps && !found && fgets(line, sizeof line, maps);)
        found = strstr(line, mark);
    if (maps)
        fclose(maps);
    return found;
}

bool bbv_descriptors_find(struct bbv_file *file, bool may_be_mapped)
{
    bool any = any_open(file) || (may_be_mapped && any_mapped(file));
    if (any)
        bbv_sharing_add_descriptor(file->own.ledger);
    return any;
}

void bbv_descriptors_review(struct bbv_file *file)
{
    struct bbv_ledger *ledger = file->own.ledger;
    int32_t count =
        bbv_ledger_sharing(ledger).descriptors ? bbv_sharing_own_descriptors(ledger) : 0;
    if (!count || is_the_programs(file, file->own.descriptor) || any_open(file) || any_mapped(file))
        return;
    /* What was done through them is the job's own. A group marks the file anew as it resumes. */
    if (!bbv_ledger_stamp(ledger).nodes)
        bbv_stamp(ledger, bbv_file_fd(file), true);
    bbv_sharing_drop_descriptors(ledger, count);
}
