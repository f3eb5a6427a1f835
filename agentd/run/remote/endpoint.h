/* A remote A2A agent's card, and calls to it. The card is not trusted. */
#pragma once

#include "lib/net/a2a.h"
#include "lib/net/http_client.h"

/* `remote` is {url, headers?}, as the user wrote them. Gives its endpoint:
 *   {card, url, headers?, legacy, streams, tenant?, is_foreign?, card_differs?}
 * with `headers` only if `url` has the origin that they were written for. */
Op *endpoint_find_start(const json_t *remote, Then then);

typedef struct {
    A2aMethod method;
    json_t *params;       /* taken */
    json_t *traceparent;  /* taken */
    SseHandler *on_event; /* for a method that streams */
} EndpointCall;

/* Gives the result, or null after a stream. The error's code is ENDPOINT_NOT_TAKEN if the agent cannot have
 * acted on the call; jsonrpc_error_number() tells a refusal. */
Op *endpoint_call_start(const json_t *endpoint, EndpointCall call, Then then);
#define ENDPOINT_NOT_TAKEN "not_taken"

/* The result in a JSON-RPC response, borrowed; or its error. */
MUST_USE Error *endpoint_result(const json_t *response, const json_t **out);
