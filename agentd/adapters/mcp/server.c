/* POST /mcp */
#include "agentd/adapters/mcp/server.h"

#include "agentd/adapters/adapter.h"
#include "agentd/api/openapi.h"
#include "agentd/front/members.h"
#include "agentd/run/config.h"
#include "lib/net/jsonrpc.h"

DESCRIBE_ROUTES(mcp_server, "agentd/adapters/mcp/server.api.json");

enum { HEADER_MISMATCH = -32020, BAD_VERSION = -32022 };
enum { LIST_TTL_MS = 10000, CANCEL_TIMEOUT_MS = 2000 };

/* A session's id starts with this if its client can put a form to its user. */
#define ASKING_SESSION "forms-"

static const char *const legacy_versions[] = {MCP_LEGACY_VERSIONS};

static const json_t *meta(const Request *request, const char *key) {
    return jget(jget(jget(request->body, "params"), "_meta"), key);
}

bool mcp_is_modern(const Request *request) {
    return meta(request, MCP_META "protocolVersion") && !jstr_is(request->body, "method", "initialize");
}

static bool has_forms(const json_t *capabilities) {
    const json_t *modes = jget(capabilities, "elicitation");
    return modes && (jget(modes, "form") || !jget(modes, "url"));
}

bool mcp_can_ask(const Request *request) {
    if (mcp_is_modern(request))
        return has_forms(meta(request, MCP_META "clientCapabilities"));
    return text_after(exchange_header(request->exchange, "Mcp-Session-Id"), ASKING_SESSION);
}

static json_t *server_info(void) {
    return json_pack("{s:s, s:s}", "name", jstr_or(config_current()->spec, "swarm", "agentd"), "version",
                     VERSION);
}

json_t *mcp_result(const Request *request, json_t *result) {
    if (mcp_is_modern(request))
        json_object_update_missing_new(result, json_pack("{s:s, s:{s:o}}", "resultType", "complete", "_meta",
                                                         MCP_META "serverInfo", server_info()));
    return json_pack("{s:s, s:O, s:o}", "jsonrpc", "2.0", "id", jget(request->body, "id"), "result", result);
}

static bool is_id(const json_t *id) {
    return json_is_string(id) || json_is_integer(id);
}

json_t *mcp_error(const Request *request, int number, const char *message) {
    json_t *id = jget(request->body, "id");
    return json_pack("{s:s, s:O?, s:{s:i, s:o}}", "jsonrpc", "2.0", "id", is_id(id) ? id : NULL, "error",
                     "code", number, "message", json_text(message));
}

static json_t *cacheable(const Request *request, json_t *result) {
    if (mcp_is_modern(request))
        json_object_update_new(result,
                               json_pack("{s:i, s:s}", "ttlMs", LIST_TTL_MS, "cacheScope", "private"));
    return mcp_result(request, result);
}

static const char *legacy_version(const char *name) {
    for (size_t i = 0; i < COUNT(legacy_versions); i++)
        if (text_is(name, legacy_versions[i]))
            return legacy_versions[i];
    return NULL;
}

static json_t *all_versions(void) {
    json_t *versions = json_pack("[s]", MCP_MODERN_VERSION);
    for (size_t i = 0; i < COUNT(legacy_versions); i++)
        json_array_append_new(versions, json_string(legacy_versions[i]));
    return versions;
}

static Op *initialize_start(Request *request, Then then) {
    const json_t *params = jget(request->body, "params");
    AUTO(char) session =
        xformat("%s%s", has_forms(jget(params, "capabilities")) ? ASKING_SESSION : "", id_new().text);
    exchange_add_header(request->exchange, "Mcp-Session-Id", session);
    json_t *result = json_pack("{s:s, s:{s:{}}, s:o}", "protocolVersion",
                               legacy_version(jstr(params, "protocolVersion")) ?: legacy_versions[0],
                               "capabilities", "tools", "serverInfo", server_info());
    return op_return(NULL, mcp_result(request, result), then);
}

