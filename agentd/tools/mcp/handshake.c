/* Finds which era a server is of: the modern `server/discover` first, else the older `initialize`. */
#include "agentd/tools/mcp/session.h"
#include "lib/base/sequence.h"

/* Some older servers meet an unknown method with silence. */
enum { PROBE_LIMIT_MS = 5000 };

static const char *const legacy_versions[] = {MCP_LEGACY_VERSIONS};

typedef struct {
    Sequence sequence;
    McpSession *session;
    Error *refusal; /* of `initialize` */
} Handshake;

json_t *mcp_client_capabilities(void) {
    return json_pack("{s:{s:{}, s:{}}}", "elicitation", "form", "url");
}

json_t *mcp_client_info(void) {
    return json_pack("{s:s, s:s}", "name", "agentd", "version", VERSION);
}

static Error *adopt_version(McpSession *session, const char *offered) {
    for (size_t i = 0; i < COUNT(legacy_versions); i++)
        if (text_is(offered, legacy_versions[i])) {
            session->version = legacy_versions[i];
            return NULL;
        }
    return error_new(ERR_FAILED, "speaks an unknown version of the protocol: %s", offered ?: "none given");
}

static Op *probe(void *self) {
    Handshake *handshake = self;
    McpSession *session = handshake->session;
    if (session->skip_probe && !handshake->refusal)
        return NULL;
    session->modern = true;
    session->version = MCP_MODERN_VERSION;
    Op *request = mcp_request_start(session, "server/discover", json_object(), NULL, NEXT_ANYWAY(self));
    return op_limit(request, PROBE_LIMIT_MS, error_new(ERR_TIMEOUT, "no answer"));
}

static Op *judge_probe(void *self) {
    Handshake *handshake = self;
    Sequence *sequence = &handshake->sequence;
    if (json_array_has(jget(sequence->last, "supportedVersions"), MCP_MODERN_VERSION))
        return sequence_end(self, NULL, MOVE(sequence->last));
    if (sequence->failure && text_is(sequence->failure->code, LOGIN_NEEDED))
        return sequence_end(self, MOVE(sequence->failure), NULL);
    return sequence_check(self, MOVE(handshake->refusal));
}

static Op *initialize(void *self) {
    McpSession *session = ((Handshake *)self)->session;
    session->modern = false;
    session->version = NULL;
    json_t *params = json_pack("{s:s, s:o, s:o}", "protocolVersion", legacy_versions[0], "capabilities",
                               mcp_client_capabilities(), "clientInfo", mcp_client_info());
    return mcp_request_start(session, "initialize", params, NULL, NEXT_ANYWAY(self));
}

static Op *confirm(void *self) {
    Handshake *handshake = self;
    Error *err = MOVE(handshake->sequence.failure);
    if (jsonrpc_error_number(err)) {
        handshake->refusal = err; /* a slow starter took the probe late, and holds us to it */
        return sequence_repeat(self, NULL);
    }
    err = err ?: adopt_version(handshake->session, jstr(handshake->sequence.last, "protocolVersion"));
    if (!err)
        jsonrpc_notify(&handshake->session->rpc, "notifications/initialized", NULL);
    return sequence_check(self, err);
}

static void handshake_clear(void *self) {
    error_free(((Handshake *)self)->refusal);
}

Op *mcp_handshake_start(McpSession *session, Then then) {
    static Step *const steps[] = {probe, judge_probe, initialize, confirm, NULL};
    Handshake *handshake = sequence_new(sizeof *handshake, handshake_clear, then);
    handshake->session = session;
    return sequence_run(handshake, steps);
}
