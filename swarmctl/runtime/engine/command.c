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

json_t *command_of_daemon(const json_t *shape, const char *spec_path, const char *tool_user) {
    json_t *words =
        json_pack("[s, s, s, s, s, o, s, s, s, s]", "--spec", spec_path, "--state", STATE_DIR, "--listen",
                  json_textf("0.0.0.0:%d", AGENT_PORT), "--user", DAEMON_USER, "--tool-user", tool_user);
    if (jget(shape, "record"))
        extend(words, json_pack("[s, s]", "--record", RECORD_PATH));
    if (jget(shape, "tools")) {
        json_array_append_new(words, json_string("--"));
        extend(words, sandbox_tool_host_args(jget(shape, "tools")));
    }
    return words;
}

json_t *command_of_sidecar(const json_t *sidecar, const char *tool_user) {
    json_t *words =
        json_pack("[s, s, s, s, s]", "tool-host", "--listen", SOCKET_DIR SOCKET_NAME, "--user", tool_user);
    extend(words, sandbox_tool_host_args(jget(sidecar, "tools")));
    return words;
}

json_t *command_peer_variables(const json_t *spec) {
    json_t *variables = json_array();
    EACH_MEMBER(jget(spec, "peers"), name, peer) {
        AUTO(char) variable = spec_peer_variable(name);
        AUTO(char) scheme = url_part(jstr(peer, "url"), CURLUPART_SCHEME);
        if (scheme && !jbool(peer, "a2a"))
            json_array_append_new(variables, json_textf("%s=%s://%s:%d", variable, scheme, name, AGENT_PORT));
    }
    return variables;
}