static Op *discover_start(Request *request, Then then) {
    json_t *result =
        json_pack("{s:o, s:{s:{}}}", "supportedVersions", all_versions(), "capabilities", "tools");
    return op_return(NULL, cacheable(request, result), then);
}

static Op *ping_start(Request *request, Then then) {
    return op_return(NULL, mcp_result(request, json_object()), then);
}

static json_t *tool_of(const json_t *agent) {
    const char *name = jstr(agent, "name"), *description = jstr(agent, "description");
    json_t *schema = json_pack(
        "{s:s, s:{s:{s:s, s:s}, s:{s:s, s:s}}, s:[s], s:b}", "type", "object", "properties",                //
        "message", "type", "string", "description", "The task or question, with all that it needs to know", //
        "thread_id", "type", "string", "description",
        "Calls with the same thread_id are one conversation. Make up a unique one if you may want to follow "
        "up",
        "required", "message", "additionalProperties", false);
    return json_pack("{s:s, s:o, s:o}", "name", name, "description",
                     json_textf("Ask the agent %s%s%s", name, description ? ": " : "", description ?: ""),
                     "inputSchema", schema);
}

/* An Op of a request's, for its callback to find the request by. */
typedef struct {
    Op op;
    Request *request;
} Step;

static Step *step_new(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Step)};
    Step *step = op_new(&type, then);
    step->request = request;
    return step;
}

static void agents_listed(Error *err, json_t *agents, void *user) {
    Step *step = user;
    json_t *tools = json_array();
    EACH_ITEM(agents, agent)
        json_array_append_new(tools, tool_of(agent));
    json_decref(agents);
    op_finish(&step->op, err, cacheable(step->request, json_pack("{s:o}", "tools", tools)));
}

static Op *list_start(Request *request, Then then) {
    if (jget(jget(request->body, "params"), "cursor"))
        return op_return(NULL, mcp_error(request, JSONRPC_BAD_PARAMS, "the list has only one page"), then);
    Step *step = step_new(request, then);
    adapter_agents_start(request, THEN(step, agents_listed));
    return &step->op;
}

typedef enum { LEGACY = 1, MODERN = 2 } Era;

static const struct {
    const char *name;
    unsigned eras;
    Op *(*start)(Request *request, Then then);
} methods[] = {
    {"tools/call", LEGACY | MODERN, mcp_serve_call_start},
    {"tools/list", LEGACY | MODERN, list_start},
    {"initialize", LEGACY, initialize_start},
    {"ping", LEGACY, ping_start},
    {"server/discover", MODERN, discover_start},
};

static void taken_in(Error *err, json_t *outcome, void *user) {
    Step *step = user;
    json_decref(outcome);
    if (!err)
        exchange_reply(step->request->exchange, 202, "application/json", &(Buf){0});
    op_finish(&step->op, err, NULL);
}

/* The front door does not know which agent has the call. */
static Op *cancel_start(Request *request, Then then) {
    mcp_cancel_call(request, jget(jget(request->body, "params"), "requestId"));
    AUTO(json_t) headers = json_object();
    jset(headers, "Mcp-Session-Id", json_text(exchange_header(request->exchange, "Mcp-Session-Id")));
    HttpRequest post = {
        .url = "/mcp", .headers = headers, .json = request->body, .timeout_ms = CANCEL_TIMEOUT_MS};
    return members_ask_for_start(&request->caller, &post, then);
}

/* A notification, or an older client's response to a question. */
static Op *take_in_start(Request *request, Then then) {
    Step *step = step_new(request, then);
    const json_t *message = request->body;
    AUTO(json_t) answers = json_object();
    if (jstr(message, "id"))
        mcp_question_add_answer(answers, jstr(message, "id"), jget(message, "result"));
    if (jstr_is(message, "method", "notifications/cancelled"))
        cancel_start(request, THEN(step, taken_in));
    else
        adapter_settle_start(request, answers, THEN(step, taken_in));
    return &step->op;
}

