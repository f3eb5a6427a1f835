/* Base64 with the standard alphabet. */
#pragma once

#include <stdbool.h>

#include "lib/base/buf.h"

/* Appends it with padding. */
void base64_add_encoded(Buf *out, const void *data, size_t length);
/* Skips line breaks. False, with nothing added, if `text` is not base64 with padding. */
bool base64_add_decoded(Buf *out, const char *text);
