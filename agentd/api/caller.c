#include "agentd/api/caller.h"

#include <sodium.h>

#include "lib/spec/principal.h"

#define USER_HEADER "Agentfile-User"
#define RIGHTS_HEADER "Agentfile-Rights" /* "admin", or a JSON array of agents' names */

Error *caller_unknown_token(void) {
    return error_remedy(error_new(ERR_UNAUTHENTICATED, "the token is not valid for this agent"),
                        "swarmctl token, or ask an administrator for a new one");
}

static const TokenGrant *grant_of_token(const Spec *spec, const char *token) {
    size_t length = strlen(token);
    EACH_OF(spec->callers, grant)
        if (strlen(grant->token) == length && sodium_memcmp(grant->token, token, length) == 0)
            return grant;
    return NULL;
}

static Caller caller_of_grant(const TokenGrant *grant) {
    const char *name = grant->name ?: BUILT_IN_ADMIN;
    if (grant->kind == GRANT_PEER)
        return (Caller){.kind = ALLOW_PEER, .name = principal_id(PRINCIPAL_PEER, name)};
    if (grant->kind == GRANT_MEMBER)
        return (Caller){.kind = ALLOW_MEMBER, .name = principal_id(PRINCIPAL_MEMBER, name)};
    return (Caller){.kind = ALLOW_USER,
                    .name = principal_id(PRINCIPAL_USER, name),
                    .is_admin = true,
                    .credential = id_hash_text(grant->token)};
}

static Caller forwarded_caller(const Exchange *exchange) {
    const char *name = exchange_header(exchange, USER_HEADER);
    const char *rights = name ? exchange_header(exchange, RIGHTS_HEADER) : "admin";
    return (Caller){
        .kind = ALLOW_USER,
        .name = principal_id(PRINCIPAL_USER, name ?: BUILT_IN_ADMIN),
        .is_admin = text_is(rights, "admin"),
        .agents = text_after(rights, "[") ? json_loads(rights, 0, NULL) : NULL,
    };
}

json_t *caller_forward_headers(const Caller *caller) {
    AUTO(char) agents = json_dumps(caller->agents, JSON_COMPACT | JSON_ENSURE_ASCII);
    const char *assigned = agents ?: "[]";
    return json_pack("{s:s, s:s}", USER_HEADER, caller_short_name(caller), RIGHTS_HEADER,
                     caller->is_admin ? "admin" : assigned);
}

Caller caller_of_account(const char *name, bool is_admin, const json_t *agents, Id credential) {
    return (Caller){.kind = ALLOW_USER,
                    .name = principal_id(PRINCIPAL_USER, name),
                    .is_admin = is_admin,
                    .agents = json_share(agents),
                    .has_account = true,
                    .credential = credential};
}

bool caller_of_built_in_admin(const Spec *spec, const char *credential, Caller *caller) {
    EACH_OF(spec->callers, grant)
        if (grant->kind == GRANT_USER && text_is(id_hash_text(grant->token).text, credential)) {
            *caller = caller_of_grant(grant);
            return true;
        }
    return false;
}

bool caller_of_spec_token(const Spec *spec, const Exchange *exchange, const char *token, Caller *caller) {
    const TokenGrant *grant = grant_of_token(spec, token);
    if (grant)
        *caller = grant->kind == GRANT_FRONT ? forwarded_caller(exchange) : caller_of_grant(grant);
    return grant;
}

void caller_clear(Caller *caller) {
    free(caller->name);
    json_decref(caller->agents);
    *caller = (Caller){0};
}

const char *caller_short_name(const Caller *caller) {
    return principal_of(caller->name).name;
}

bool caller_may_use(const Caller *caller, const char *agent) {
    return caller->is_admin || json_array_has(caller->agents, agent);
}

Error *caller_check_agent(const Caller *caller, const char *agent) {
    if (caller_may_use(caller, agent))
        return NULL;
    return error_remedy(
        error_new(ERR_FORBIDDEN, "%s is not assigned to the agent %.100s", caller_short_name(caller), agent),
        "ask an administrator for: swarmctl user assign %s %.100s", caller_short_name(caller), agent);
}

Error *caller_check_access(const Caller *caller, unsigned access, const char *agent, const char *what) {
    if (caller->kind != ALLOW_USER && (access & caller->kind))
        return NULL;
    if (caller->kind == ALLOW_USER) {
        if ((access & ALLOW_ANY_USER) || ((access & ALLOW_ADMIN) && caller->is_admin))
            return NULL;
        if (access & ALLOW_USER)
            return caller_check_agent(caller, agent);
        if (access & ALLOW_ADMIN)
            return error_new(ERR_FORBIDDEN, "%s is for administrators, and %s is not one", what,
                             caller_short_name(caller));
    }
    return error_new(ERR_FORBIDDEN, "%s may not use %s", caller->name, what);
}

bool caller_owns(const Caller *caller, const char *owner) {
    return caller->is_admin || text_is(caller->name, owner);
}

bool caller_may_see_run(const Caller *caller, const RunStart *start, const char *agent) {
    if (caller->kind != ALLOW_USER)
        return text_is(caller->name, start->caller);
    RunScope top = start->scope.agent ? start->scope : (RunScope){.agent = agent, .caller = start->caller};
    return caller_owns(caller, top.caller) && caller_may_use(caller, top.agent);
}
