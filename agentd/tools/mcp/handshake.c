/* Finds which era a server is of: the modern `server/discover` first, else the older `initialize`. */
#include "agentd/tools/mcp/session.h"

/* Some older servers meet an unknown method with silence. */
enum { PROBE_LIMIT_MS = 5000 };

static const char *const legacy_versions[] = {MCP_LEGACY_VERSIONS};

typedef struct {
    Op op;
    McpSession *session;
    Error *refusal; /* of `initialize` */
} Handshake;

json_t *mcp_client_capabilities(void) {
    return json_pack("{s:{s:{}, s:{}}}", "elicitation", "form", "url");
}

json_t *mcp_client_info(void) {
    return json_pack("{s:s, s:s}", "name", "agentd", "version", VERSION);
}

static void probe(Handshake *handshake);

static Error *adopt_version(McpSession *session, const char *offered) {
    for (size_t i = 0; i < COUNT(legacy_versions); i++)
        if (text_is(offered, legacy_versions[i])) {
            session->version = legacy_versions[i];
            return NULL;
        }
    return error_new(ERR_FAILED, "speaks an unknown version of the protocol: %s", offered ?: "none given");
}

static void initialized(Error *err, json_t *result, void *user) {
    Handshake *handshake = user;
    AUTO(json_t) description = result;
    if (jsonrpc_error_number(err) && !op_stopped(&handshake->op)) {
        handshake->refusal = err; /* a slow starter took the probe late, and holds us to it */
        probe(handshake);
        return;
    }
    err = err ?: adopt_version(handshake->session, jstr(description, "protocolVersion"));
    if (!err)
        jsonrpc_notify(&handshake->session->rpc, "notifications/initialized", NULL);
    op_finish(&handshake->op, err, err ? NULL : MOVE(description));
}

static void initialize(Handshake *handshake) {
    McpSession *session = handshake->session;
    session->modern = false;
    session->version = NULL;
    json_t *params = json_pack("{s:s, s:o, s:o}", "protocolVersion", legacy_versions[0], "capabilities",
                               mcp_client_capabilities(), "clientInfo", mcp_client_info());
    mcp_request_start(session, "initialize", params, NULL, THEN(handshake, initialized));
}

static void probed(Error *err, json_t *result, void *user) {
    Handshake *handshake = user;
    AUTO(json_t) description = result;
    error_free(err);
    if (json_array_has(jget(description, "supportedVersions"), MCP_MODERN_VERSION))
        op_finish(&handshake->op, NULL, MOVE(description));
    else if (handshake->refusal)
        op_finish(&handshake->op, MOVE(handshake->refusal), NULL);
    else if (!op_stopped(&handshake->op))
        initialize(handshake);
}

static void probe(Handshake *handshake) {
    McpSession *session = handshake->session;
    session->modern = true;
    session->version = MCP_MODERN_VERSION;
    Op *request = mcp_request_start(session, "server/discover", json_object(), NULL, THEN(handshake, probed));
    op_limit(request, PROBE_LIMIT_MS, error_new(ERR_TIMEOUT, "no answer"));
}

static void handshake_clear(void *self) {
    error_free(((Handshake *)self)->refusal);
}

Op *mcp_handshake_start(McpSession *session, Then then) {
    static const OpType type = {.size = sizeof(Handshake), .clear = handshake_clear};
    Handshake *handshake = op_new(&type, then);
    handshake->session = session;
    (session->skip_probe ? initialize : probe)(handshake);
    return &handshake->op;
}
