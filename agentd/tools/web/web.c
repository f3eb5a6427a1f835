/* A request goes through these steps for each redirect: look up the host, judge its addresses, ask
 * robots.txt, send. Invariants:
 *
 * - Unless the user wrote the host or allowed all addresses, the connection goes only to an address that
 *   address_is_allowed() has passed. It is pinned, so that a second lookup cannot change it.
 * - A request that may carry the user's keys is never redirected to another origin.
 * - Only a GET follows redirects, and no other method is sent on a reused connection.
 * - One time limit covers all the steps, and at most `max_bytes` of a body are kept.
 */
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
} Fetch;

static void begin_hop(Fetch *fetch);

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
static bool goes_on(Fetch *fetch, Error *err) {
    if (err)
        op_finish(&fetch->op, err, NULL);
    return !op_stopped(&fetch->op);
}

static const char *type_of(const Fetch *fetch) {
    return jstr_or(jget(fetch->head, "headers"), "content-type", "");
}

static void decoded(Error *err, json_t *taken_text, void *self) {
    AUTO(json_t) text = taken_text;
    Fetch *fetch = self;
    if (!goes_on(fetch, error_wrap(err, "decode the reply")))
        return;
    const char *type = type_of(fetch);
    bool binary = strlen(json_string_value(text) ?: "") < json_string_length(text) ||
                  strcasestr(type, "application/pdf");
    op_finish(&fetch->op, NULL,
              json_pack("{s:O, s:s, s:s, s:O, s:b, s:b}", "status", jget(fetch->head, "status"), "url",
                        fetch->url, "type", type, "text", text, "binary", binary, "cut", fetch->cut));
}

static Error *follow(Fetch *fetch, const char *location) {
    AUTO(char) next = web_resolve(fetch->url, location);
    if (!next)
        return error_new(ERR_FAILED, "it redirects to %.200s, which is not an http or https URL", location);
    if ((fetch->configured || fetch->holds_key) && !url_same_origin(fetch->url, next))
        return error_new(ERR_FORBIDDEN,
                         "it redirects to another server, which must not get its headers: %.200s", next);
    if (++fetch->redirects > REDIRECT_LIMIT)
        return error_new(ERR_FAILED, "it redirects more than %d times", REDIRECT_LIMIT);
    free(fetch->url);
    fetch->url = MOVE(next);
    return NULL;
}

static void send_request(Fetch *fetch);

static void replied(Error *err, json_t *taken_reply, void *self) {
    AUTO(json_t) reply = taken_reply;
    Fetch *fetch = self;
    bool try_next = err && text_is(err->code, "unreachable") && json_array_size(fetch->addresses);
    if (try_next || (fetch->cut && error_is(err, ERR_TOO_LARGE)))
        error_free(MOVE(err));
    if (!goes_on(fetch, err))
        return;
    const char *location = jstr(jget(fetch->head, "headers"), "location");
    buf_add(&fetch->body, jstr_or(reply, "body", ""), json_string_length(jget(reply, "body")));
    if (try_next)
        send_request(fetch);
    else if (!location || jint(fetch->head, "status") / 100 != 3 || !text_is(fetch->method, "GET"))
        charset_decode_start(&fetch->body, type_of(fetch), THEN(fetch, decoded));
    else if (goes_on(fetch, follow(fetch, location)))
        begin_hop(fetch);
}

static Error *head_arrived(const json_t *head, void *self) {
    Fetch *fetch = self;
    json_decref(fetch->head);
    fetch->head = json_share(head);
    return NULL;
}

static Error *data_arrived(const char *data, size_t length, void *self) {
    Fetch *fetch = self;
    size_t room = fetch->max_bytes - fetch->body.length;
    buf_add(&fetch->body, data, MIN(length, room));
    fetch->cut = length > room;
    return fetch->cut ? error_new(ERR_TOO_LARGE, "the reply is too large") : NULL;
}

static void configure(CURL *curl, void *self) {
    Fetch *fetch = self;
    curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
    /* libcurl sends a request again, unasked, when a reused connection dies with no reply. */
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, (long)!text_is(fetch->method, "GET"));
    if (fetch->pin)
        curl_easy_setopt(curl, CURLOPT_CONNECT_TO, fetch->pin);
}

/* Tries the next address that was judged, if any were. */
static void send_request(Fetch *fetch) {
    const char *address = json_string_value(json_array_get(fetch->addresses, 0));
    if (address) {
        AUTO(char) rule = xformat(strchr(address, ':') ? "::[%s]:" : "::%s:", address);
        curl_slist_free_all(fetch->pin);
        fetch->pin = curl_slist_append(NULL, rule);
        json_array_remove(fetch->addresses, 0);
    }
    buf_clear(&fetch->body);
    AUTO_BUF sent = {0};
    buf_puts(&sent, fetch->sent ?: "");
    HttpRequest request = {.method = fetch->method,
                           .url = fetch->url,
                           .headers = fetch->headers,
                           .json = fetch->json,
                           .body = fetch->sent ? &sent : NULL,
                           .content_type = fetch->content_type,
                           .reach = fetch->configured ? REACH_CONFIGURED : REACH_PUBLIC,
                           .max_bytes = WEB_BODY_LIMIT,
                           .on_head = head_arrived,
                           .on_data = data_arrived,
                           .configure = configure};
    http_start(&request, THEN(fetch, replied));
}

