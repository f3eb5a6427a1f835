#include "swarmctl/runtime/engine/command.h"

#include <curl/curl.h>

#include "lib/net/url.h"
#include "lib/spec/spec.h"
#include "swarmctl/runtime/engine/layout.h"
#include "swarmctl/sandbox/sandbox.h"

json_t *command_entrypoint(void) {
    return json_pack("[s, s, s, s]", LOADER_PATH, "--library-path", PROGRAM_DIR, AGENTD_PATH);
}

/* Takes `more`. */
static void extend(json_t *words, json_t *more) {
    json_array_extend(words, more);
    json_decref(more);
}

json_t *command_of_daemon(const Workload *workload, const char *spec_path) {
    json_t *words = json_pack("[s, s, s, s, s, o]", "--spec", spec_path, "--state", STATE_DIR, "--listen",
                              json_textf("0.0.0.0:%d", AGENT_PORT));
    if (workload->is_entry)
        extend(words, json_pack("[s, s]", "--front-state", FRONT_DIR));
    if (workload->record)
        extend(words, json_pack("[s, s]", "--record", RECORD_PATH));
    return words;
}

json_t *command_of_tool_host(const Component *host, const char *user) {
    AUTO(char) config = json_compact(host->config);
    return json_pack("[s, s, s, s*, s*, s]", "tool-host", "--listen", SOCKET_DIR SOCKET_NAME,
                     user ? "--user" : NULL, user, config);
}

void command_complete_tool_host(Component *host) {
    host->socket = xformat(TOOL_HOST_DIR SOCKET_NAME, host->id);
    host->config = sandbox_container_config(host->tools);
}

json_t *command_peer_variables(const Spec *spec) {
    json_t *variables = json_array();
    EACH_OF(spec->peers, peer) {
        AUTO(char) variable = spec_peer_variable(peer->name);
        AUTO(char) scheme = url_part(peer->url, CURLUPART_SCHEME);
        if (scheme && !peer->a2a)
            json_array_append_new(variables,
                                  json_textf("%s=%s://%s:%d", variable, scheme, peer->name, AGENT_PORT));
    }
    return variables;
}
