/* Whose a run is, from its first record: a whole tree belongs to the caller of its top run. */
#pragma once

#include "lib/base/base.h"

/* A name such as "user:alice". The caller frees it. */
MUST_USE char *run_owner(const json_t *accepted);
/* The agent that has the top run. The caller frees the name. */
MUST_USE char *run_top_agent(const json_t *accepted);
/* For a run below the top: the top run's thread. The caller frees the id. */
MUST_USE char *run_top_thread(const json_t *accepted);
