/* The Bearer challenge in a WWW-Authenticate header (RFC 6750), and lists of scopes. */
#pragma once

#include "lib/base/base.h"

enum { SCOPES_MAX_BYTES = 4096 };

/* Each text is NULL if the challenge lacks it, and is the server's own: unchecked, but for `scope`. */
typedef struct {
    bool is_bearer;
    char *error, *resource_metadata;
    char *scope; /* as scopes_add() leaves it */
} Challenge;

/* The first Bearer challenge among those in `header`, which may be NULL or malformed. The caller clears it.
 */
Challenge challenge_parse(const char *header);
void challenge_clear(Challenge *challenge);
#define AUTO_CHALLENGE __attribute__((cleanup(challenge_clear))) Challenge

/* Adds the words of `more` that `*scopes` lacks; either may be NULL. It passes over a word with a character
 * that no scope has, or that would take the list past SCOPES_MAX_BYTES. */
void scopes_add(char **scopes, const char *more);
