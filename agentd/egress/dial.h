/* The one way to a destination that egress_decide_start() has allowed. It looks the name up, judges each
 * address, and gives a route that leads only to those that passed:
 *
 *     self->dial = (Dial){.egress = egress, .user = &self->op, .origin = …, .destination = …, …};
 *     dial_start(&self->dial, NEXT(self));
 *     http_start(&(HttpRequest){.url = url, .route = &self->dial.route}, NEXT(self));
 *     dial_clear(&self->dial);
 *
 * The route also covers the host's loopback and a company's proxy. A pooled connection serves only requests
 * whose routes are the same. */
#pragma once

#include "agentd/egress/egress.h"
#include "lib/net/http_client.h"

/* It is embedded in its user, and starts zeroed. */
typedef struct Dial {
    Egress *egress;
    /* Optional: cancelled, with the refusal, if a new spec closes the route before dial_clear(). */
    Op *user;
    Origin origin;
    Destination destination;
    bool is_plain_http;    /* an http:// request, for which a company may have another proxy */
    bool reaches_private;  /* what egress_decide_start() gave */
    bool is_given;         /* the file gives its URL to the toolset: see egress_policy_judge_given() */
    bool knows_no_proxy;   /* its client would not use a company's proxy for a private address */
    const json_t *allowed; /* optional: a toolset's `allow_private_ips`; borrowed until dial_clear() */

    HttpRoute route; /* once dial_start() has succeeded */

    LIST_ENTRY(Dial) link;
    bool is_listed;
    EgressVerdict judgement; /* the policy's, when it started */
} Dial;

/* Fails with ERR_FORBIDDEN if no address may be reached, or with ERR_UNAVAILABLE, code "unreachable", if the
 * name has none. Either way it reports the attempt, as decision.h asks. */
Op *dial_start(Dial *dial, Then then);
/* Call it before `dial` is freed or filled in again. Accepts a zeroed one. */
void dial_clear(Dial *dial);

/* The second half of dial_start(), given the addresses of its host. With none, and no company's proxy, the
 * route stays as it was. */
MUST_USE Error *dial_choose_route(Dial *dial, const json_t *addresses);
/* For egress_apply(). */
void dials_review(Egress *egress);
