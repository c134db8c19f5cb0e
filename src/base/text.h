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

#define BBV_SPACES " \t\r\n"

struct bbv_slice {
    const char *start;
    size_t length;
};

/* Less the spaces around it, no-break spaces included. */
struct bbv_slice bbv_trim(const char *text, size_t length);
/* The length of the mark that some editors put at the start of a file, or 0. */
size_t bbv_byte_order_mark(const char *text);
/* A trimmed copy that lasts as long as the process, one for each text; NULL without memory. */
const char *bbv_intern(const char *text);

/* This process's user: the name, or the number if it has none. */
const char *bbv_user_text(void);

/* Numbers spelled without the locale, which belongs to the program. */
struct bbv_number {
    char text[32];
};

struct bbv_number bbv_size_text(int64_t bytes);
struct bbv_number bbv_seconds_text(int64_t nanoseconds);

#endif
