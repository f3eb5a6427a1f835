/* The requests that a toolset makes from the daemon, under the agent's network policy. */
#pragma once

#include "agentd/run/network.h"
#include "lib/net/http_client.h"

/* It is copied by each start call. */
typedef struct {
    Agent *agent;
    const char *owner; /* a network_owner_token(), or NULL: see network.h */
    bool is_given;     /* the file gives the URL's host and port to this toolset, so they need no listing */
    const json_t *allow_private_ips; /* optional: see address_is_allowed() */
} NetworkAccess;

/* As http_start(), but for `unix_socket`, `body_fd` and http_pause(). A refusal is ERR_FORBIDDEN, with the
 * code "network_refused". The request's time limits begin after any wait for a person. */
Op *network_http_start(const NetworkAccess *access, const HttpRequest *request, Then then);
/* Only judges `url`, and sets `*out`, which outlives the Op, to the way there. */
Op *network_route_start(const NetworkAccess *access, const char *url, HttpRoute *out, Then then);
/* Counts and reports a refusal by one of the toolset's own rules. */
void network_note_denial(const NetworkAccess *access, const Destination *destination, const Error *refusal);
