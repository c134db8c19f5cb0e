/* The site's settings file as a list of names and values. Only the settings know what they mean. */
#ifndef BBV_SITE_H
#define BBV_SITE_H

#include "base/base.h"

#include <limits.h>

#define BBV_SITE_VARIABLE "BBVIEW_CONFIG"

struct bbv_site_line {
    int number;
    const char *name, *value; /* as typed, less quotes, comments and the spaces around them */
};

struct bbv_site {
    const char *path;
    const char *problem; /* why the file was not read, or NULL */
    size_t count;
    const struct bbv_site_line *lines;
};

/* Each file is read once, and kept for as long as the process lives. */
const struct bbv_site *bbv_site(void);

/* Puts a user and a job into a path from the file. Without a user, the result is a glob that
 * matches the path for every user and job. False for an unknown placeholder or a long result. */
bool bbv_site_expand(const char *text, const char *user, const char *job, char path[PATH_MAX]);

#endif
