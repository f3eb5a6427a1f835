#include "agentd/api/router.h"

#include <sodium.h>

#include "agentd/front/relay.h"
#include "agentd/run/config.h"

bool router_is_front(void) {
    return jget(config_current()->spec, "agents");
}

Id request_trace_id(const Request *request) {
    Id id = {{0}};
    if (strcspn(request->params[0], "-") == sizeof id.text - 1)
        memcpy(id.text, request->params[0], sizeof id.text - 1);
    return id_is_valid(id.text) ? id : (Id){{0}};
}

static json_t *caller_of_token(const char *token) {
    size_t length = strlen(token);
    EACH_ITEM(jget(config_current()->spec, "callers"), caller) {
        const json_t *known = jget(caller, "token");
        if (json_string_length(known) == length &&
            sodium_memcmp(json_string_value(known), token, length) == 0)
            return caller;
    }
    return NULL;
}

static Error *identify(Request *request) {
    const char *header = exchange_header(request->exchange, "Authorization");
    if (!header || strncasecmp(header, "Bearer ", strlen("Bearer ")) != 0)
        return error_remedy(
            error_new(ERR_UNAUTHENTICATED, "this route needs the header Authorization: Bearer TOKEN"),
            "swarmctl token");
    header += strlen("Bearer ");
    json_t *entry = caller_of_token(header + strspn(header, " "));
    if (!entry)
        return error_remedy(error_new(ERR_UNAUTHENTICATED, "the token is not valid for this agent"),
                            "swarmctl token");
    const char *kind = jstr(entry, "kind"), *name = jstr_or(entry, "name", "admin");
    if (text_is(kind, "front")) {
        kind = "user";
        name = exchange_header(request->exchange, RELAYED_USER_HEADER) ?: "admin";
    }
    request->caller = (Caller){
        .kind = text_is(kind, "user")   ? ALLOW_USER
                : text_is(kind, "peer") ? ALLOW_PEER
                                        : ALLOW_MEMBER,
        .name = xformat("%s:%s", kind, name),
        .entry = json_incref(entry),
    };
    return NULL;
}

/* Fills in `params`, unless that is NULL. */
static bool path_matches(const char *pattern, const char *path, char **params) {
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        pattern = strchr(pattern, '}') + 1;
        size_t length = pattern[-2] == '*' ? strlen(path) : strcspn(path, "/");
        if (!length)
            return false;
        if (params)
            *params++ = xstrndup(path, length);
        path += length;
    }
    return !*path || text_is(path, "/");
}

/* The front door serves /agents/ITSELF/… directly. */
static const char *own_path(Request *request) {
    const char *path = exchange_path(request->exchange);
    const char *rest = text_after(text_after(path, "/agents/"), config_agent_name());
    request->names_agent = rest && *rest == '/' && router_is_front();
    return request->names_agent ? rest : path;
}

static Error *find_route(Request *request) {
    const char *path = own_path(request), *method = exchange_method(request->exchange), *allowed = NULL;
    EACH_ROW(Route, routes, route) {
        if (!path_matches(route->path, path, NULL) || (route->front_only && !router_is_front()))
            continue;
        allowed = route->method;
        if (!allowed || text_is(allowed, method)) {
            request->route = route;
            path_matches(route->path, path, request->params);
            return NULL;
        }
    }
    if (!allowed)
        return error_new(ERR_NOT_FOUND, "there is no route %s", path);
    exchange_add_header(request->exchange, "Allow", allowed);
    return error_new(ERR_METHOD, "%s takes %s, not %s", path, allowed, method);
}

static Error *admit(Exchange *exchange) {
    Request *request = exchange_state(exchange);
    *request = (Request){.exchange = exchange, .status = 200};
    AUTO(Error) no_route = find_route(request);
    if (request->route && request->route->access == ALLOW_ANYONE)
        return NULL;
    Error *err = identify(request) ?: MOVE(no_route);
    if (!err && !(request->route->access & request->caller.kind))
        err = error_new(ERR_FORBIDDEN, "%s may not use %s", request->caller.name, request->route->path);
    return err;
}

static Error *read_body(Request *request) {
    Buf *body = exchange_body(request->exchange);
    if (request->route->raw_body)
        return NULL;
    if (!body->length) {
        request->body = json_object();
        return NULL;
    }
    const char *text = text_after(body->data, "\uFEFF") ?: body->data;
    Error *err =
        error_wrap(json_parse(text, body->length - (size_t)(text - body->data), &request->body), "the body");
    if (!err && !json_is_object(request->body))
        err = error_new(ERR_INVALID, "the body must be a JSON object");
    if (!request->route->finds_run)
        buf_clear(body);
    return err;
}

static void reply(Error *err, json_t *result, void *user) {
    Request *request = user;
    if (err)
        exchange_reply_error(request->exchange, err);
    else
        exchange_reply_json(request->exchange, request->status, result);
    json_decref(result);
}

static void reply_or_look_further(Error *err, json_t *result, void *user) {
    Request *request = user;
    Op *exchange = exchange_op(request->exchange);
    bool may_be_elsewhere = err && text_is(err->code, "run_not_found") && router_is_front() &&
                            !request->names_agent && request->caller.kind == ALLOW_USER &&
                            !op_stopped(exchange);
    if (may_be_elsewhere)
        relay_to_holder_start(request, err, (Then){exchange, reply, request});
    else
        reply(err, result, request);
}

static void handle(Exchange *exchange) {
    Request *request = exchange_state(exchange);
    Error *err = read_body(request);
    if (err)
        exchange_reply_error(exchange, err);
    else
        request->route->start(request,
                              (Then){exchange_op(exchange),
                                     request->route->finds_run ? reply_or_look_further : reply, request});
}

static void release(void *state) {
    Request *request = state;
    free(request->caller.name);
    json_decref(request->caller.entry);
    json_decref(request->body);
    for (size_t i = 0; i < COUNT(request->params); i++)
        free(request->params[i]);
}

Error *router_serve(int fd) {
    static const HttpService service = {admit, handle, release, sizeof(Request)};
    return http_serve(fd, &service);
}
