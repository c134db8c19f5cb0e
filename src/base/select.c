/* BBVIEW_INCLUDE and BBVIEW_EXCLUDE: lists of globs, as people type them. */
#include "base/settings.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

static bool glob_matches(const char *text, size_t length, const char *name, const char *path)
{
    struct bbv_slice slice = bbv_trim(text, length);
    if (!slice.length)
        return false;
    /* A closing slash means a directory, and one that is not absolute may be at any depth. */
    bool anywhere = slice.start[slice.length - 1] == '/' && slice.start[0] != '/';
    while (slice.length && slice.start[slice.length - 1] == '/')
        slice.length--;
    char glob[PATH_MAX];
    snprintf(glob, sizeof glob, "%s%.*s", anywhere ? "*/" : "", (int)slice.length, slice.start);
    return !fnmatch(glob, name, 0) || !fnmatch(glob, path, FNM_LEADING_DIR) ||
           !fnmatch(glob, basename(path), 0);
}

/* A space is part of a name, unless what follows it can only be the start of a glob. */
static bool separates(const char *text)
{
    return strchr(",;\n", *text) || (strchr(BBV_SPACES, *text) && text[1] && strchr("/*", text[1]));
}

/* A name may hold a comma, so what stands between colons is tried whole as well as in parts. */
static bool matches(const char *globs, const char *name, const char *path)
{
    const char *part = globs;
    for (const char *next = globs;; next++) {
        bool ends = !*next || *next == ':';
        if (!ends && !separates(next))
            continue;
        if (glob_matches(part, (size_t)(next - part), name, path) ||
            (ends && part != globs && glob_matches(globs, (size_t)(next - globs), name, path)))
            return true;
        if (!*next)
            return false;
        part = next + 1;
        globs = ends ? part : globs;
    }
}

bool bbv_settings_select(const struct bbv_settings *settings, const char *name, const char *path)
{
    return (!settings->include || matches(settings->include, name, path)) &&
           !(settings->exclude && matches(settings->exclude, name, path));
}
