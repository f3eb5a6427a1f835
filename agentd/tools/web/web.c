#include "agentd/tools/web/web.h"

#include <netdb.h>

#include "agentd/toolhost/toolhost.h"
#include "agentd/toolhost/transcript.h"
#include "agentd/tools/web/charset.h"
#include "agentd/tools/web/robots.h"
#include "lib/net/address.h"
#include "lib/net/http_client.h"
#include "lib/net/url.h"

enum { DEFAULT_TIMEOUT_MS = 30000, REDIRECT_LIMIT = 10, URL_LIMIT = 8192, ERROR_BODY_BYTES = 2000 };

DEFINE_AUTO(CURLU, curl_url_cleanup)

typedef struct {
    Op op;
    char *method, *url, *sent, *content_type;
    size_t max_bytes;
    json_t *headers, *json, *allowed;
    bool configured, holds_key, obeys_robots, cut;
    unsigned redirects;
    char *robots_url, *robots;
    json_t *addresses; /* judged, and still to try */
    struct curl_slist *pin;
    json_t *head;
    Buf body;
} Visit;

static void begin_hop(Visit *visit);

char *web_resolve(const char *base, const char *reference) {
    AUTO(CURLU) url = curl_url();
    char *text = NULL;
    if (base && curl_url_set(url, CURLUPART_URL, base, 0))
        return NULL;
    if (curl_url_set(url, CURLUPART_URL, reference, CURLU_ALLOW_SPACE) ||
        curl_url_get(url, CURLUPART_URL, &text, CURLU_PUNYCODE))
        return NULL;
    Buf clean = {0};
    if (text_after(text, "http://") || text_after(text, "https://"))
        for (const unsigned char *at = (unsigned char *)text; *at; at++)
            buf_printf(&clean, *at <= ' ' || *at > '~' ? "%%%02X" : "%c", *at);
    curl_free(text);
    return clean.data;
}

uint64_t web_timeout_ms(double seconds) {
    return (uint64_t)(MIN(MAX(seconds, 0), 1e9) * 1000);
}

Error *web_error(const json_t *reply) {
    if (jint(reply, "status") / 100 == 2)
        return NULL;
    const char *text = jbool(reply, "binary") ? "" : jstr(reply, "text");
    AUTO_BUF excerpt = {0};
    transcript_excerpt(&excerpt, text, strlen(text), ERROR_BODY_BYTES);
    return error_new(ERR_FAILED, "HTTP %lld%s%s", (long long)jint(reply, "status"), *text ? ": " : "",
                     buf_text(&excerpt));
}

void web_open_toolset(Toolset *toolset, const char *definitions) {
    Error *err = address_check_allowed(web_options(toolset)->allow_private_ips);
    if (err)
        toolset_fail(toolset, err);
    else
        toolset_offer_defined(toolset, definitions, toolset->type->name);
}

/* Takes `err`. */
static bool goes_on(Visit *visit, Error *err) {
    if (err)
        op_finish(&visit->op, err, NULL);
    return !op_stopped(&visit->op);
}

static const char *type_of(const Visit *visit) {
    return jstr_or(jget(visit->head, "headers"), "content-type", "");
}

static void decoded(Error *err, json_t *taken_text, void *self) {
    AUTO(json_t) text = taken_text;
    Visit *visit = self;
    if (!goes_on(visit, error_wrap(err, "decode the reply")))
        return;
    const char *type = type_of(visit);
    bool binary = strlen(json_string_value(text) ?: "") < json_string_length(text) ||
                  strcasestr(type, "application/pdf");
    op_finish(&visit->op, NULL,
              json_pack("{s:O, s:s, s:s, s:O, s:b, s:b}", "status", jget(visit->head, "status"), "url",
                        visit->url, "type", type, "text", text, "binary", binary, "cut", visit->cut));
}

static Error *follow(Visit *visit, const char *location) {
    AUTO(char) next = web_resolve(visit->url, location);
    if (!next)
        return error_new(ERR_FAILED, "it redirects to %.200s, which is not an http or https URL", location);
    if ((visit->configured || visit->holds_key) && !url_same_origin(visit->url, next))
        return error_new(ERR_FORBIDDEN,
                         "it redirects to another server, which must not get its headers: %.200s", next);
    if (++visit->redirects > REDIRECT_LIMIT)
        return error_new(ERR_FAILED, "it redirects more than %d times", REDIRECT_LIMIT);
    free(visit->url);
    visit->url = MOVE(next);
    return NULL;
}

