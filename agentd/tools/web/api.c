/* One HTTP endpoint as a tool. Arguments go percent-encoded into the URL, or as JSON into the body. */
#include <ctype.h>

#include "agentd/tools/web/web.h"
#include "lib/net/url.h"

static void open_toolset(Toolset *toolset) {
    const json_t *api = jget(toolset->config, "api_config");
    AUTO(char) method = xstrdup(jstr_or(api, "method", "GET"));
    for (char *at = method; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    json_t *properties = json_object();
    EACH_MEMBER(jget(api, "args"), name, schema) {
        json_t *property = json_is_object(schema) ? json_copy(schema) : json_object();
        if (!jget(property, "type") && !jget(property, "enum") && !jget(property, "anyOf") &&
            !jget(property, "oneOf"))
            json_object_set_new(property, "type", json_string("string"));
        json_object_set_new(properties, name, property);
    }
    bool reads = text_is(method, "GET") || text_is(method, "HEAD");
    toolset_offer(toolset,
                  json_pack("[{s:s, s:s, s:s, s:s, s:{s:s, s:o, s:O*, s:b}}]", "name",
                            jstr_or(api, "name", "api"), "description", jstr_or(api, "instruction", ""),
                            "effect", reads ? "reads" : "writes", "method", method, "parameters", "type",
                            "object", "properties", properties, "required", jget(api, "required"),
                            "additionalProperties", false));
}

static void add_escaped(Buf *url, const json_t *value) {
    AUTO(char) text = json_is_string(value) ? xstrdup(json_string_value(value)) : json_compact(value);
    AUTO(char) escaped = url_escape(value ? text : "");
    buf_puts(url, escaped);
}

/* No encoding keeps these from moving the request to another path. */
static bool has_dot_segment(const char *url) {
    for (const char *at = url, *end = url + strcspn(url, "?#"); at < end; at++)
        if (*at == '/' && at[1] == '.' && strchr("/?#", at[2 + (at[2] == '.')]))
            return true;
    return false;
}

/* Removes from `unused` each argument that the endpoint names. */
static Error *fill_endpoint(Buf *url, const char *endpoint, const json_t *arguments, json_t *unused) {
    const char *rest = endpoint;
    for (const char *open, *close; (open = strstr(rest, "${")) && (close = strchr(open, '}'));
         rest = close + 1) {
        AUTO(char) name = xstrndup(open + 2, (size_t)(close - open - 2));
        buf_add(url, rest, (size_t)(open - rest));
        add_escaped(url, jget(arguments, name));
        json_object_del(unused, name);
    }
    buf_add(url, rest, strcspn(rest, "#"));
    if (has_dot_segment(buf_text(url)) && !has_dot_segment(endpoint))
        return error_new(ERR_INVALID, "an argument in the URL's path cannot be \".\" or \"..\"");
    return NULL;
}

static Error *report(const ToolCall *call, const json_t *reply, Buf *text) {
    if (jbool(reply, "binary"))
        buf_printf(text, "HTTP %lld, with a body that is not text (%s)", (long long)jint(reply, "status"),
                   jstr(reply, "type"));
    else if (text_is_blank(jstr(reply, "text")))
        buf_printf(text, "HTTP %lld, with no body", (long long)jint(reply, "status"));
    else
        buf_puts(text, jstr(reply, "text"));
    if (jbool(reply, "cut"))
        buf_printf(text, "\n[The reply is larger than %s; only that much was read]",
                   size_text(WEB_BODY_LIMIT).text);
    return web_error(reply);
}

static Op *call_start(const ToolCall *call, Then then) {
    const json_t *config = call->toolset->config, *api = jget(config, "api_config");
    const char *method = jstr(call->tool, "method");
    bool has_body = jstr_is(call->tool, "effect", "writes") && !text_is(method, "DELETE");
    AUTO(json_t) unused = json_copy((json_t *)call->arguments);
    AUTO_BUF url = {0};
    Error *err = fill_endpoint(&url, jstr_or(api, "endpoint", ""), call->arguments, unused);
    if (err)
        return op_return(err, NULL, then);
    EACH_MEMBER(has_body ? NULL : unused, name, value) {
        AUTO(char) key = url_escape(name);
        buf_printf(&url, "%c%s=", strchr(buf_text(&url), '?') ? '&' : '?', key);
        add_escaped(&url, value);
    }
    WebRequest request = {.method = method,
                          .url = buf_text(&url),
                          .headers = jget(api, "headers"),
                          .json = has_body ? call->arguments : NULL,
                          .configured = true,
                          .timeout_ms = (uint64_t)(MIN(MAX(jnum(config, "timeout"), 0), 1e9) * 1000)};
    Then step = tool_report_then(call, report, then);
    web_start(&request, step);
    return step.parent;
}

static const ToolsetType api_toolset = {.name = "api", .open = open_toolset, .call_start = call_start};
TABLE_ROW(toolset_types, api_toolset);
