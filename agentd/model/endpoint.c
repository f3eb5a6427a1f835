#include "agentd/model/endpoint.h"

#include "agentd/model/schemas.h"
#include "agentd/model/tokens.h"
#include "agentd/model/wire.h"
#include "lib/net/url.h"

static Endpoint endpoints[16];
static size_t oldest;

static void endpoint_clear(Endpoint *endpoint) {
    json_decref((json_t *)endpoint->setup.model);
    json_decref((json_t *)endpoint->setup.tools);
    json_decref((json_t *)endpoint->setup.output);
    json_decref(endpoint->headers);
    free(endpoint->url);
    buf_clear(&endpoint->head);
    *endpoint = (Endpoint){0};
}

void endpoints_close(void) {
    for (size_t i = 0; i < COUNT(endpoints); i++)
        endpoint_clear(&endpoints[i]);
}

static uint64_t serial_of(const json_t *model) {
    static uint64_t serials;
    for (size_t i = 0; i < COUNT(endpoints); i++)
        if (endpoints[i].setup.model == model)
            return endpoints[i].serial;
    return ++serials;
}

json_t *endpoint_key_headers(const json_t *model, const Protocol *protocol) {
    const char *key = jstr(model, "api_key"), *name = jstr(model, "key_header") ?: protocol->key_header;
    if (!key)
        return json_object();
    if (name && strcasecmp(name, "authorization") != 0)
        return json_pack("{s:s}", name, key);
    return json_pack("{s:s+}", "Authorization", "Bearer ", key);
}

static Endpoint make(const Setup *setup) {
    const json_t *model = setup->model;
    Endpoint endpoint = {
        .setup = {json_share(model), json_share(setup->tools), json_share(setup->output), setup->has_calls},
        .protocol = protocol_of(model),
        .serial = serial_of(model),
    };
    AUTO(char) path = endpoint.protocol->path(model);
    AUTO(char) url = url_join(jstr_or(model, "base_url", ""), path);
    const char *query = jstr(model, "query");
    endpoint.url = query ? xformat("%s%c%s", url, strchr(url, '?') ? '&' : '?', query) : MOVE(url);
    endpoint.headers = endpoint_key_headers(model, endpoint.protocol);

    AUTO(json_t) tools = schemas_portable_tools(setup->tools);
    AUTO(json_t) draft = json_object();
    endpoint.protocol->prepare(&(Setup){model, tools, setup->output, setup->has_calls}, draft,
                               endpoint.headers);
    AUTO(json_t) body = json_deep_copy(draft); /* it shares parts of the spec, which must not change */
    json_object_update_recursive(body, jget(model, "extra_body"));
    wire(&endpoint.head, json_object_size(body) ? "%j" : "{", body);
    if (json_object_size(body))
        wire_reopen(&endpoint.head);
    endpoint.tool_tokens = tools ? tokens_in(endpoint.head.data, endpoint.head.length) : 0;
    return endpoint;
}

const Endpoint *endpoint_for(const Setup *setup) {
    for (size_t i = 0; i < COUNT(endpoints); i++) {
        const Setup *known = &endpoints[i].setup;
        if (known->model == setup->model && known->tools == setup->tools && known->output == setup->output &&
            known->has_calls == setup->has_calls)
            return &endpoints[i];
    }
    Endpoint made = make(setup), *slot = &endpoints[oldest++ % COUNT(endpoints)];
    endpoint_clear(slot);
    *slot = made;
    return slot;
}