static json_t *refuse_version(const Request *request, const json_t *requested) {
    json_t *refusal = mcp_error(request, BAD_VERSION, "unsupported protocol version");
    jset(jget(refusal, "error"), "data",
         json_pack("{s:o, s:O}", "supported", all_versions(), "requested", requested));
    return refusal;
}

/* These give the response that refuses the message, or NULL. */
static json_t *check_modern(const Request *request) {
    const json_t *version = meta(request, MCP_META "protocolVersion");
    const char *method = jstr(request->body, "method");
    const char *const mirrored[][2] = {
        {"MCP-Protocol-Version", json_string_value(version)},
        {"Mcp-Method", method},
        {"Mcp-Name", text_is(method, "tools/call") ? jstr(jget(request->body, "params"), "name") : NULL}};
    for (size_t i = 0; i < COUNT(mirrored); i++)
        if (mirrored[i][1] && !text_is(exchange_header(request->exchange, mirrored[i][0]), mirrored[i][1])) {
            AUTO(char) message = xformat("the header %s must say what the body does", mirrored[i][0]);
            return mcp_error(request, HEADER_MISMATCH, message);
        }
    if (!text_is(json_string_value(version), MCP_MODERN_VERSION))
        return refuse_version(request, version);
    if (!json_is_object(meta(request, MCP_META "clientCapabilities")))
        return mcp_error(request, JSONRPC_BAD_PARAMS, "params._meta needs " MCP_META "clientCapabilities");
    return NULL;
}

static json_t *check_legacy(const Request *request) {
    const char *version = exchange_header(request->exchange, "MCP-Protocol-Version");
    if (!version || legacy_version(version) || jstr_is(request->body, "method", "initialize"))
        return NULL;
    if (text_is(version, MCP_MODERN_VERSION))
        return mcp_error(request, JSONRPC_BAD_PARAMS, "params._meta needs " MCP_META "protocolVersion");
    AUTO(json_t) requested = json_text(version);
    return refuse_version(request, requested);
}

static json_t *check_message(Request *request) {
    AUTO(Error) err = request_parse_body(request, &request->body);
    const json_t *message = request->body, *id = json_object_get(message, "id");
    if (err)
        return mcp_error(request, JSONRPC_PARSE_ERROR, err->message);
    bool is_response = id && !jget(message, "method") && (jget(message, "result") || jget(message, "error"));
    if (!jstr_is(message, "jsonrpc", "2.0") || (id && !is_id(id)) ||
        !(jstr(message, "method") || is_response))
        return mcp_error(request, JSONRPC_BAD_REQUEST, "the body must be one JSON-RPC 2.0 message");
    return !id || is_response ? NULL : mcp_is_modern(request) ? check_modern(request) : check_legacy(request);
}

static Op *mcp_start(Request *request, Then then) {
    Error *err = adapter_offers_choice(request) ? NULL : adapter_choose_agent(request, NULL);
    json_t *refusal = err ? NULL : check_message(request);
    if (err || refusal) {
        request->status = 400;
        return op_return(err, refusal, then);
    }
    const char *method = jstr(request->body, "method");
    if (!method || !jget(request->body, "id"))
        return take_in_start(request, then);
    Era era = mcp_is_modern(request) ? MODERN : LEGACY;
    for (size_t i = 0; i < COUNT(methods); i++)
        if (text_is(method, methods[i].name) && methods[i].eras & era)
            return methods[i].start(request, then);
    request->status = era == MODERN ? 404 : 200; /* to an older client, 404 says that its session is gone */
    AUTO(char) message = xformat("no such method: %s", method);
    return op_return(NULL, mcp_error(request, JSONRPC_NO_METHOD, message), then);
}

static const Route mcp = {
    "POST", "/mcp", ALLOW_ANY_USER, .raw_body = true, .is_adapter = true, .start = mcp_start};
TABLE_ROW(routes, mcp);
