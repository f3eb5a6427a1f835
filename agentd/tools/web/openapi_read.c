/* The document comes from outside, and references let a short one expand without end. Invariants:
 *
 * - All that is written out or looked at is charged to `room`, by spend(). Once that is negative every loop
 *   ends, and the whole read fails, so no tool is offered with a part of its schema missing for that
 *   reason.
 * - A reference is followed only within the document. Nothing is fetched.
 * - `document` and `room` can be statics because each read has a process of its own.
 */
#include "agentd/tools/web/openapi_read.h"

#include <ctype.h>
#include <curl/curl.h>

#include "agentd/toolbox/toolset.h"
#include "agentd/tools/web/document.h"
#include "lib/base/file.h"

/* Schemas refer to each other without end; past these bounds one accepts anything. */
enum { MAX_SCHEMA_DEPTH = 6, MAX_SCHEMAS_PER_ARGUMENT = 300, MAX_REFERENCE_HOPS = 16, MAX_TEXT_BYTES = 1000 };

/* References also multiply a short document. So what is written out counts toward a limit, at about the
 * memory that it takes, and so does what is only looked at. */
enum { MAX_TOOLS_BYTES = 64 * MIB, OBJECT_BYTES = 256, VALUE_BYTES = 96, LOOK_BYTES = 16 };

static const json_t *document;
static int64_t room;

static bool spend(size_t bytes) {
    return (room -= (int64_t)bytes) >= 0;
}

static bool spend_on(const json_t *value) {
    if (!spend((json_is_object(value) ? OBJECT_BYTES : VALUE_BYTES) + json_string_length(value)))
        return false;
    EACH_ITEM(value, item)
        if (!spend_on(item))
            return false;
    EACH_MEMBER(value, key, member)
        if (!spend(strlen(key)) || !spend_on(member))
            return false;
    return true;
}

static const json_t *step_into(const json_t *value, char *step) {
    char *to = step;
    for (const char *from = step; *from; from++)
        if (*from == '~' && from[1]) /* JSON Pointer's escapes */
            *to++ = *++from == '1' ? '/' : '~';
        else
            *to++ = *from;
    *to = '\0';
    return json_is_array(value) ? json_array_get(value, strtoul(step, NULL, 10)) : jget(value, step);
}

/* NULL for a reference to another document, and once there is no room. */
static const json_t *followed(const json_t *value) {
    for (int hops = 0; jstr(value, "$ref") && hops < MAX_REFERENCE_HOPS; hops++) {
        if (!spend(json_string_length(jget(value, "$ref"))))
            return NULL;
        const char *pointer = text_after(jstr(value, "$ref"), "#/");
        char *steps = pointer ? curl_easy_unescape(NULL, pointer, 0, NULL) : NULL;
        value = steps ? document : NULL;
        for (char *rest = steps, *step; (step = strsep(&rest, "/"));)
            value = step_into(value, step);
        curl_free(steps);
    }
    return spend(LOOK_BYTES) ? value : NULL;
}

static json_t *shortened(const char *text) {
    return text && *text ? json_textn(text, text_cut(text, strnlen(text, MAX_TEXT_BYTES + 1), MAX_TEXT_BYTES))
                         : NULL;
}

static json_t *list_in(json_t *schema, const char *key, json_t *(*make)(void)) {
    if (!jget(schema, key))
        jset(schema, key, make());
    return jget(schema, key);
}

/* Adds to `schema` what a model needs of `written`, with references written out and `allOf` merged. */
static void add_schema(json_t *schema, const json_t *written, int depth, int *budget);

static json_t *schema_of(const json_t *written, int depth, int *budget) {
    json_t *schema = json_object();
    add_schema(schema, written, depth, budget);
    return schema;
}

/* The caller owns the set. */
static json_t *required_of(const json_t *schema) {
    json_t *names = json_object();
    EACH_ITEM(jget(schema, "required"), name)
        if (spend_on(name))
            jset(names, json_string_value(name), json_true());
    return names;
}

