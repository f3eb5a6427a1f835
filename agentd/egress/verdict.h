/* What became of an attempt to connect, and how a refusal is worded. */
#pragma once

#include "lib/spec/egress_policy.h"

/* The code of every refusal's error. */
#define REFUSAL_CODE "network_refused"

typedef enum {
    VERDICT_ALLOWED,  /* by the policy */
    VERDICT_GIVEN,    /* not listed, but the file gives its URL to the toolset */
    VERDICT_APPROVED, /* by a person */
    VERDICT_ASKED,    /* a person has not answered yet */
    /* The rest are refusals. */
    VERDICT_UNLISTED, /* no rule covers it, and nobody was asked */
    VERDICT_DENIED,   /* by a rule */
    VERDICT_DECLINED, /* by a person */
    VERDICT_PRIVATE,  /* it leads only to addresses that it may not reach */
    VERDICT_AGENT,    /* it is the API of one of the swarm's agents */
} Verdict;

const char *verdict_name(Verdict verdict);
/* An unknown name reads as VERDICT_UNLISTED. */
Verdict verdict_of_name(const char *name);

static inline bool verdict_refuses(Verdict verdict) {
    return verdict >= VERDICT_UNLISTED;
}

/* The text of a refusal: the host, and as the remedy the line that would allow it. The caller owns it. */
MAKES_ERROR Error *verdict_refusal(const EgressPolicy *policy, const Destination *destination,
                                   Verdict verdict);
/* Whether it is that of VERDICT_PRIVATE. Accepts NULL. */
bool refusal_is_of_private_address(const Error *err);
