#include "swarmctl/agentfile/grants/grants.h"

#include "lib/base/id.h"
#include "lib/base/redact.h"
#include "swarmctl/sandbox/sandbox.h"

static Id id_of(const char *kind, const char *subject, const char *scope) {
    AUTO(json_t) parts = json_pack("[s o o]", kind, json_text(subject), json_text(scope));
    AUTO(char) text = json_compact(parts);
    return id_hash_text(text);
}

json_t *grant_new(const char *kind, const char *subject, const char *scope, const char *message) {
    return json_pack("{ss ss so so}", "id", id_of(kind, subject, scope).text, "kind", kind, "subject",
                     redact_text(subject), "message", redact_text(message));
}

void grants_add(Loader *loader, const char *kind, const char *subject, const char *scope, const char *format,
                ...) {
    Id id = id_of(kind, subject, scope);
    if (jget(loader->grants, id.text))
        return;
    va_list args;
    va_start(args, format);
    AUTO(char) message = xvformat(format, args);
    va_end(args);
    jset(loader->grants, id.text, grant_new(kind, subject, scope, message));
}

static bool has_tools(const json_t *agents) {
    EACH_MEMBER(agents, name, built)
        if (json_array_size(jget(jget(built, "settings"), "toolsets")) || sandbox_needs_folders(built))
            return true;
    return false;
}

void grants_complete(Loader *loader, const json_t *used, const json_t *agents) {
    grants_add_other_variables(loader, used, has_tools(agents));
    EACH_MEMBER(agents, name, built) {
        const json_t *settings = jget(built, "settings");
        grants_add_agent_paths(loader, built);
        grants_add_url(loader, jget(settings, "notify_url"));
        EACH_ITEM(jget(settings, "toolsets"), toolset)
            grants_add_toolset_addresses(loader, toolset);
    }
    EACH_MEMBER(loader->agents, name, agent)
        grants_add_url(loader, jget(agent, "url"));
}

json_t *grants_list(const Loader *loader) {
    json_t *list = json_array();
    EACH_MEMBER(loader->grants, id, grant)
        json_array_append(list, grant);
    return list;
}
