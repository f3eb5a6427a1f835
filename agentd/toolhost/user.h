/* A container that mounts its covers through links (lib/cover/link.h) starts as root, so that its tool host
 * can have a second uid, which owns the links. Every other container starts as its own user. */
#pragma once

#include <sys/types.h>

#include "lib/base/base.h"

typedef struct {
    uid_t uid;
    gid_t gid;
} User;

/* "UID:GID". */
MUST_USE Error *user_parse(const char *text, User *user);
/* Acts as `user`, under a real and saved uid that nobody else has. It can signal that user's processes, but
 * they can neither signal nor trace it. It drops every capability, for good. */
MUST_USE Error *user_become_supervisor_of(User user);
/* For a child of any tool host: becomes the plain user, with no capability. Safe after vfork(); false with
 * errno on failure. */
bool user_become_supervised(void);
