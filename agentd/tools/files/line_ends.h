/* A model writes line ends as it likes, and a file keeps its own: LF, CRLF, or CR in a file that has no LF.
 */
#pragma once

#include "lib/base/base.h"

/* A stretch of text that need not end with a NUL. */
typedef struct {
    const char *data;
    size_t length;
} Span;

/* The character that ends this text's lines: '\r' if it has some of those and no '\n', or else '\n'. */
char line_separator(Span text);
size_t lines_count(Span text, char separator);
/* Appends `text` with each line end as "\n". */
void line_ends_add_as_lf(Buf *out, Span text, char separator);
/* The end of the line that `at` lies in, or else of the one before. NULL if the text has no line end. */
const char *line_end_near(Span text, size_t at, char separator);
/* Appends `text`, which takes the place of `old`. A line that `old` has too ends as it did there. Another
 * ends as the one before it, or with `usual` if it is the first. With no `usual`, the text is added as it is.
 */
void line_ends_add_like(Buf *out, Span text, Span old, const char *usual);
/* The same for the whole of a file. */
void line_ends_add_like_file(Buf *out, Span text, Span old);
