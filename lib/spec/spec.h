/* The agent spec: the JSON that swarmctl writes for one agent and agentd reads. docs/spec.md gives its keys.
 */
#pragma once

#include "lib/base/base.h"

enum { SPEC_FORMAT = 1, AGENT_PORT = 9000 };

/* Beside the journal, in a cluster: the latest spec, encrypted. */
#define SPEC_SEALED_NAME "spec.sealed"

/* Refuses a spec that this version cannot run. */
MUST_USE Error *spec_check(const json_t *spec);
/* "AGENTFILE_PEER_{NAME}_URL". The caller frees it. */
MUST_USE char *spec_peer_variable(const char *agent);