static void send_request(Visit *visit);

static void replied(Error *err, json_t *taken_reply, void *self) {
    AUTO(json_t) reply = taken_reply;
    Visit *visit = self;
    bool try_next = err && text_is(err->code, "unreachable") && json_array_size(visit->addresses);
    if (try_next || (visit->cut && error_is(err, ERR_TOO_LARGE)))
        error_free(MOVE(err));
    if (!goes_on(visit, err))
        return;
    const char *location = jstr(jget(visit->head, "headers"), "location");
    buf_add(&visit->body, jstr_or(reply, "body", ""), json_string_length(jget(reply, "body")));
    if (try_next)
        send_request(visit);
    else if (!location || jint(visit->head, "status") / 100 != 3 || !text_is(visit->method, "GET"))
        charset_decode_start(&visit->body, type_of(visit), THEN(visit, decoded));
    else if (goes_on(visit, follow(visit, location)))
        begin_hop(visit);
}

static Error *head_arrived(const json_t *head, void *self) {
    Visit *visit = self;
    json_decref(visit->head);
    visit->head = json_share(head);
    return NULL;
}

static Error *data_arrived(const char *data, size_t length, void *self) {
    Visit *visit = self;
    size_t room = visit->max_bytes - visit->body.length;
    buf_add(&visit->body, data, MIN(length, room));
    visit->cut = length > room;
    return visit->cut ? error_new(ERR_TOO_LARGE, "the reply is too large") : NULL;
}

static void configure(CURL *curl, void *self) {
    Visit *visit = self;
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    /* libcurl sends a request again, unasked, when a reused connection dies with no reply. */
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)!text_is(visit->method, "GET"));
    if (visit->pin)
        curl_easy_setopt(curl, CURLOPT_CONNECT_TO, visit->pin);
}

/* The request is pinned to an address that was judged, so no second lookup, ours or a proxy's, can change it.
 */
static void send_request(Visit *visit) {
    const char *address = json_string_value(json_array_get(visit->addresses, 0));
    if (address) {
        AUTO(char) rule = xformat(strchr(address, ':') ? "::[%s]:" : "::%s:", address);
        curl_slist_free_all(visit->pin);
        visit->pin = curl_slist_append(NULL, rule);
        json_array_remove(visit->addresses, 0);
    }
    buf_clear(&visit->body);
    AUTO_BUF sent = {0};
    buf_puts(&sent, visit->sent ?: "");
    HttpRequest request = {.method = visit->method,
                           .url = visit->url,
                           .headers = visit->headers,
                           .json = visit->json,
                           .body = visit->sent ? &sent : NULL,
                           .content_type = visit->content_type,
                           .reach = visit->configured ? REACH_CONFIGURED : REACH_PUBLIC,
                           .max_bytes = WEB_BODY_LIMIT,
                           .on_head = head_arrived,
                           .on_data = data_arrived,
                           .configure = configure};
    http_start(&request, THEN(visit, replied));
}

static void send_if_robots_allow(Visit *visit) {
    AUTO(char) path = url_part(visit->url, CURLUPART_PATH);
    AUTO(char) query = url_part(visit->url, CURLUPART_QUERY);
    AUTO(char) target = xformat("%s%s%s", path ?: "/", query ? "?" : "", query ?: "");
    if (text_is(target, "/robots.txt") || robots_allow(visit->robots, "swarmctl", target))
        send_request(visit);
    else
        op_finish(&visit->op, error_new(ERR_FORBIDDEN, "the site's robots.txt forbids %.200s", target), NULL);
}

static void robots_arrived(Error *err, json_t *taken_reply, void *self) {
    AUTO(json_t) reply = taken_reply;
    Visit *visit = self;
    if (!err && jint(reply, "status") >= 500)
        err = error_new(ERR_UNAVAILABLE, "HTTP %lld", (long long)jint(reply, "status"));
    if (!goes_on(visit, error_wrap(err, "read the site's robots.txt")))
        return;
    free(visit->robots);
    visit->robots = xstrdup(jint(reply, "status") / 100 == 2 ? jstr(reply, "text") : "");
    send_if_robots_allow(visit);
}

