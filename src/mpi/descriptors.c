#include "mpi/descriptors.h"

#include "base/system.h"
#include "recovery/lease.h"
#include "store/stamp.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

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

/* A mapping outlives its descriptor. Visits the lines that list them, until one says to stop. */
static bool each_mapping(bool (*visit)(char *line, const void *context), const void *context)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    bool stopped = false;
    for (char line[PATH_MAX + 128]; maps && !stopped && fgets(line, sizeof line, maps);)
        stopped = visit(line, context);
    if (maps)
        fclose(maps);
    return stopped;
}

static bool has_text(char *line, const void *text)
{
    return strstr(line, text);
}

static bool any_mapped(const struct bbv_file *file)
{
    struct bbv_identity identity = file->own.identity;
    char mark[64];
    snprintf(mark, sizeof mark, " %02x:%02x %" PRIu64 " ", major(identity.device),
             minor(identity.device), identity.inode);
    return each_mapping(has_text, mark);
}

static int inherit_descriptor(void *context, const char *number)
{
    (void)context;
    bbv_settle_descriptor((int)strtol(number, NULL, 10));
    return 0;
}

static bool inherit_mapping(char *line, const void *context)
{
    (void)context;
    line[strcspn(line, "\n")] = '\0';
    const char *path = strchr(line, '/');
    bool shared = path && line[strcspn(line, " ") + strlen(" rwx")] == 's';
    int fd = shared ? open(path, O_PATH | O_CLOEXEC) : -1;
    if (fd >= 0) {
        bbv_settle_descriptor(fd);
        close(fd);
    }
    return false;
}

void bbv_descriptors_inherit(void)
{
    bbv_each_name(AT_FDCWD, "/proc/self/fd", inherit_descriptor, NULL);
    each_mapping(inherit_mapping, NULL);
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
