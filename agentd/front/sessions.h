/* The dashboard's sessions. A one-time link opens one, and its token then stands for the token that asked for
 * the link: it has that person's present rights, and ends when theirs is revoked. */
#pragma once

#include "lib/base/base.h"

/* Takes up the sessions that were opened on this listening socket, and forgets the rest. */
Op *sessions_load_start(int listener_fd, Then then);
/* The credential that the token with this hash stands for, or NULL. Borrowed. */
const char *sessions_credential(const char *token_hash);
/* How long that session has left. */
uint64_t sessions_left_ms(const char *token_hash);
