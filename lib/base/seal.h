/* JSON that is encrypted and authenticated under a secret, which must be random. */
#pragma once

#include "lib/base/base.h"

void seal_json(const json_t *value, const char *secret, Buf *out);
/* Decrypts `sealed` in place. NULL if it is damaged, or was sealed under another secret. The caller owns the
 * value. */
json_t *unseal_json(Buf *sealed, const char *secret);
