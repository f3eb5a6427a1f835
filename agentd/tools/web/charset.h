/* The text of an HTTP reply, whatever its character set. */
#pragma once

#include "lib/base/base.h"

/* Gives `body` as a JSON string. `type` is its Content-Type. All but UTF-8 is converted in the tool host. */
Op *charset_decode_start(const Buf *body, const char *type, Then then);
