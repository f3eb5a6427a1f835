/* What a route's handler may ask of its request. */
#include "agentd/api/router.h"

const char *request_query(const Request *request, const char *name) {
    const char *text = exchange_query(request->exchange, name);
    return text_is_blank(text) ? NULL : text;
}

bool request_query_flag(const Request *request, const char *name) {
    return strcasecmp(request_query(request, name) ?: "", "true") == 0;
}

int64_t request_query_number(const Request *request, const char *name) {
    return strtoll(request_query(request, name) ?: "0", NULL, 10);
}

const Spec *request_spec(const Request *request) {
    return request->router->spec;
}

const char *request_agent_name(const Request *request) {
    return request->other_agent ?: request_spec(request)->name;
}

bool request_may_use_own_agent(const Request *request) {
    return request->agent && caller_may_use(&request->caller, request->agent->name);
}

bool request_is_for_swarm(const Request *request) {
    return request->front && !request->names_agent && !request->other_agent;
}

Error *request_identify(Request *request) {
    const char *token = exchange_bearer(request->exchange);
    if (!token)
        return error_remedy(
            error_new(ERR_UNAUTHENTICATED, "this route needs the header Authorization: Bearer TOKEN"),
            "swarmctl token");
    if (caller_of_spec_token(request_spec(request), request->exchange, token, &request->caller))
        return NULL;
    if (request->front &&
        request->router->hooks->identify(request->front, id_hash_text(token), &request->caller))
        return NULL;
    return caller_unknown_token();
}

Id request_trace_id(const Request *request) {
    Id id = {{0}};
    if (strcspn(request->params[0], "-") == sizeof id.text - 1)
        memcpy(id.text, request->params[0], sizeof id.text - 1);
    return id_is_valid(id.text) ? id : (Id){{0}};
}

void request_audit(const Request *request, const char *action, const char *agent, const char *target,
                   json_t *detail) {
    audit_add(request->router->audit, request->caller.name, action, agent, target, detail);
}

void request_note_refusal(const Request *request, const char *why) {
    const Route *route = request->route;
    const char *other = request->other_agent;
    AUTO(char) target = route ? xformat("%s %s", route->method, route->path) : xstrdup("no route");
    bool is_made_up = other && !MAP_FIND(request_spec(request)->agents, other);
    const char *agent = is_made_up ? NULL : request_agent_name(request);
    audit_add_refusal(request->router->audit, request->caller.name, agent, target, why);
}

Error *request_parse_body(Request *request, json_t **out) {
    if (request->parse_error)
        return MOVE(request->parse_error);
    if (request->parsed) {
        *out = MOVE(request->parsed);
        return NULL;
    }
    const Buf *body = exchange_body(request->exchange);
    const char *text = text_after(buf_text(body), "\uFEFF") ?: buf_text(body);
    return json_parse(text, body->length - (size_t)(text - buf_text(body)), out);
}
