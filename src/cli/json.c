#include "cli/json.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

/* A copy in which the escapes that start in one way start in another. */
static char *respell(const char *text, const char *from, const char *to)
{
    char *copy = malloc(2 * strlen(text) + 1);
    char *out = copy;
    while (copy && *text) {
        if (!strncasecmp(text, from, strlen(from))) {
            out = stpcpy(out, to);
            text += strlen(from);
            continue;
        }
        /* The second half of a surrogate pair is not lone, and an escaped backslash no escape. */
        bool pair = !strncasecmp(text, "\\ud", 3) && text[3] && strchr("89abAB", text[3]);
        size_t length = strnlen(text, pair ? 12 : *text == '\\' ? 2 : 1);
        out = mempcpy(out, text, length);
        text += length;
    }
    if (copy)
        *out = '\0';
    return copy;
}

json_t *cli_json_load(const char *text, json_error_t *error)
{
    char *inside = respell(text, "\\udc", "\\u0000");
    json_t *value = json_loads(inside, JSON_ALLOW_NUL | JSON_DECODE_ANY, error);
    free(inside);
    return value;
}

bool cli_json_print(const json_t *value)
{
    char *inside = json_dumps(value, JSON_REAL_PRECISION(12));
    char *outside = inside ? respell(inside, "\\u0000", "\\udc") : NULL;
    bool printed = outside && puts(outside) >= 0;
    free(inside);
    free(outside);
    return printed;
}

json_t *cli_json_string(const char *text)
{
    if (!text)
        return json_null();
    char *outside = NULL;
    size_t length;
    FILE *out = open_memstream(&outside, &length);
    if (out)
        bbv_put_json(out, text);
    json_t *value = out && !fclose(out) ? cli_json_load(outside, NULL) : NULL;
    free(outside);
    return value;
}

char *cli_json_bytes(const json_t *object, const char *key, const char *otherwise)
{
    const json_t *value = json_object_get(object, key);
    const char *text = json_is_string(value) ? json_string_value(value) : otherwise;
    size_t length = json_is_string(value) ? json_string_length(value) : strlen(text);
    char *bytes = calloc(length + 1, 1);
    if (!bytes)
        abort();
    for (size_t in = 0, out = 0; in < length; out++) {
        bool stray = !text[in] && in + 2 < length;
        bytes[out] =
            (char)(stray ? strtol((char[]){text[in + 1], text[in + 2], '\0'}, NULL, 16) : text[in]);
        in += stray ? 3 : 1;
    }
    return bytes;
}
