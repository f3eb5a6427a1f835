/* The dashboard's sessions. A one-time link opens one, and its token then stands for the token that asked for
 * the link: it has that person's present rights, and ends when theirs is revoked. */
#pragma once

#include "lib/base/base.h"

Op *sessions_load_start(Then then);
/* The credential that the token with this hash stands for, or NULL. Borrowed. */
const char *sessions_credential(const char *token_hash);
