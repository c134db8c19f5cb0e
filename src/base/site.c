#include "base/site.h"

#include "base/installation.h"
#include "base/scheduler.h"
#include "base/text.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MOST_BYTES (64 * BBV_KIB)

struct known {
    struct bbv_site site;
    const char *asked; /* the variable's value */
    char *text;
    struct known *next;
};

static char *trim(char *text)
{
    struct bbv_slice slice = bbv_trim(text, strlen(text));
    text += slice.start - text;
    text[slice.length] = '\0';
    return text;
}

/* NAME = VALUE, or as a shell script or a YAML file would have it. False for a line without one. */
static bool split(char *text, struct bbv_site_line *line)
{
    text = trim(text);
    if (!*text || strchr("#;", *text))
        return false;
    if (!strncmp(text, "export ", 7))
        text = trim(text + 7);
    char *name_end = text + strcspn(text, "=:" BBV_SPACES);
    char *value = name_end + strspn(name_end, BBV_SPACES);
    char *end = value += *value == '=' || *value == ':';
    value += strspn(value, BBV_SPACES);
    char *quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;
    for (end = quote ? quote : end; *end && !(strchr(BBV_SPACES, *end) && end[1] == '#');)
        end++;
    *end = *name_end = '\0';
    value = trim(end < value ? end : value);
    if (quote && !quote[1]) {
        *quote = '\0';
        value++;
    }
    line->name = text;
    line->value = value;
    return true;
}

static const char *parse(struct known *known, size_t length)
{
    if (length > MOST_BYTES)
        return "it is larger than 64 KiB";
    if (memchr(known->text, '\0', length))
        return "it is not plain text; save it as UTF-8";
    struct bbv_site_line *lines = calloc(length / 2 + 1, sizeof *lines);
    if (!lines)
        return "memory ran short";
    known->site.lines = lines;
    char *text = known->text + bbv_byte_order_mark(known->text);
    for (int number = 1; *text; number++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (strncmp(end, "\r\n", 2) ? *end != '\0' : 2);
        *end = '\0';
        lines[known->site.count].number = number;
        known->site.count += split(text, &lines[known->site.count]);
        text = next;
    }
    return NULL;
}

static void load(struct known *known)
{
    char installed[PATH_MAX];
    if (!*known->asked && bbv_installed("../etc/bbview.conf", installed))
        return;
    const char *path = *known->asked                               ? known->asked
                       : strcmp(installed, "/usr/etc/bbview.conf") ? installed
                                                                   : "/etc/bbview.conf";
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 && errno == ENOENT && !*known->asked)
        return;
    known->text = fd < 0 ? NULL : calloc(MOST_BYTES + 2, 1);
    ssize_t length = known->text ? TEMP_FAILURE_RETRY(read(fd, known->text, MOST_BYTES + 1)) : -1;
    known->site.problem = length < 0 ? strerror(errno) : parse(known, (size_t)length);
    known->site.path = bbv_intern(path);
    if (fd >= 0)
        close(fd);
}

const struct bbv_site *bbv_site(void)
{
    static const struct bbv_site NONE;
    static struct known *_Atomic first;
    const char *variable = bbv_variable(BBV_SITE_VARIABLE);
    const char *asked = variable ? variable : "";
    for (const struct known *known = first; known; known = known->next)
        if (!strcmp(known->asked, asked))
            return &known->site;
    struct known *known = calloc(1, sizeof *known);
    if (!known)
        return &NONE;
    known->asked = asked;
    load(known);
    known->next = first;
    while (!atomic_compare_exchange_weak(&first, &known->next, known))
        continue;
    return &known->site;
}

/* The length of the one of these spellings that the text starts with, or 0. */
static size_t starts_with(const char *text, const char *const spellings[3])
{
    for (size_t i = 0; i < 3; i++) {
        size_t length = strlen(spellings[i]);
        bool runs_on = i == 2 && strlen(text) > length &&
                       (isalnum((unsigned char)text[length]) || text[length] == '_');
        if (!strncmp(text, spellings[i], length) && !runs_on)
            return length;
    }
    return 0;
}

bool bbv_site_expand(const char *text, const char *user, const char *job, char path[PATH_MAX])
{
    static const char *const USER[] = {"%u", "${USER}", "$USER"};
    static const char *const JOB[] = {"%j", "${SLURM_JOB_ID}", "$SLURM_JOB_ID"};
    for (size_t length = 0, taken; (path[length] = *text); text += taken) {
        const char *part = (char[]){'\\', *text, '\0'} + (user || !strchr("*?[\\", *text));
        if ((taken = starts_with(text, USER)))
            part = user ? user : "*";
        else if ((taken = starts_with(text, JOB)))
            part = !user ? "*" : job ? job : "none";
        else if (*text == '%' || *text == '$')
            taken = text[1] == *text ? 2 : 0;
        else
            taken = 1;
        if (!taken || length + strlen(part) >= PATH_MAX)
            return false;
        length = (size_t)(stpcpy(path + length, part) - path);
    }
    return true;
}
