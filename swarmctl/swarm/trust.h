/* The grants (agentfile/grants/grants.h) that the user has trusted each agentfile with. They are kept in
 * AGENTFILE_HOME/trust, by the file's path, where no tool, project or backup can add to them. */
#pragma once

#include <stdio.h>

#include "lib/base/base.h"

/* Each trusted grant's id to its message; empty if there is no record that can be read. The caller owns it.
 */
json_t *trust_read(const char *file);
MUST_USE Error *trust_add(const char *file, const json_t *grants);
MUST_USE Error *trust_revoke(const char *file);
/* Those of `grants` that are not trusted. The caller owns the array. */
json_t *trust_missing(const char *file, const json_t *grants);
/* One indented line for each. */
void trust_print(FILE *out, const json_t *grants);

/* Whether the command has --trust, or the real environment AGENTFILE_TRUST=1. */
bool trust_is_given(const json_t *args);
/* Unless `is_given`, asks at the terminal, if there is one and `args` do not want JSON. With a yes, trusts
 * `grants`, which the caller has shown. ERR_FORBIDDEN without. */
MUST_USE Error *trust_ask(const json_t *args, const char *file, const json_t *grants, bool is_given);
/* What starts a swarm calls this first: it lists the new grants, and asks. ERR_INVALID without a yes. */
MUST_USE Error *trust_require(const json_t *args, const char *file, const json_t *grants);