static void consult_robots(Visit *visit) {
    if (!visit->obeys_robots) {
        send_request(visit);
    } else if (visit->robots_url && url_same_origin(visit->robots_url, visit->url)) {
        send_if_robots_allow(visit);
    } else {
        free(visit->robots_url);
        visit->robots_url = web_resolve(visit->url, "/robots.txt");
        web_start(&(WebRequest){.url = visit->robots_url, .allowed = visit->allowed},
                  THEN(visit, robots_arrived));
    }
}

static void looked_up(Error *err, json_t *taken_addresses, void *self) {
    AUTO(json_t) addresses = taken_addresses;
    Visit *visit = self;
    json_array_clear(visit->addresses);
    EACH_ITEM(addresses, address)
        if (address_is_allowed(json_string_value(address) ?: "", visit->allowed))
            json_array_append(visit->addresses, address);
    if (!err && !json_array_size(visit->addresses))
        err = error_new(ERR_FORBIDDEN,
                        "refused: %.200s is at a loopback, private or link-local address, and the toolset's "
                        "allow_private_ips does not cover it",
                        visit->url);
    if (goes_on(visit, err))
        consult_robots(visit);
}

/* In the tool host, since it blocks. */
static Error *look_up(const json_t *params, json_t **result) {
    const char *host = jstr(params, "host");
    struct addrinfo *found;
    int code = getaddrinfo(text_ends_with(host, ".localhost") ? "localhost" : host, NULL,
                           &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code)
        return error_new(ERR_UNAVAILABLE, "cannot find the address of %s: %s", host, gai_strerror(code));
    *result = json_array();
    char text[NI_MAXHOST];
    for (const struct addrinfo *at = found; at; at = at->ai_next)
        if (getnameinfo(at->ai_addr, at->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST) == 0)
            json_array_append_new(*result, json_text(text));
    freeaddrinfo(found);
    return NULL;
}

static const HostMethod look_up_method = {"web.look_up", look_up};
TABLE_ROW(host_methods, look_up_method);

static void begin_hop(Visit *visit) {
    if (!visit->configured && strlen(visit->url) > URL_LIMIT) {
        op_finish(&visit->op,
                  error_new(ERR_TOO_LARGE, "the URL is longer than the limit of %d bytes", URL_LIMIT), NULL);
    } else if (visit->configured || json_is_true(visit->allowed)) {
        consult_robots(visit);
    } else {
        AUTO(char) host = url_part(visit->url, CURLUPART_HOST) ?: xstrdup("");
        const char *bare = host + (*host == '[');
        AUTO(json_t) params = json_pack("{s:o}", "host", json_textn(bare, strcspn(bare, "]")));
        toolhost_call_start(look_up_method.name, params, THEN(visit, looked_up));
    }
}

static void visit_clear(void *self) {
    Visit *visit = self;
    free(visit->method);
    free(visit->sent);
    free(visit->content_type);
    free(visit->url);
    free(visit->robots_url);
    free(visit->robots);
    json_decref(visit->headers);
    json_decref(visit->json);
    json_decref(visit->allowed);
    json_decref(visit->addresses);
    json_decref(visit->head);
    curl_slist_free_all(visit->pin);
    buf_clear(&visit->body);
}

Op *web_start(const WebRequest *request, Then then) {
    static const OpType type = {.size = sizeof(Visit), .clear = visit_clear};
    Visit *visit = op_new(&type, then);
    visit->method = xstrdup(request->method ?: "GET");
    visit->url = request->url ? web_resolve(NULL, request->url + strspn(request->url, " \t\n")) : NULL;
    visit->headers = json_share(request->headers);
    visit->json = json_share(request->json);
    visit->sent = xstrdup(request->body);
    visit->content_type = xstrdup(request->content_type);
    visit->max_bytes = request->max_bytes ?: WEB_BODY_LIMIT;
    visit->allowed = json_share(request->allowed);
    visit->addresses = json_array();
    visit->configured = request->configured;
    visit->holds_key = request->holds_key;
    visit->obeys_robots = request->obeys_robots;
    uint64_t ms = request->timeout_ms ?: DEFAULT_TIMEOUT_MS;
    op_limit(&visit->op, ms,
             error_new(ERR_TIMEOUT, "no reply within the timeout of %s", duration_text(ms).text));
    if (goes_on(visit, visit->url ? NULL : error_new(ERR_INVALID, "not an http or https URL")))
        begin_hop(visit);
    return &visit->op;
}
