#include "base/memory.h"

#include "base/system.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE (2 * BBV_MIB)

static size_t rounded(int64_t bytes)
{
    return (size_t)bbv_round_up(bbv_max(bytes, 1), bytes >= HUGE_PAGE / 2 ? HUGE_PAGE : BBV_PAGE);
}

static void *advised(void *memory, size_t size)
{
    if (memory && size >= HUGE_PAGE)
        madvise(memory, size, MADV_HUGEPAGE);
    return memory;
}

void *bbv_pages(int64_t bytes)
{
    void *pages =
        mmap(NULL, rounded(bytes), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : advised(pages, rounded(bytes));
}

void bbv_pages_free(void *pages, int64_t bytes)
{
    if (pages)
        munmap(pages, rounded(bytes));
}

void *bbv_pages_grow(void *pages, int64_t bytes, int64_t larger)
{
    if (!pages)
        return bbv_pages(larger);
    pages = mremap(pages, rounded(bytes), rounded(larger), MREMAP_MAYMOVE);
    return pages == MAP_FAILED ? NULL : pages;
}

void *bbv_allocate(int64_t bytes)
{
    size_t size = rounded(bytes);
    return advised(aligned_alloc(size >= HUGE_PAGE ? HUGE_PAGE : BBV_PAGE, size), size);
}

static int64_t group_number(const char *root, const char *group, const char *file)
{
    char path[PATH_MAX];
    char text[32];
    snprintf(path, sizeof path, "%s%s/%s", root, group, file);
    return strtoll(bbv_read_text(path, text, sizeof text), NULL, 10);
}

/* The least room on the way from a control group up to the root. */
static int64_t group_room(const char *root, char *group, const char *limit_file,
                          const char *use_file)
{
    int64_t least = BBV_LIMIT;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        int64_t limit = group_number(root, group, limit_file);
        /* The use includes the page cache, which gives way. */
        if (limit > 0)
            least = bbv_min(least, bbv_max(limit - group_number(root, group, use_file), limit / 4));
    }
    return least;
}

int64_t bbv_available_memory(void)
{
    static const char LABEL[] = "MemAvailable:";
    char text[4096];
    const char *found = strstr(bbv_read_text("/proc/meminfo", text, 512), LABEL);
    int64_t available = found ? strtoll(found + strlen(LABEL), NULL, 10) * BBV_KIB : 0;

    char *rest = bbv_read_text("/proc/self/cgroup", text, sizeof text);
    for (char *line; (line = strsep(&rest, "\n"));) {
        char *group = strchr(line, '/');
        if (group && !strncmp(line, "0::", 3))
            available = bbv_min(
                available, group_room("/sys/fs/cgroup", group, "memory.max", "memory.current"));
        else if (group && strstr(line, ":memory:"))
            available =
                bbv_min(available, group_room("/sys/fs/cgroup/memory", group,
                                              "memory.limit_in_bytes", "memory.usage_in_bytes"));
    }
    return available;
}
