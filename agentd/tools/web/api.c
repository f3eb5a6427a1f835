/* One HTTP endpoint as a tool. Arguments go percent-encoded into the URL, or as JSON into the body. */
#include <ctype.h>

#include "agentd/tools/web/service.h"

static void open_toolset(Toolset *toolset) {
    const json_t *api = jget(toolset->config, "api_config");
    AUTO(char) method = xstrdup(jstr_or(api, "method", "GET"));
    for (char *at = method; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    json_t *parameters = tool_parameters_of(api);
    jset(parameters, "additionalProperties", json_false());
    bool reads = text_is(method, "GET") || text_is(method, "HEAD");
    toolset_offer_one(toolset, tool_new((Tool){.name = jstr_or(api, "name", "api"),
                                               .description = jstr(api, "instruction"),
                                               .parameters = parameters,
                                               .effect = reads ? EFFECT_READS : EFFECT_WRITES,
                                               .details = json_pack("{s:s}", "method", method)}));
}

static Op *call_start(const ToolCall *call, Then then) {
    const json_t *api = jget(call->toolset->config, "api_config");
    const char *method = jstr(call->tool->details, "method");
    bool has_body = call->tool->effect == EFFECT_WRITES && !text_is(method, "DELETE");
    AUTO(json_t) unused = json_copy((json_t *)call->arguments);
    AUTO_BUF url = {0};
    Error *err = service_fill(&url, jstr_or(api, "endpoint", ""), "${", unused);
    if (err)
        return op_return(err, NULL, then);
    AUTO_BUF query = {0};
    EACH_MEMBER(has_body ? NULL : unused, name, value)
        service_add_pair(&query, name, value);
    service_add_query(&url, &query);
    WebRequest request = {.method = method,
                          .url = buf_text(&url),
                          .headers = jget(api, "headers"),
                          .json = has_body ? call->arguments : NULL,
                          .configured = true};
    return service_call_start(call, &request, then);
}

static const ToolsetType api_toolset = {.name = "api", .open = open_toolset, .call_start = call_start};
TABLE_ROW(toolset_types, api_toolset);
