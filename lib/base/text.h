#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "lib/base/buf.h"
#include "lib/base/error.h"

/* False if either is NULL. */
bool text_is(const char *a, const char *b);
/* What follows `prefix` in `text`, or NULL if it does not start with it. */
const char *text_after(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Whether `word` is one of the space-separated `words`. */
bool words_have(const char *words, const char *word);
/* True for NULL, too. */
bool text_is_blank(const char *text);
/* The longest length of at most `limit` bytes that does not split a UTF-8 character. */
size_t text_cut(const char *text, size_t length, size_t limit);

/* Invalid UTF-8 becomes U+FFFD. */
void text_add_repaired(Buf *buf, const char *text, size_t length);
bool text_is_utf8(const char *text, size_t length);
/* Safe for a terminal: repaired, and without control characters other than newline and tab. */
void text_add_printable(Buf *buf, const char *text, size_t length);
/* For what a person is to approve: control and invisible characters, but for newline and tab, as \u{200b}. */
void text_add_spelled_out(Buf *buf, const char *text, size_t length);
/* Printable, on one line, and cut to `limit` bytes with an ellipsis. */
void text_add_excerpt(Buf *buf, const char *text, size_t limit);
/* With each ${NAME} that is a key of `values` replaced by its text. False, at once, if that is null. */
bool text_add_filled(Buf *buf, const char *text, const json_t *values);
/* An array's strings, or an object's keys, with ", " between them. The caller frees the text. */
MUST_USE char *text_list(const json_t *names);
/* The one of `names` (as for text_list) that `word` is likely a slip for, or NULL. Borrowed. */
const char *text_closest(const char *word, const json_t *names);

/* "90" (seconds), "1.5s", "250ms", "2h30m", "7d". */
MUST_USE Error *duration_parse(const char *text, uint64_t *ms);

/* Returned by value, so `duration_text(ms).text` lasts to the end of its statement. */
typedef struct {
    char text[32];
} ShortText;
ShortText duration_text(uint64_t ms);
ShortText size_text(uint64_t bytes);
/* RFC 3339, in UTC, to the millisecond. */
ShortText time_text(int64_t unix_ms);
