/* Who is calling, and what they may touch. docs/users.md gives the rules. */
#pragma once

#include "agentd/run/record.h"
#include "lib/base/id.h"
#include "lib/net/http_server.h"
#include "lib/spec/spec.h"

/* Whoever has the swarm's own token. */
#define BUILT_IN_ADMIN "admin"

/* Who may use a route. Nobody may use one that names none. */
typedef enum {
    ALLOW_USER = 1,      /* administrators, and the users assigned to the agent that serves it */
    ALLOW_PEER = 2,      /* an agent that may hand work to this one */
    ALLOW_MEMBER = 4,    /* an agent that shares a store */
    ALLOW_ADMIN = 8,     /* administrators */
    ALLOW_ANY_USER = 16, /* every person with a token: the route itself keeps them to what is theirs */
    ALLOW_ANYONE = 32,   /* no token is looked at */
} Access;

/* Zeroed, it is nobody. */
typedef struct {
    Access kind; /* ALLOW_USER for every person, ALLOW_PEER or ALLOW_MEMBER */
    char *name;  /* a Principal's id, such as "user:admin" or "peer:writer" */
    bool is_admin;
    json_t *agents;   /* the names that a user is assigned to */
    bool has_account; /* so its token can be revoked */
    Id credential;    /* the hash of a person's token, at the front door */
    Id session;       /* the hash of the dashboard session's token that stood for it, if one did */
    int64_t session_ends_ms;
} Caller;

/* Whoever has one of the spec's tokens; false if `token` is none of them. Clear `caller` afterwards. */
bool caller_of_spec_token(const Spec *spec, const Exchange *exchange, const char *token, Caller *caller);
/* Likewise for the built-in administrator, by the hash of their token. */
bool caller_of_built_in_admin(const Spec *spec, const char *credential, Caller *caller);
Caller caller_of_account(const char *name, bool is_admin, const json_t *agents, Id credential);
MAKES_ERROR Error *caller_unknown_token(void);
void caller_clear(Caller *caller);
/* Its name without the kind. Borrowed. */
const char *caller_short_name(const Caller *caller);

/* Refuses a caller that `access` does not name, for `what` on `agent`. */
MUST_USE Error *caller_check_access(const Caller *caller, unsigned access, const char *agent,
                                    const char *what);
/* Whether it is an administrator, or a user assigned to the agent. */
bool caller_may_use(const Caller *caller, const char *agent);
MUST_USE Error *caller_check_agent(const Caller *caller, const char *agent);
/* Whether it is an administrator, or `owner`, a name such as "user:alice". */
bool caller_owns(const Caller *caller, const char *owner);
/* Whether it may see, follow, cancel and answer for a run on `agent` that began so. */
bool caller_may_see_run(const Caller *caller, const RunStart *start, const char *agent);

/* The headers with which the front door acts for a person on another agent; without them it acts as the
 * administrator. The caller owns the object. */
json_t *caller_forward_headers(const Caller *caller);