static void add_members(json_t *schema, const json_t *written, int depth, int *budget) {
    const json_t *properties = jget(written, "properties");
    EACH_MEMBER(properties, name, property) {
        if (!spend(strlen(name)))
            return;
        if (!jbool(followed(property), "readOnly"))
            jset(list_in(schema, "properties", json_object), name, schema_of(property, depth + 1, budget));
    }
    AUTO(json_t) required = required_of(schema);
    EACH_ITEM(jget(written, "required"), item) {
        const char *name = json_string_value(item);
        if (!spend_on(item))
            return;
        if (!name || jget(required, name) || jbool(followed(jget(properties, name)), "readOnly"))
            continue;
        jset(required, name, json_true());
        json_array_append(list_in(schema, "required", json_array), item);
    }
}

static void add_schema(json_t *schema, const json_t *written, int depth, int *budget) {
    static const char *const plain[] = {"type", "enum", "format", "default", "minimum", "maximum"};
    written = followed(written);
    if (!spend(OBJECT_BYTES) || depth > MAX_SCHEMA_DEPTH || --*budget < 0)
        return;
    for (size_t i = 0; i < COUNT(plain); i++)
        if (jget(written, plain[i]) && spend_on(jget(written, plain[i])))
            jset(schema, plain[i], json_incref(jget(written, plain[i])));
    if (jbool(written, "nullable") && jstr(schema, "type"))
        jset(schema, "type", json_pack("[O, s]", jget(schema, "type"), "null"));
    jset(schema, "description", shortened(jstr(written, "description")));
    spend(json_string_length(jget(schema, "description")));
    add_members(schema, written, depth, budget);
    if (jget(written, "items") || jstr_is(written, "type", "array"))
        jset(schema, "items", schema_of(jget(written, "items"), depth + 1, budget));
    const json_t *parts = jget(written, "allOf"), *choices = jget(written, "oneOf") ?: jget(written, "anyOf");
    for (size_t i = 0; i < json_array_size(parts) && room >= 0; i++)
        add_schema(schema, json_array_get(parts, i), depth + 1, budget);
    for (size_t i = 0; i < json_array_size(choices) && room >= 0; i++)
        json_array_append_new(list_in(schema, "anyOf", json_array),
                              schema_of(json_array_get(choices, i), depth + 1, budget));
}

static json_t *argument_schema(const json_t *written) {
    return schema_of(written, 0, &(int){MAX_SCHEMAS_PER_ARGUMENT});
}

/* Some providers take no other characters in an argument's name. */
static char *plain_name(const char *text) {
    char *name = xformat("%.60s", text);
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '-')
            *at = '_';
    return name;
}

/* Takes `location` and `schema`. */
static void add_argument(json_t *tool, const char *wanted, json_t *location, json_t *schema, bool required) {
    json_t *parameters = jget(tool, "parameters"), *locations = jget(tool, "locations");
    AUTO(char) plain = plain_name(wanted);
    AUTO(char) name =
        jget(locations, plain) ? xformat("%s_%zu", plain, json_object_size(locations)) : xstrdup(plain);
    spend_on(location);
    jset(locations, name, location);
    jset(jget(parameters, "properties"), name, schema);
    if (required)
        json_array_append_new(list_in(parameters, "required", json_array), json_string(name));
}

static void add_field(json_t *tool, const char *field, json_t *schema, bool required) {
    AUTO(char) name = xformat("body_%s", field);
    add_argument(tool, name, json_pack("{s:s, s:s}", "in", "field", "name", field), schema, required);
}

static void add_body(json_t *tool, const char *media, const json_t *written, bool required) {
    bool is_json = strstr(media, "json"), has_fields = is_json || text_after(media, FORM_MEDIA);
    AUTO(json_t) schema = has_fields ? argument_schema(written) : json_pack("{s:s}", "type", "string");
    jset(tool, "media", json_string(strchr(media, '*') ? "application/json" : media));
    AUTO(json_t) needed = required_of(schema);
    EACH_MEMBER(jget(schema, "properties"), field, property)
        add_field(tool, field, json_incref(property), jget(needed, field));
    if (!jget(schema, "properties"))
        add_argument(tool, "body", json_pack("{s:s, s:s}", "in", "body", "name", "body"), MOVE(schema),
                     required);
}

/* Higher is better; 0 is a type that we cannot send. */
static int media_rank(const char *media) {
    if (text_is(media, "application/json"))
        return 4;
    if (strstr(media, "json") || strchr(media, '*'))
        return 3;
    return text_after(media, FORM_MEDIA) ? 2 : !text_after(media, "multipart/");
}

