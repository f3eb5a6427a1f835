/* Who asks for something. Its `id`, such as "user:alice" or "peer:writer", is what is stored and shown. */
#pragma once

#include "lib/base/base.h"

typedef enum {
    PRINCIPAL_NOBODY,
    PRINCIPAL_USER,     /* a person */
    PRINCIPAL_WEBHOOK,  /* "user:webhook/ENDPOINT": acts as a user, but has no account */
    PRINCIPAL_PEER,     /* an agent that hands work to this one */
    PRINCIPAL_MEMBER,   /* an agent that uses a shared store */
    PRINCIPAL_SCHEDULE, /* a schedule of the agentfile, which no person owns */
} PrincipalKind;

/* A view: both strings point into the id that it was made from. */
typedef struct {
    PrincipalKind kind;
    const char *id;
    const char *name; /* what follows the colon */
} Principal;

/* NULL, or an id of no known kind, gives PRINCIPAL_NOBODY. */
Principal principal_of(const char *id);
/* The id for a user, a peer, a member or a schedule; for a webhook, `name` is its endpoint. The caller frees
 * it. */
MUST_USE char *principal_id(PrincipalKind kind, const char *name);
