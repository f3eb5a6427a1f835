/* A route's description is the only statement of what it takes. Once a request has passed, its handler may
 * rely on each field's type, range and presence. A field that is null counts as absent. */
#include "agentd/api/validation.h"

#include "agentd/api/openapi.h"
#include "lib/base/json_schema.h"
#include "lib/net/query.h"

/* What a route takes. `query`, `fields` and `peer_fields` are schemas by name. */
typedef struct {
    bool is_read, takes_any_query, takes_any_field;
    json_t *query, *fields, *peer_fields;
    json_t *required; /* the names of fields */
    json_t *not_blank;
} RouteSchema;

/* The pattern \S is on the path of every invocation, which should not compile a regular expression. */
static json_t *take_not_blank_patterns(json_t *fields) {
    json_t *names = json_array();
    EACH_MEMBER(fields, name, schema)
        if (jstr_is(schema, "pattern", "\\S")) {
            json_object_del(schema, "pattern");
            json_array_append_new(names, json_string(name));
        }
    return names;
}

/* Read on a route's first use, so that an idle agent does not hold the descriptions. They are compiled in, so
 * the cache is the same for every router. */
static const RouteSchema *schema_of(const Route *route) {
    static RouteSchema *all;
    all = all ?: xalloc((size_t)(__stop_routes - __start_routes) * sizeof *all);
    RouteSchema *schema = all;
    for (const Route *const *row = __start_routes; *row != route; row++)
        schema++;
    if (schema->is_read)
        return schema;
    AUTO(json_t) description = openapi_describe(route->method, route->path);
    const json_t *body = jget(description, "body");
    *schema = (RouteSchema){.is_read = true,
                            .takes_any_query = jbool(description, "takes_any_query"),
                            .takes_any_field = body && !json_is_false(jget(body, "additionalProperties")),
                            .query = json_incref(jget(description, "query")),
                            .fields = json_incref(jget(body, "properties")),
                            .peer_fields = json_incref(jget(description, "peer_fields")),
                            .required = json_incref(jget(body, "required"))};
    schema->not_blank = take_not_blank_patterns(schema->fields);
    return schema;
}

static Error *refuse_unknown(const Route *route, const char *kind, const json_t *unknown,
                             const json_t *known) {
    if (!json_array_size(unknown))
        return NULL;
    AUTO(char) names = text_list(unknown);
    AUTO(char) choices = text_list(known);
    AUTO_BUF shown = {0};
    text_add_excerpt(&shown, names, KIB);
    Error *err =
        error_new(ERR_INVALID, "%s %s has no %s %s", route->method, route->path, kind, buf_text(&shown));
    return error_remedy(err, "leave that out or correct it; the route takes %s", *choices ? choices : "none");
}

static Error *check_number(const char *name, const char *text, const json_t *schema) {
    long long least = jint(schema, "minimum"), most = jint_or(schema, "maximum", INT64_MAX);
    long long number = strtoll(text, NULL, 10);
    if (!text[strspn(text, "0123456789")] && number >= least && number <= most)
        return NULL;
    if (jget(schema, "maximum"))
        return error_new(ERR_INVALID, "%s must be a whole number from %lld to %lld", name, least, most);
    return error_new(ERR_INVALID, "%s must be a whole number", name);
}

static Error *check_choice(const char *name, const char *text, const json_t *schema) {
    if (!jget(schema, "enum") || json_array_has(jget(schema, "enum"), text))
        return NULL;
    AUTO_BUF choices = {0};
    EACH_ITEM(jget(schema, "enum"), choice)
        if (json_is_string(choice))
            buf_printf(&choices, "%s%s", choices.length ? ", " : "", json_string_value(choice));
    return error_new(ERR_INVALID, "%s must be one of %s", name, buf_text(&choices));
}

/* A blank value stands for none, as a form sends it. */
static Error *check_parameter(const char *name, const char *text, const json_t *schema) {
    if (!text)
        return error_new(ERR_INVALID, "%s needs a value, after \"=\"", name);
    if (text_is_blank(text))
        return NULL;
    if (jstr_is(schema, "type", "integer"))
        return check_number(name, text, schema);
    if (jstr_is(schema, "type", "boolean") && strcasecmp(text, "true") != 0 && strcasecmp(text, "false") != 0)
        return error_new(ERR_INVALID, "%s must be true or false", name);
    return check_choice(name, text, schema);
}

static Error *check_query(const Route *route, const json_t *pairs, const json_t *schemas) {
    AUTO(json_t) unknown = json_array();
    AUTO(json_t) seen = json_object();
    AUTO(Error) misfit = NULL;
    EACH_ITEM(pairs, pair) {
        const char *name = json_string_value(json_array_get(pair, 0));
        if (!jget(schemas, name))
            json_array_append_new(unknown, json_textf("\"%s\"", name));
        else if (!misfit && jget(seen, name))
            misfit = error_new(ERR_INVALID, "%s is given more than once", name);
        else if (!misfit)
            misfit = check_parameter(name, json_string_value(json_array_get(pair, 1)), jget(schemas, name));
        jset(seen, name, json_true());
    }
    return refuse_unknown(route, "query parameter", unknown, schemas) ?: MOVE(misfit);
}

static Error *check_field(const RouteSchema *schema, const char *name, const json_t *value,
                          const json_t *field) {
    Error *err = json_is_string(value) ? check_choice(name, json_string_value(value), field) : NULL;
    err = err ?: error_wrap(json_schema_check(field, value), "\"%s\"", name);
    if (!err && json_array_has(schema->not_blank, name) && text_is_blank(json_string_value(value)))
        err = error_new(ERR_INVALID, "\"%s\" must be text that is not empty", name);
    return err;
}

static Error *check_required(const RouteSchema *schema, const json_t *body) {
    EACH_ITEM(schema->required, name)
        if (!jget(body, json_string_value(name)))
            return error_new(ERR_INVALID, "the body needs \"%s\"", json_string_value(name));
    return NULL;
}

/* A peer may be of another version during an upgrade, so fields of its own that are unknown here pass. */
Error *route_check_body(const Route *route, const json_t *body, bool from_peer) {
    const RouteSchema *schema = schema_of(route);
    AUTO(json_t) unknown = NULL;
    AUTO(Error) misfit = NULL;
    EACH_MEMBER(body, name, value) {
        const json_t *field = jget(schema->fields, name);
        if (!field && from_peer)
            field = jget(schema->peer_fields, name);
        if (field && !misfit && !json_is_null(value))
            misfit = check_field(schema, name, value, field);
        if (!field && !from_peer && !schema->takes_any_field) {
            unknown = unknown ?: json_array();
            json_array_append_new(unknown, json_textf("\"%s\"", name));
        }
    }
    return refuse_unknown(route, "field", unknown, schema->fields) ?: MOVE(misfit) ?: check_required(schema, body);
}

Error *request_validate(const Request *request) {
    const Route *route = request->route;
    if (route->is_adapter)
        return NULL;
    AUTO(json_t) pairs = exchange_query_pairs(request->exchange);
    Error *err = NULL;
    if (pairs && !schema_of(route)->takes_any_query)
        err = check_query(route, pairs, schema_of(route)->query);
    bool is_bare_get = !json_object_size(request->body) && text_is(route->method, "GET");
    if (err || !request->body || route->streams_body || is_bare_get)
        return err;
    return route_check_body(route, request->body, request->caller.kind == ALLOW_PEER);
}
