#include "base/text.h"

#include <inttypes.h>
#include <limits.h>
#include <pwd.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINE_BYTES (PATH_MAX + 1024)

static _Atomic enum bbv_level shown = BBV_WARN;
static const char *speaker = "libbbview";

void bbv_set_speaker(const char *name)
{
    speaker = name;
}

void bbv_set_level(enum bbv_level level)
{
    shown = level;
}

static size_t spell(unsigned char byte, char spelled[5])
{
    return (size_t)snprintf(spelled, 5, byte < ' ' || byte == 0x7f ? "\\x%02x" : "%c", byte);
}

void bbv_say(enum bbv_level level, const char *format, ...)
{
    if (level > shown)
        return;
    int saved = errno;
    char raw[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(raw, sizeof raw, format, arguments);
    va_end(arguments);

    /* One write, so that the lines of several ranks do not mix. */
    char line[LINE_BYTES];
    size_t length = (size_t)snprintf(line, sizeof line, "%s: ", speaker);
    for (const char *next = raw; *next && length < sizeof line - 6; next++)
        length += spell((unsigned char)*next, line + length);
    line[length++] = '\n';
    (void)!write(STDERR_FILENO, line, length);
    errno = saved;
}

void bbv_put_plain(FILE *out, const char *text)
{
    for (char spelled[5]; *text; text++)
        fwrite(spelled, 1, spell((unsigned char)*text, spelled), out);
}

/* The length of the UTF-8 sequence that starts here, or 0 if there is none. */
static size_t sequence_length(const unsigned char *text)
{
    if (text[0] < 0xc2 || text[0] > 0xf4)
        return text[0] < 0x80;
    size_t length = text[0] < 0xe0 ? 2 : text[0] < 0xf0 ? 3 : 4;
    unsigned code = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    static const unsigned LEAST[] = {0, 0, 0x80, 0x800, 0x10000};
    return code < LEAST[length] || code > 0x10ffff || (code & ~0x7ffU) == 0xd800 ? 0 : length;
}

void bbv_put_json(FILE *out, const char *text)
{
    fputc('"', out);
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        size_t length = sequence_length(next);
        if (*next == '"' || *next == '\\')
            fprintf(out, "\\%c", *next);
        else if (!length || *next < ' ')
            fprintf(out, "\\u%04x", length ? *next : 0xdc00U | *next);
        else
            fwrite(next, 1, length, out);
        next += length ? length : 1;
    }
    fputc('"', out);
}

struct bbv_slice bbv_trim(const char *text, size_t length)
{
    static const char *const BLANKS[] = {" ", "\t", "\r", "\n", "\xc2\xa0"};
    for (size_t before = 0; before != length;) {
        before = length;
        for (size_t i = 0; i < BBV_COUNT(BLANKS); i++) {
            size_t size = strlen(BLANKS[i]);
            if (size <= length && !memcmp(text, BLANKS[i], size)) {
                text += size;
                length -= size;
            }
            if (size <= length && !memcmp(text + length - size, BLANKS[i], size))
                length -= size;
        }
    }
    return (struct bbv_slice){text, length};
}

size_t bbv_byte_order_mark(const char *text)
{
    return strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
}

struct kept {
    struct kept *next;
    char text[];
};

/* There is no lock, which a fork could leave held. */
const char *bbv_intern(const char *text)
{
    static struct kept *_Atomic first;
    struct bbv_slice slice = bbv_trim(text, strlen(text));
    for (const struct kept *kept = first; kept; kept = kept->next)
        if (!strncmp(kept->text, slice.start, slice.length) && !kept->text[slice.length])
            return kept->text;
    struct kept *kept = calloc(1, sizeof *kept + slice.length + 1);
    if (!kept)
        return NULL;
    memcpy(kept->text, slice.start, slice.length);
    kept->next = first;
    while (!atomic_compare_exchange_weak(&first, &kept->next, kept))
        continue;
    return kept->text;
}

/* The answer may come from a directory server, so it is asked for once. */
const char *bbv_user_text(void)
{
    static const char *_Atomic name;
    static _Atomic uid_t named;
    uid_t user = geteuid();
    if (!name || named != user) {
        char room[4096];
        struct passwd entry;
        struct passwd *found = NULL;
        if (getpwuid_r(user, &entry, room, sizeof room, &found) || !found)
            snprintf(room, sizeof room, "%u", user);
        name = bbv_intern(found ? found->pw_name : room);
        named = user;
    }
    return name ? name : "unknown";
}

struct bbv_number bbv_size_text(int64_t bytes)
{
    struct bbv_number number;
    int64_t tenths = 0;
    const char *unit = "-KMGTPE";
    for (; bytes >= BBV_KIB; bytes /= BBV_KIB, unit++)
        tenths = bytes % BBV_KIB * 10 / BBV_KIB;
    if (*unit == '-')
        snprintf(number.text, sizeof number.text, "%d B", (int)bytes);
    else
        snprintf(number.text, sizeof number.text, "%d.%d %ciB", (int)bytes, (int)tenths, *unit);
    return number;
}

struct bbv_number bbv_seconds_text(int64_t nanoseconds)
{
    struct bbv_number number;
    nanoseconds = bbv_max(nanoseconds, 0);
    snprintf(number.text, sizeof number.text, "%" PRId64 ".%06d", nanoseconds / BBV_SECOND,
             (int)(nanoseconds % BBV_SECOND / BBV_MICROSECOND));
    return number;
}
