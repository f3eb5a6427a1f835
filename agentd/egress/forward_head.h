/* From the head of a tool's request to the head that its server gets. */
#pragma once

#include "agentd/egress/reply_filter.h"
#include "lib/spec/egress_policy.h"

enum { HTTP_PORT = 80, HTTPS_PORT = 443 };

typedef enum { CLIENT_SPEAKS_OTHER, CLIENT_SPEAKS_HTTP, CLIENT_SPEAKS_TLS } ClientProtocol;
/* By the first bytes that it sent. */
ClientProtocol client_protocol_of(const char *data, size_t length);

typedef struct {
    char *method;
    Destination destination;
    bool is_tls;
    char *path; /* with the query, as it was sent */
    Headers headers;
    bool has_body, expects_continue;
    int64_t length; /* of the body; -1 if it is chunked */
} ForwardHead;

/* The caller has set `headers`; and for a client that believes it is connected to a server, `destination`
 * and `is_tls`. Only for other clients does `target` choose those; the Host header never does. The error is
 * the refusal. */
MUST_USE Error *forward_head_parse(ForwardHead *head, const char *method, const char *target);
/* Swaps the placeholders of the destination's credentials, and gives their secrets to `mask`. Fails if the
 * request may not carry one, and must then not be sent. */
MUST_USE Error *forward_head_swap(ForwardHead *head, const EgressPolicy *policy, Mask *mask);
/* The destination as a URL has it: without the scheme's usual port. */
DestinationText forward_head_authority(const ForwardHead *head);
void forward_head_clear(ForwardHead *head);
