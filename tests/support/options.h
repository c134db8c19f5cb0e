/* Words on a test program's command line, in a list that ends with NULL. */
#ifndef TEST_OPTIONS_H
#define TEST_OPTIONS_H

#include <stdbool.h>
#include <string.h>

/* What follows `start` in the first word that begins with it, or NULL. */
static inline const char *option_value(char **words, const char *start)
{
    for (; *words; words++)
        if (!strncmp(*words, start, strlen(start)))
            return *words + strlen(start);
    return NULL;
}

static inline bool has_option(char **words, const char *name)
{
    const char *rest = option_value(words, name);
    return rest && !*rest;
}

#endif
