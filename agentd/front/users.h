/* The accounts, which the front door keeps in its journal and in memory. One is {name, role, agents,
 * credential, created_ms}; a removed one has no credential and no rights, and keeps its name taken. */
#pragma once

#include "lib/base/base.h"

/* Whoever has the swarm's own token. */
#define BUILT_IN_ADMIN "admin"

Op *users_load_start(Then then);

/* Borrowed until the next change. The first gives them by name. */
const json_t *users_all(void);
const json_t *users_by_credential(const char *credential);
/* Whether `caller`, a name such as "user:alice", is at present an administrator; or else assigned to the
 * agent. */
bool users_is_admin(const char *caller);
bool users_may_use(const char *caller, const char *agent);

/* Adds or replaces the account, which is taken, at once; done when that is on disk. */
Op *users_save_start(json_t *user, Then then);