static void send_if_robots_allow(Fetch *fetch) {
    AUTO(char) path = url_part(fetch->url, CURLUPART_PATH);
    AUTO(char) query = url_part(fetch->url, CURLUPART_QUERY);
    path = path ?: xstrdup("/");
    AUTO(char) target = query ? xformat("%s?%s", path, query) : xstrdup(path);
    if (text_is(target, "/robots.txt") || robots_allow(fetch->robots, "swarmctl", target))
        send_request(fetch);
    else
        op_finish(&fetch->op, error_new(ERR_FORBIDDEN, "the site's robots.txt forbids %.200s", target), NULL);
}

static void robots_arrived(Error *err, json_t *taken_reply, void *self) {
    AUTO(json_t) reply = taken_reply;
    Fetch *fetch = self;
    if (!err && jint(reply, "status") >= 500)
        err = error_new(ERR_UNAVAILABLE, "HTTP %lld", (long long)jint(reply, "status"));
    if (!goes_on(fetch, error_wrap(err, "read the site's robots.txt")))
        return;
    free(fetch->robots);
    fetch->robots = xstrdup(jint(reply, "status") / 100 == 2 ? jstr(reply, "text") : "");
    send_if_robots_allow(fetch);
}

static void consult_robots(Fetch *fetch) {
    if (!fetch->obeys_robots) {
        send_request(fetch);
    } else if (fetch->robots_url && url_same_origin(fetch->robots_url, fetch->url)) {
        send_if_robots_allow(fetch);
    } else {
        free(fetch->robots_url);
        fetch->robots_url = web_resolve(fetch->url, "/robots.txt");
        web_start(&(WebRequest){.url = fetch->robots_url, .allowed = fetch->allowed},
                  THEN(fetch, robots_arrived));
    }
}

static void looked_up(Error *err, json_t *taken_addresses, void *self) {
    AUTO(json_t) addresses = taken_addresses;
    Fetch *fetch = self;
    json_array_clear(fetch->addresses);
    EACH_ITEM(addresses, address)
        if (address_is_allowed(json_string_value(address) ?: "", fetch->allowed))
            json_array_append(fetch->addresses, address);
    if (!err && !json_array_size(fetch->addresses))
        err = error_new(ERR_FORBIDDEN,
                        "refused: %.200s is at a loopback, private or link-local address, and the toolset's "
                        "allow_private_ips does not cover it",
                        fetch->url);
    if (goes_on(fetch, err))
        consult_robots(fetch);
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

static void begin_hop(Fetch *fetch) {
    if (!fetch->configured && strlen(fetch->url) > URL_LIMIT) {
        op_finish(&fetch->op,
                  error_new(ERR_TOO_LARGE, "the URL is longer than the limit of %d bytes", URL_LIMIT), NULL);
    } else if (fetch->configured || json_is_true(fetch->allowed)) {
        consult_robots(fetch);
    } else {
        AUTO(char) host = url_part(fetch->url, CURLUPART_HOST) ?: xstrdup("");
        const char *bare = host + (*host == '[');
        AUTO(json_t) params = json_pack("{s:o}", "host", json_textn(bare, strcspn(bare, "]")));
        toolhost_call_start(look_up_method.name, params, THEN(fetch, looked_up));
    }
}

static void fetch_clear(void *self) {
    Fetch *fetch = self;
    free(fetch->method);
    free(fetch->sent);
    free(fetch->content_type);
    free(fetch->url);
    free(fetch->robots_url);
    free(fetch->robots);
    json_decref(fetch->headers);
    json_decref(fetch->json);
    json_decref(fetch->allowed);
    json_decref(fetch->addresses);
    json_decref(fetch->head);
    curl_slist_free_all(fetch->pin);
    buf_clear(&fetch->body);
}

Op *web_start(const WebRequest *request, Then then) {
    static const OpType type = {.size = sizeof(Fetch), .clear = fetch_clear};
    Fetch *fetch = op_new(&type, then);
    fetch->method = xstrdup(request->method ?: "GET");
    fetch->url = request->url ? web_resolve(NULL, request->url + strspn(request->url, " \t\n")) : NULL;
    fetch->headers = json_share(request->headers);
    fetch->json = json_share(request->json);
    fetch->sent = xstrdup(request->body);
    fetch->content_type = xstrdup(request->content_type);
    fetch->max_bytes = request->max_bytes ?: WEB_BODY_LIMIT;
    fetch->allowed = json_share(request->allowed);
    fetch->addresses = json_array();
    fetch->configured = request->configured;
    fetch->holds_key = request->holds_key;
    fetch->obeys_robots = request->obeys_robots;
    uint64_t ms = request->timeout_ms ?: DEFAULT_TIMEOUT_MS;
    op_limit(&fetch->op, ms,
             error_new(ERR_TIMEOUT, "no reply within the timeout of %s", duration_text(ms).text));
    if (goes_on(fetch, fetch->url ? NULL : error_new(ERR_INVALID, "not an http or https URL")))
        begin_hop(fetch);
    return &fetch->op;
}
