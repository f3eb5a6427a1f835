#include "agentd/api/validation.h"

#include "agentd/api/openapi.h"
#include "lib/base/json_schema.h"
#include "lib/net/query.h"

/* What a route takes. `query` and `fields` are schemas by name. */
typedef struct {
    bool is_read, takes_any_query, takes_any_field;
    json_t *query, *fields;
} Accepted;

/* Read on a route's first use, so that an idle agent does not hold the descriptions. */
static const Accepted *accepted_by(const Route *route) {
    static Accepted *all;
    all = all ?: xalloc((size_t)(__stop_routes - __start_routes) * sizeof *all);
    Accepted *accepted = all;
    for (const Route *const *row = __start_routes; *row != route; row++)
        accepted++;
    if (accepted->is_read)
        return accepted;
    AUTO(json_t) description = openapi_describe(route->method, route->path);
    const json_t *body = jget(description, "body");
    *accepted = (Accepted){.is_read = true,
                           .takes_any_query = jbool(description, "takes_any_query"),
                           .takes_any_field = body && !json_is_false(jget(body, "additionalProperties")),
                           .query = json_incref(jget(description, "query")),
                           .fields = json_incref(jget(body, "properties"))};
    return accepted;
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
    if (!jget(schema, "enum") || json_array_has(jget(schema, "enum"), text))
        return NULL;
    AUTO(char) choices = text_list(jget(schema, "enum"));
    return error_new(ERR_INVALID, "%s must be one of %s", name, choices);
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

/* Only the type: a route has better words for what else may be wrong with a value. Null stands for none. */
static Error *check_field(const char *name, const json_t *value, const json_t *schema) {
    if (json_is_null(value) || !jget(schema, "type"))
        return NULL;
    AUTO(json_t) of_type = json_pack("{s:O}", "type", jget(schema, "type"));
    return error_wrap(json_schema_check(of_type, value), "\"%s\"", name);
}

static Error *check_fields(const Route *route, const json_t *body, const json_t *schemas) {
    AUTO(json_t) unknown = json_array();
    AUTO(Error) misfit = NULL;
    EACH_MEMBER(body, name, value) {
        if (!jget(schemas, name))
            json_array_append_new(unknown, json_textf("\"%s\"", name));
        else if (!misfit)
            misfit = check_field(name, value, jget(schemas, name));
    }
    return refuse_unknown(route, "field", unknown, schemas) ?: MOVE(misfit);
}

Error *request_validate(const Request *request) {
    const Route *route = request->route;
    AUTO(json_t) pairs = route->is_adapter ? NULL : exchange_query_pairs(request->exchange);
    /* A peer adds fields of its own, and may be of another version during an upgrade. */
    bool has_fields =
        !route->is_adapter && request->caller.kind != ALLOW_PEER && json_object_size(request->body);
    if (!pairs && !has_fields)
        return NULL;
    const Accepted *accepted = accepted_by(route);
    Error *err = pairs && !accepted->takes_any_query ? check_query(route, pairs, accepted->query) : NULL;
    if (!err && has_fields && !accepted->takes_any_field)
        err = check_fields(route, request->body, accepted->fields);
    return err;
}