/* False if it needs a multipart body. */
static bool add_request_body(json_t *tool, const json_t *body) {
    const char *best = NULL;
    int best_rank = 0;
    EACH_MEMBER(jget(body, "content"), media, content) {
        int rank = media_rank(media);
        spend(LOOK_BYTES + strlen(media));
        best = rank > best_rank ? media : best;
        best_rank = MAX(rank, best_rank);
    }
    if (best)
        add_body(tool, strchr(best, '*') ? "application/json" : best,
                 jget(jget(jget(body, "content"), best), "schema"), jbool(body, "required"));
    return best || !json_object_size(jget(body, "content"));
}

/* "each" repeats the name for each item, "deep" writes name[key], and anything else goes between the items.
 */
static const char *style_of(const json_t *parameter) {
    const char *style = jstr(parameter, "style") ?: jstr_or(parameter, "collectionFormat", "");
    bool explodes =
        jget(document, "swagger") ? text_is(style, "multi") : !json_is_false(jget(parameter, "explode"));
    if (text_after(style, "pipe"))
        return "|";
    if (text_is(style, "spaceDelimited") || text_is(style, "ssv"))
        return " ";
    if (text_is(style, "deepObject"))
        return "deep";
    return explodes ? "each" : ",";
}

/* False for a file, which only a multipart body can carry. */
static bool add_parameter(json_t *tool, const json_t *parameter) {
    const char *in = jstr(parameter, "in"), *name = jstr(parameter, "name");
    bool required = jbool(parameter, "required") || text_is(in, "path");
    if (text_is(in, "body")) {
        add_body(tool, "application/json", jget(parameter, "schema"), required);
        return true;
    }
    json_t *schema = argument_schema(jget(parameter, "schema") ?: parameter);
    jset(schema, "description", shortened(jstr(parameter, "description")));
    if (text_is(in, "formData")) {
        jset(tool, "media", json_string(FORM_MEDIA));
        add_field(tool, name, schema, required);
    } else {
        add_argument(tool, name,
                     json_pack("{s:s, s:s, s:s}", "in", in, "name", name, "style", style_of(parameter)),
                     schema, required);
    }
    return !jstr_is(parameter, "type", "file");
}

static bool is_configured_header(const json_t *parameter, const json_t *headers) {
    EACH_ITEM(jstr_is(parameter, "in", "header") ? headers : NULL, name)
        if (!strcasecmp(json_string_value(name), jstr(parameter, "name")))
            return true;
    return false;
}

/* The operation's own replace those of its path. */
static void gather_parameters(json_t *all, const json_t *owner, const json_t *headers) {
    EACH_ITEM(jget(owner, "parameters"), item) {
        const json_t *parameter = followed(item);
        if (!jstr(parameter, "in") || !jstr(parameter, "name") || is_configured_header(parameter, headers))
            continue;
        AUTO(char) key = xformat("%s %s", jstr(parameter, "in"), jstr(parameter, "name"));
        spend(strlen(key));
        jset(all, key, json_share(parameter));
    }
}

/* It may be relative to the document's URL. */
static json_t *server_of(const json_t *operation, const json_t *item) {
    const json_t *server = json_array_get(jget(operation, "servers"), 0)
                               ?: json_array_get(jget(item, "servers"), 0)
                               ?: json_array_get(jget(document, "servers"), 0);
    const char *host = jstr(document, "host"), *rest = jstr_or(server, "url", "/");
    if (jget(document, "swagger")) {
        const json_t *schemes = jget(document, "schemes");
        const char *base_path = jstr_or(document, "basePath", "/");
        if (!host)
            return json_text(base_path);
        if (json_array_has(schemes, "https"))
            return json_textf("https://%s%s", host, base_path);
        return json_textf("%s//%s%s", json_array_has(schemes, "http") ? "http:" : "", host, base_path);
    }
    AUTO_BUF url = {0};
    for (const char *open, *close; (open = strchr(rest, '{')) && (close = strchr(open, '}'));
         rest = close + 1) {
        if (url.length > MAX_TEXT_BYTES)
            break;
        AUTO(char) name = xstrndup(open + 1, (size_t)(close - open - 1));
        buf_printf(&url, "%.*s%s", (int)(open - rest), rest,
                   jstr_or(jget(jget(server, "variables"), name), "default", ""));
    }
    return json_textf("%s%s", buf_text(&url), rest);
}

