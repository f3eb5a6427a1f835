/* Calling another agent of the swarm. */
#pragma once

#include "lib/net/http_client.h"
#include "lib/spec/spec.h"

/* Gives `request`, whose `url` is a path, the peer's address and token. The caller frees the new URL, which
 * it returns, once the request has been started. */
MUST_USE char *peer_prepare_request(const Peer *peer, HttpRequest *request);
