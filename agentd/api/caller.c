#include "agentd/api/caller.h"

#include <sodium.h>

#include "agentd/run/owner.h"

#define USER_HEADER "Agentfile-User"
#define RIGHTS_HEADER "Agentfile-Rights" /* "admin", or a JSON array of agents' names */

Error *caller_unknown_token(void) {
    return error_remedy(error_new(ERR_UNAUTHENTICATED, "the token is not valid for this agent"),
                        "swarmctl token, or ask an administrator for a new one");
}

static json_t *spec_entry_of(const json_t *spec, const char *token) {
    size_t length = strlen(token);
    EACH_ITEM(jget(spec, "callers"), entry) {
        const json_t *known = jget(entry, "token");
        if (json_string_length(known) == length &&
            sodium_memcmp(json_string_value(known), token, length) == 0)
            return entry;
    }
    return NULL;
}

static Caller caller_of_entry(json_t *entry) {
    const char *kind = jstr(entry, "kind");
    bool is_person = text_is(kind, "user");
    return (Caller){
        .kind = is_person               ? ALLOW_USER
                : text_is(kind, "peer") ? ALLOW_PEER
                                        : ALLOW_MEMBER,
        .name = xformat("%s:%s", kind, jstr_or(entry, "name", BUILT_IN_ADMIN)),
        .is_admin = is_person,
        .entry = json_incref(entry),
        .credential = is_person ? id_hash_text(jstr(entry, "token")) : (Id){{0}},
    };
}

static Caller forwarded_caller(const Exchange *exchange, json_t *entry) {
    const char *name = exchange_header(exchange, USER_HEADER);
    const char *rights = name ? exchange_header(exchange, RIGHTS_HEADER) ?: "[]" : "admin";
    return (Caller){
        .kind = ALLOW_USER,
        .name = xformat("user:%s", name ?: BUILT_IN_ADMIN),
        .is_admin = text_is(rights, "admin"),
        .agents = *rights == '[' ? json_loads(rights, 0, NULL) : NULL,
        .entry = json_incref(entry),
    };
}

json_t *caller_forward_headers(const Caller *caller) {
    AUTO(char) agents = json_dumps(caller->agents, JSON_COMPACT | JSON_ENSURE_ASCII);
    return json_pack("{s:s, s:s}", USER_HEADER, caller_short_name(caller), RIGHTS_HEADER,
                     caller->is_admin ? "admin" : agents ?: "[]");
}

Caller caller_of_person(const char *name, bool is_admin, const json_t *agents, Id credential) {
    return (Caller){.kind = ALLOW_USER,
                    .name = xformat("user:%s", name),
                    .is_admin = is_admin,
                    .agents = json_share(agents),
                    .credential = credential};
}

bool caller_of_built_in_admin(const json_t *spec, const char *credential, Caller *caller) {
    EACH_ITEM(jget(spec, "callers"), entry)
        if (jstr_is(entry, "kind", "user") && text_is(id_hash_text(jstr(entry, "token")).text, credential)) {
            *caller = caller_of_entry(entry);
            return true;
        }
    return false;
}

bool caller_of_spec_token(const json_t *spec, const Exchange *exchange, const char *token, Caller *caller) {
    json_t *entry = spec_entry_of(spec, token);
    if (entry)
        *caller =
            jstr_is(entry, "kind", "front") ? forwarded_caller(exchange, entry) : caller_of_entry(entry);
    return entry;
}

void caller_clear(Caller *caller) {
    free(caller->name);
    json_decref(caller->agents);
    json_decref(caller->entry);
    *caller = (Caller){0};
}

const char *caller_short_name(const Caller *caller) {
    return caller->name ? strchr(caller->name, ':') + 1 : "";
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

bool caller_may_see_run(const Caller *caller, const json_t *accepted) {
    if (caller->kind != ALLOW_USER)
        return text_is(caller->name, jstr(accepted, "caller"));
    if (caller->is_admin)
        return true;
    AUTO(char) owner = run_owner(accepted);
    AUTO(char) agent = run_top_agent(accepted);
    return text_is(caller->name, owner) && caller_may_use(caller, agent);
}
