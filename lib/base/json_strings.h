/* jansson reads a string at some 10 ns a byte, and most of what an agent reads is long strings: tool results
 * and messages. These are decoded here, and jansson parses only what lies between them. */
#pragma once

#include "lib/base/base.h"

/* The value that json_loadb() would give for any value, with NUL allowed; or NULL if the text has no long
 * string or is not plainly valid, in which case ask json_loadb(). */
json_t *json_load_long_strings(const char *text, size_t length);
/* How many bytes at the start stand for themselves in a JSON string. */
size_t json_plain_length(const char *text, size_t length);
