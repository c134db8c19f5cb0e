/* Jansson, for texts that need not be UTF-8. Outside, a stray byte is a lone surrogate, which
 * Jansson refuses. Inside, it is a NUL and two hexadecimal digits, which no path can hold. */
#ifndef BBV_JSON_H
#define BBV_JSON_H

#include <jansson.h>
#include <stdbool.h>

/* `error` may be NULL. */
json_t *cli_json_load(const char *text, json_error_t *error);
/* Prints one line on standard output. */
bool cli_json_print(const json_t *value);

/* A string of any bytes, or null for NULL. */
json_t *cli_json_string(const char *text);
/* The bytes of a member that is a string, or else a copy of `otherwise`. The caller frees them. */
char *cli_json_bytes(const json_t *object, const char *key, const char *otherwise);

#endif
