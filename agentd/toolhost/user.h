/* Giving up root. Each of these also drops every capability, for good and for all later programs. */
#pragma once

#include <sys/types.h>

#include "lib/base/base.h"

typedef struct {
    uid_t uid;
    gid_t gid;
} User;

/* "UID:GID". */
MUST_USE Error *user_parse(const char *text, User *user);
MUST_USE Error *user_become(User user);
/* Acts as `user`, under a real and saved uid that nobody else has. It can signal that user's processes, but
 * they can neither signal nor trace it. */
MUST_USE Error *user_become_supervisor_of(User user);
/* For a child of such a process: becomes the plain user. Safe after vfork(); false with errno on failure. */
bool user_become_supervised(void);
