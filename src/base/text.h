/* Text for people and for JSON. Paths are arbitrary bytes, and stay text in both. */
#ifndef BBV_TEXT_H
#define BBV_TEXT_H

#include "base/base.h"

#include <stdio.h>

enum bbv_level {
    BBV_WARN,
    BBV_INFO,
    BBV_DEBUG,
};

/* One line on standard error if the level is on. Control characters in it are spelled out. */
void bbv_say(enum bbv_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
void bbv_set_level(enum bbv_level level);
/* The name that the lines start with, if it is not the library's. */
void bbv_set_speaker(const char *name);

void bbv_put_plain(FILE *out, const char *text);
/* A JSON string. A byte that is not UTF-8 becomes a lone surrogate, U+DC80 to U+DCFF. */
void bbv_put_json(FILE *out, const char *text);

/* Numbers spelled without the locale, which belongs to the program. */
struct bbv_number {
    char text[32];
};

struct bbv_number bbv_size_text(int64_t bytes);
struct bbv_number bbv_seconds_text(int64_t nanoseconds);

#endif
