/* From an MCP server's URL to the authorization server that issues its tokens. */
#pragma once

#include "lib/oauth/challenge.h"
#include "lib/oauth/metadata.h"
#include "swarmctl/login/target.h"

/* It starts zeroed. */
typedef struct {
    Challenge challenge; /* with which the server meets a request that has no token */
    ResourceMetadata resource;
    IssuerMetadata issuer;
} Discovery;
void discovery_clear(Discovery *discovery);

MUST_USE Error *discover(const LoginTarget *target, Discovery *discovery);
