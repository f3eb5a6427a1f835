#include "swarmctl/runtime/engine/names.h"

#include <ctype.h>

#include "lib/base/id.h"
#include "lib/net/url.h"

/* Takes `name`. */
static char *keep_only(char *name, const char *marks) {
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(marks, *at))
            *at = '-';
    return name;
}

char *name_of_network(const char *swarm) {
    return keep_only(xformat("%s-swarm", swarm), "_.");
}

char *name_of_agent(const char *swarm, const char *agent) {
    return keep_only(xformat("%s-%s", swarm, agent), "_.");
}

char *name_of_part(const char *swarm, const char *agent, const char *part) {
    AUTO(char) whole = xformat("%s\n%s\n%s", swarm, agent ?: "", part);
    return keep_only(
        xformat("%s-%s%s%s-%.8s", swarm, agent ?: "", agent ? "-" : "", part, id_hash_text(whole).text),
        "_.");
}

char *name_in_dns(const char *agent) {
    char *name = keep_only(xformat("%.40s-%.8s", agent, id_hash_text(agent).text), "");
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (*name == '-')
        *name = 'x';
    return name;
}

const char *role_of(const Component *component) {
    if (!component->tools)
        return ROLE_AGENT;
    return component->tools->sidecar ? ROLE_SIDECAR : ROLE_TOOLS;
}

bool role_runs_tools(const char *role) {
    return text_is(role, ROLE_TOOLS) || text_is(role, ROLE_SIDECAR);
}

json_t *labels_new(Identity identity, const char *agent, const char *role) {
    return json_pack("{s:s, s:s*, s:s, s:s*, s:s*, s:s*}", LABEL_SWARM, identity.swarm, LABEL_AGENT, agent,
                     LABEL_ROLE, role, LABEL_OWNER, identity.owner, LABEL_FILE, identity.file, LABEL_FOLDER,
                     identity.folder);
}

Identity identity_in_labels(const json_t *listed) {
    return (Identity){label_of(listed, LABEL_SWARM), label_of(listed, LABEL_OWNER),
                      label_of(listed, LABEL_FILE), label_of(listed, LABEL_FOLDER)};
}

const char *label_of(const json_t *listed, const char *label) {
    return jstr(jget(listed, "Labels"), label);
}

char *labels_filter(const char *swarm, const char *agent, const char *role) {
    json_t *labels = json_pack("[o]", swarm ? json_textf(LABEL_SWARM "=%s", swarm) : json_text(LABEL_SWARM));
    if (agent)
        json_array_append_new(labels, json_textf(LABEL_AGENT "=%s", agent));
    if (role)
        json_array_append_new(labels, json_textf(LABEL_ROLE "=%s", role));
    AUTO(json_t) filters = json_pack("{s:o}", "label", labels);
    AUTO(char) text = json_compact(filters);
    AUTO(char) escaped = url_escape(text);
    return xformat("filters=%s", escaped);
}
