#include "agentd/api/openapi.h"

#include <ctype.h>

#include "agentd/api/route.h"

static void expand_references(json_t *node) {
    if (jstr(node, "$ref"))
        jset(node, "$ref", json_textf("#/components/schemas/%s", jstr(node, "$ref")));
    EACH_ITEM(node, item)
        expand_references(item);
    EACH_MEMBER(node, key, value)
        expand_references(value);
}

static Error *gather(json_t *descriptions, json_t *schemas) {
    EACH_ROW(RouteDescriptions, route_descriptions, file) {
        AUTO(json_t) parsed = NULL;
        Error *err = error_wrap(json_parse(file->text, strlen(file->text), &parsed), "%s", file->path);
        if (err)
            return err;
        expand_references(parsed);
        EACH_MEMBER(jget(parsed, "schemas"), name, schema) {
            if (jget(schemas, name))
                return error_new(ERR_FAILED, "%s: another file has the schema %s", file->path, name);
            json_object_set(schemas, name, schema);
        }
        json_object_del(parsed, "schemas");
        json_object_update(descriptions, parsed);
    }
    return NULL;
}

/* Parses only the files whose text has the key. The caller owns the result. */
static json_t *find_in_files(const char *key, bool is_schema) {
    EACH_ROW(RouteDescriptions, route_descriptions, file) {
        AUTO(json_t) parsed = strstr(file->text, key) ? json_loads(file->text, 0, NULL) : NULL;
        json_t *found = jget(is_schema ? jget(parsed, "schemas") : parsed, key);
        if (found)
            return json_incref(found);
    }
    return NULL;
}

static void inline_references(json_t *node) {
    AUTO(json_t) target = jstr(node, "$ref") ? find_in_files(jstr(node, "$ref"), true) : NULL;
    if (target) {
        json_object_del(node, "$ref");
        json_object_update_missing(node, target);
    }
    EACH_ITEM(node, item)
        inline_references(item);
    EACH_MEMBER(node, key, value)
        inline_references(value);
}

json_t *openapi_describe(const char *method, const char *path) {
    AUTO(char) key = xformat("%s %s", method, path);
    json_t *description = find_in_files(key, false);
    inline_references(jget(description, "body"));
    return description;
}

static json_t *content_of(const json_t *form) {
    json_t *content = json_object();
    if (json_is_object(form))
        jset(content, "application/json", json_pack("{s:O}", "schema", form));
    else if (json_is_string(form))
        jset(content, json_string_value(form),
             text_after(json_string_value(form), "application/")
                 ? json_pack("{s:{s:s, s:s}}", "schema", "type", "string", "format", "binary")
                 : json_object());
    EACH_ITEM(form, choice)
        json_object_update_new(content, content_of(choice));
    return content;
}

static json_t *responses_of(const json_t *description) {
    json_t *responses = json_object();
    EACH_MEMBER(description, status, form)
        if (isdigit((unsigned char)*status))
            jset(responses, status,
                 json_pack("{s:s, s:o*}", "description", *status < '4' ? "Success" : "Failure", "content",
                           json_is_null(form) ? NULL : content_of(form)));
    AUTO(json_t) error = json_pack("{s:s}", "$ref", "#/components/schemas/Failure");
    jset(responses, "default",
         json_pack("{s:s, s:o}", "description", "An error, with a fitting status", "content",
                   content_of(error)));
    return responses;
}

static void add_parameters(json_t *parameters, const char *location, const json_t *schemas) {
    EACH_MEMBER(schemas, name, schema)
        json_array_append_new(parameters, json_pack("{s:s, s:s, s:b, s:O}", "name", name, "in", location,
                                                    "required", text_is(location, "path"), "schema", schema));
}

static json_t *parameters_of(const char *path, const json_t *description) {
    AUTO(json_t) placeholders = json_object();
    for (const char *at = path; (at = strchr(at, '{')); at++)
        json_object_setn_new(placeholders, at + 1, strcspn(at + 1, "*}"),
                             json_pack("{s:s, s:i}", "type", "string", "minLength", 1));
    json_t *parameters = json_array();
    add_parameters(parameters, "path", placeholders);
    add_parameters(parameters, "query", jget(description, "query"));
    add_parameters(parameters, "header", jget(description, "headers"));
    return parameters;
}

/* Such as "get_runs_trace_id". */
static json_t *operation_id(const char *key) {
    AUTO_BUF id = {0};
    for (const char *at = key; *at; at++)
        if (isalnum((unsigned char)*at))
            buf_printf(&id, "%s%c", at == key || isalnum((unsigned char)at[-1]) ? "" : "_", tolower(*at));
    return json_text(id.data);
}

static json_t *operation_of(const char *key, const json_t *description, const Route *route) {
    const json_t *body = jget(description, "body");
    json_t *operation = json_pack("{s:o, s:O*, s:o, s:o}", "operationId", operation_id(key), "summary",
                                  jget(description, "summary"), "parameters", parameters_of(key, description),
                                  "responses", responses_of(description));
    if (body)
        jset(
            operation, "requestBody",
            json_pack("{s:b, s:o}", "required", jget(body, "required") != NULL, "content", content_of(body)));
    if (route && route->access & ALLOW_ANYONE && !jbool(description, "needs_token"))
        jset(operation, "security", json_array());
    return operation;
}

static const Route *route_of(const char *method, const char *path) {
    EACH_ROW(Route, routes, route)
        if (text_is(route->path, path) && strcasecmp(route->method, method) == 0)
            return route;
    return NULL;
}

static void add_operation(json_t *paths, const char *key, const json_t *description, bool is_front) {
    AUTO(char) method = xstrndup(key, strcspn(key, " "));
    AUTO(char) path = xstrdup(key + strcspn(key, "/"));
    const Route *route = route_of(method, path);
    if (!is_front && (route ? route->front_only : text_after(path, "/agents/") != NULL))
        return;
    for (char *at = method; *at; at++)
        *at = (char)tolower(*at);
    char *star = strchr(path, '*');
    if (star)
        memmove(star, star + 1, strlen(star));
    if (!jget(paths, path))
        jset(paths, path, json_object());
    jset(jget(paths, path), method, operation_of(key, description, route));
}

static Error *make_document(const Request *request, json_t **out) {
    bool is_front = request->front;
    AUTO(json_t) descriptions = json_object();
    AUTO(json_t) schemas = json_object();
    Error *err = gather(descriptions, schemas);
    if (err)
        return err;
    json_t *paths = json_object();
    EACH_MEMBER(descriptions, key, description)
        add_operation(paths, key,
                      json_is_string(description) ? jget(descriptions, json_string_value(description))
                                                  : description,
                      is_front);
    AUTO(char) base = is_front ? xstrdup("/") : xformat("/agents/%s", request_agent_name(request));
    *out = json_pack("{s:s, s:{s:s, s:s}, s:[{s:s}], s:[{s:[]}], s:o, s:{s:O, s:{s:{s:s, s:s}}}}", //
                     "openapi", "3.1.0", "info", "title", "agentd", "version", VERSION,            //
                     "servers", "url", base, "security", "token", "paths", paths,                  //
                     "components", "schemas", schemas, "securitySchemes", "token", "type", "http", "scheme",
                     "bearer");
    return NULL;
}

static Op *document_start(Request *request, Then then) {
    json_t *document = NULL;
    Error *err = make_document(request, &document);
    return op_return(err, document, then);
}

static const Route document_route = {"GET", "/openapi.json", ALLOW_ANY_USER, .needs_no_agent = true,
                                     .start = document_start};
TABLE_ROW(routes, document_route);
