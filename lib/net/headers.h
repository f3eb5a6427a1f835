/* HTTP headers as they were sent: in order, repeated, and as bytes. Names match in any case. */
#pragma once

#include "lib/base/base.h"

typedef struct {
    char *name, *value;
} Header;

/* It owns its texts, and starts zeroed. */
typedef struct {
    Header *items;
    size_t count;
} Headers;

/* Copies both, the value without the blanks around it. */
void headers_add(Headers *headers, const char *name, const char *value);
/* Adds "name: value", or continues the last header if the line starts with a blank. The line's end may be
 * included. A line that is neither is dropped. */
void headers_add_line(Headers *headers, const char *line, size_t length);
/* The first of that name, or NULL. Borrowed. */
const char *headers_get(const Headers *headers, const char *name);
size_t headers_count(const Headers *headers, const char *name);
/* The item `token` in the comma-separated lists of that name, from its parameters on; or NULL. Borrowed. */
const char *headers_find_token(const Headers *headers, const char *name, const char *token);
/* Removes all of that name. */
void headers_remove(Headers *headers, const char *name);
/* Removes those that concern only one connection, the framing of the body included. */
void headers_remove_hop_by_hop(Headers *headers);
void headers_clear(Headers *headers);
#define AUTO_HEADERS __attribute__((cleanup(headers_clear))) Headers

/* Whether `text` may be a method or the name of a header. */
bool http_is_token(const char *text);
/* Reads the decimal number at `*text`, and moves past it. False if there is none, or it has over 18 digits.
 */
bool http_read_number(const char **text, int64_t *out);
/* The body's length: -1 if none is stated. False if that is no number, or two differ. */
bool headers_content_length(const Headers *headers, int64_t *out);
