/* Whether an attempt to connect may go ahead, and the report of what became of it. The policy speaks first;
 * where it says to ask, the Overseer does. Each attempt is reported once. */
#pragma once

#include "agentd/egress/verdict.h"
#include "lib/spec/egress_policy.h"

typedef struct Egress Egress;
typedef struct Origin Origin;

/* The layer above, which knows whose attempt each is. */
typedef struct {
    /* For a destination that the policy leaves to a person. Gives true if they agree, and NULL if the policy
     * has changed meanwhile; or fails with the refusal, which it has reported. It copies what it keeps. */
    Op *(*ask_start)(void *user, const Origin *origin, const Destination *destination, Then then);
    /* `refusal` is NULL if the attempt went ahead. */
    void (*note)(void *user, const Origin *origin, const Destination *destination, Verdict verdict,
                 const Error *refusal);
    void *user;
} Overseer;

/* Gives true if `destination` may be at any address, and false if only at a public one. Fails with
 * ERR_FORBIDDEN, whose message and remedy are the refusal's text, and which it has reported. It may wait for
 * a person, so set no time limit on it; cancel it if the client leaves. All is copied. */
Op *egress_decide_start(Egress *egress, const Origin *origin, const Destination *destination, Then then);

/* What a toolset that connects from the daemon may reach beyond the policy's `allow`. */
typedef struct {
    bool is_given;                   /* the file gives the URL to that toolset */
    const json_t *allow_private_ips; /* optional; borrowed until the Op is done */
} Exemption;
Op *egress_decide_exempt_start(Egress *egress, const Origin *origin, const Destination *destination,
                               Exemption exemption, Then then);

/* An attempt that those have passed ends in one of these two. */

/* Nothing stood in its way, even if its host then had no address or did not answer. */
void egress_note_allowed(Egress *egress, const Origin *origin, const Destination *destination, bool is_given);
/* Reports a refusal that the caller found itself, such as VERDICT_PRIVATE, and returns its text.
 * The caller owns the error. */
MAKES_ERROR Error *egress_refuse(Egress *egress, const Origin *origin, const Destination *destination,
                                 Verdict verdict);
