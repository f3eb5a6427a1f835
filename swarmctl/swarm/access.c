/* An edge's token is a keyed hash of the edge, so it lasts as long as the pool's seed, and
 * tells nothing of any other. */
#include "swarmctl/swarm/access.h"

#include <sodium.h>

static json_t *edge_token(const Pool *pool, const char *kind, const char *caller, const char *callee) {
    /* The front door's tokens do not name the entry agent, so that a new one can reach the rest. */
    AUTO(json_t) edge = json_pack("[s, s, s]", kind, text_is(kind, "front") ? "" : caller, callee);
    AUTO(char) text = json_compact(edge);
    const char *seed = pool->seed;
    unsigned char digest[crypto_generichash_BYTES];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)text, strlen(text),
                       (const unsigned char *)seed, MIN(strlen(seed), crypto_generichash_KEYBYTES_MAX));
    char hex[2 * sizeof digest + 1];
    return json_string(sodium_bin2hex(hex, sizeof hex, digest, sizeof digest));
}

json_t *access_to(const Pool *pool, const char *kind, const char *caller, const char *callee) {
    const PoolAgent *agent = pool_agent(pool, callee);
    return json_pack("{s:s?, s:o}", "url", agent ? agent->url : NULL, "token",
                     edge_token(pool, kind, caller, callee));
}

static json_t *add_caller(json_t *callers, const Pool *pool, const char *kind, const char *caller,
                          const char *callee) {
    json_t *row = json_pack("{s:s, s:s, s:o}", "kind", kind, "name", caller, "token",
                            edge_token(pool, kind, caller, callee));
    json_array_append_new(callers, row);
    return row;
}

json_t *access_of(const Pool *pool, const char *agent) {
    const char *entry = pool->entry;
    json_t *callers = json_array(), *routes = text_is(agent, entry) ? json_object() : NULL;
    if (routes)
        json_array_append_new(
            callers, json_pack("{s:s, s:s, s:s}", "kind", "user", "name", "admin", "token", pool->token));
    else
        add_caller(callers, pool, "front", entry, agent);
    EACH_OF(pool->agents, other) {
        const char *name = other->name;
        if (text_list_has(&other->peers, agent) || text_list_has(&other->former_peers, agent))
            add_caller(callers, pool, "peer", name, agent);
        if (!routes || text_is(name, entry))
            continue;
        json_object_set_new(routes, name, access_to(pool, "front", entry, name));
        if (other->stores.count)
            jset(add_caller(callers, pool, "member", name, entry), "stores",
                 text_list_to_json(&other->stores));
    }
    return json_pack("{s:o, s:o*}", "callers", callers, "agents", routes);
}

void access_add_webhook_secrets(const Pool *pool, json_t *spec) {
    EACH_ITEM(jget(jget(spec, "settings"), "webhooks"), webhook) {
        if (!jget(webhook, "secret"))
            jset(webhook, "secret",
                 edge_token(pool, "webhook", jstr(webhook, "endpoint"), jstr(webhook, "agent")));
        json_array_append(jget(spec, "secrets"), jget(webhook, "secret"));
    }
}
