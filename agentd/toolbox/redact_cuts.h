/* Redacts the halves of secrets that are left where a tool has cut its text. */
#pragma once

#include "lib/base/base.h"

/* Appends `text`, in which whole secrets are redacted already. Only the first and last `shown` bytes are
 * searched for cuts. */
void redact_at_cuts(Buf *out, const Buf *text, size_t shown);
