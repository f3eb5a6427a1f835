/* The text of a file that a person wrote. */
#pragma once

#include "lib/base/base.h"

/* Fills the empty `text` with no byte order mark and with "\n" for every line ending. The file is UTF-8,
 * which is not checked here, unless its mark says UTF-16. ERR_TOO_LARGE past `limit` bytes. */
MUST_USE Error *source_read(const char *path, size_t limit, Buf *text);
/* Without the white space around it. The caller frees the text. */
MUST_USE char *source_trim(const char *text, size_t length);