static json_t *name_of(const json_t *operation, const char *method, const char *path) {
    if (!text_is_blank(jstr(operation, "operationId")))
        return json_incref(jget(operation, "operationId"));
    AUTO_BUF name = {0};
    buf_puts(&name, method);
    for (const char *at = path; *(at += strspn(at, "/{}")); at += strcspn(at, "/{}"))
        buf_printf(&name, "_%.*s", (int)strcspn(at, "/{}"), at);
    return json_textn(name.data, name.length);
}

static json_t *tool_of(const char *path, const json_t *item, const char *method, const json_t *headers) {
    const json_t *operation = jget(item, method);
    AUTO(char) verb = xstrdup(method);
    for (char *at = verb; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    const char *summary = jstr_or(operation, "summary", ""), *details = jstr_or(operation, "description", "");
    AUTO(char) description =
        xformat("%s %s%s%.*s%s%.*s", verb, path, *summary ? ": " : "", MAX_TEXT_BYTES + 1, summary,
                *details ? "\n" : "", MAX_TEXT_BYTES + 1, details);
    AUTO(json_t) tool =
        json_pack("{s:o, s:o, s:s, s:s, s:s, s:o, s:{}, s:{s:s, s:{}, s:b}}", "name",
                  name_of(operation, method, path), "description", shortened(description), "effect",
                  words_have("get head options", method) ? "reads" : "writes", "method", verb, "path", path,
                  "server", server_of(operation, item), "locations", "parameters", "type", "object",
                  "properties", "additionalProperties", false);
    spend_on(tool);
    AUTO(json_t) parameters = json_object();
    gather_parameters(parameters, item, headers);
    gather_parameters(parameters, operation, headers);
    EACH_MEMBER(parameters, key, parameter)
        if (room < 0 || !add_parameter(tool, parameter))
            return NULL;
    return add_request_body(tool, followed(jget(operation, "requestBody"))) ? MOVE(tool) : NULL;
}

static void add_operation(json_t *read, const char *path, const json_t *item, const char *method,
                          const json_t *headers) {
    json_t *tool = tool_of(path, item, method, headers);
    if (tool)
        json_array_append_new(jget(read, "tools"), tool);
    else
        json_array_append_new(jget(read, "multipart"), name_of(jget(item, method), method, path));
}

static bool is_wanted(const json_t *operation, const char *method, const char *path, const json_t *only) {
    AUTO(json_t) name = json_is_object(operation) ? name_of(operation, method, path) : NULL;
    return name && (!json_array_size(only) || tool_is_listed(only, json_string_value(name)));
}

/* `params` is {headers: [name], only?: [name]}: the headers that the toolset sets, which a model may not, and
 * the operations that it keeps. */
static Error *read_tools(const json_t *params, json_t **result) {
    static const char *const methods[] = {"get", "put", "post", "delete", "options", "head", "patch"};
    AUTO_BUF input = {0};
    AUTO(json_t) parsed = NULL;
    Error *err = fd_read_all(STDIN_FILENO, "the document", OPENAPI_DOCUMENT_LIMIT + 1, &input)
                     ?: document_parse(buf_text(&input), &parsed);
    buf_clear(&input);
    if (!err && !jget(parsed, "openapi") && !jget(parsed, "swagger"))
        err = error_new(ERR_INVALID, "it is not an OpenAPI document");
    if (err)
        return err;
    document = parsed;
    room = MAX_TOOLS_BYTES;
    AUTO(json_t) read = json_pack("{s:[], s:[]}", "tools", "multipart");
    EACH_MEMBER(jget(parsed, "paths"), path, written) {
        const json_t *item = *path == '/' ? followed(written) : NULL;
        for (size_t i = 0; i < COUNT(methods) && room >= 0; i++)
            if (is_wanted(jget(item, methods[i]), methods[i], path, jget(params, "only")))
                add_operation(read, path, item, methods[i], jget(params, "headers"));
    }
    if (room < 0)
        return error_new(
            ERR_TOO_LARGE,
            "with its references written out, it passes the limit of %s; choose operations with `tools`",
            size_text(MAX_TOOLS_BYTES).text);
    *result = MOVE(read);
    return NULL;
}

const HostMethod openapi_read_method = {"openapi.read", read_tools};
TABLE_ROW(host_methods, openapi_read_method);
