/* What json_parse() does with a text that jansson refuses, and its stricter and laxer forms. */
#pragma once

#include "lib/base/base.h"

/* Takes only what jansson takes. */
MUST_USE Error *json_parse_strict(const char *text, size_t length, json_t **out);

/* For what a server sends: invalid UTF-8 also becomes U+FFFD, as it does for a client in JavaScript. */
MUST_USE Error *json_parse_reply(const char *text, size_t length, json_t **out);

/* Appends `text` with what JavaScript or Python would read, and jansson would not, rewritten:
 *   a byte order mark                             is dropped
 *   half a surrogate pair, or \u0000 in a key     becomes U+FFFD
 *   NaN, Infinity, a number too large to hold     becomes a string, so that no digit is lost
 * A bound in a schema, such as "maximum", stays a number: the nearest. False, with nothing appended, if there
 * is nothing to rewrite. */
bool json_mend(Buf *out, const char *text, size_t length);

/* Whether `value` is a string that json_mend() makes of an integer. */
bool json_is_long_integer(const json_t *value);
