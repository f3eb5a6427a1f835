#include "swarmctl/login/discovery.h"

#include "lib/net/url.h"
#include "lib/oauth/token.h"
#include "swarmctl/login/reach.h"

enum { ISSUERS_TRIED = 3 };

void discovery_clear(Discovery *discovery) {
    challenge_clear(&discovery->challenge);
    rows_clear(&resource_metadata_table, &discovery->resource);
    rows_clear(&issuer_metadata_table, &discovery->issuer);
}

/* A server that wants no token may answer with a stream that never ends. */
static Error *hang_up_if_admitted(const json_t *response, void *user) {
    return jint(response, "status") / 100 == 2 ? error_new(ERR_CANCELLED, "admitted") : NULL;
}

/* `*response` stays NULL if the server takes the request. */
static Error *try_without_token(const LoginTarget *target, const char *url, json_t **response) {
    AUTO(json_t) headers = json_copy((json_t *)target->headers) ?: json_object();
    jset(headers, "Accept", json_string("application/json, text/event-stream"));
    AUTO(json_t) ping = json_pack("{s:s, s:i, s:s}", "jsonrpc", "2.0", "id", 1, "method", "ping");
    HttpRequest request = {.url = url,
                           .headers = headers,
                           .json = target->uses_sse ? NULL : ping,
                           .on_head = hang_up_if_admitted};
    AUTO(Error) err = reach_request(target, request, response);
    return error_is(err, ERR_CANCELLED) ? NULL : MOVE(err);
}

/* Where a reply leads on the same origin, or NULL. The caller frees it. */
static char *redirect_of(const char *url, const json_t *response) {
    const char *location =
        jint(response, "status") / 100 == 3 ? jstr(jget(response, "headers"), "location") : NULL;
    AUTO(char) origin = url_origin(url);
    AUTO(char) moved = location && *location == '/' ? xformat("%s%s", origin, location) : xstrdup(location);
    return url_same_origin(moved, url) ? MOVE(moved) : NULL;
}

/* As reach_request(), but follows one redirect within the origin, as from /mcp to /mcp/. */
typedef Error *Requester(const LoginTarget *target, const char *url, json_t **response);
static Error *follow(Requester *request, const LoginTarget *target, const char *url, json_t **response) {
    Error *err = request(target, url, response);
    AUTO(char) moved = redirect_of(url, *response);
    if (!moved)
        return err;
    json_decref(MOVE(*response));
    return request(target, moved, response);
}

static Error *read_challenge(const LoginTarget *target, Challenge *challenge) {
    AUTO(json_t) response = NULL;
    Error *err = follow(try_without_token, target, target->url, &response);
    *challenge = challenge_parse(jstr(jget(response, "headers"), "www-authenticate"));
    return err;
}

static Error *get_document(const LoginTarget *target, const char *url, json_t **response) {
    AUTO(json_t) headers = json_pack("{s:s}", "Accept", "application/json");
    return reach_request(target, (HttpRequest){.url = url, .headers = headers}, response);
}

/* The first of `urls` that has a JSON object. ERR_NOT_FOUND if none has. A server that fails is not taken for
 * one that has no such document. */
static Error *fetch_first(const LoginTarget *target, const TextList *urls, json_t **document) {
    EACH_OF(*urls, url) {
        AUTO(json_t) response = NULL;
        Error *err = follow(get_document, target, *url, &response);
        if (err)
            return err;
        AUTO(Error) unusable = oauth_reply_read(response, document);
        if (!unusable || error_is(unusable, ERR_UNAVAILABLE))
            return error_wrap(MOVE(unusable), "%s", *url);
    }
    return error_new(ERR_NOT_FOUND, "there is none at %s", urls->items[0]);
}

static Error *read_resource(const LoginTarget *target, Discovery *discovery) {
    const char *named = discovery->challenge.resource_metadata;
    AUTO_TEXTS urls = named ? (TextList){0} : resource_metadata_urls(target->url);
    if (named)
        text_list_add(&urls, named);
    AUTO(json_t) document = NULL;
    AUTO(Error) err = fetch_first(target, &urls, &document)
                          ?: resource_metadata_read(document, target->url, &discovery->resource);
    if (named || !error_is(err, ERR_NOT_FOUND))
        return error_wrap(MOVE(err), "read the server's metadata");
    /* Before the revision of 2025-06-18, a server was its own authorization server. */
    discovery->resource.resource = xstrndup(target->url, strcspn(target->url, "?#"));
    *LIST_ADD(discovery->resource.authorization_servers) = url_origin(target->url);
    return NULL;
}

static Error *read_issuer(const LoginTarget *target, const char *issuer, IssuerMetadata *out) {
    AUTO_TEXTS urls = issuer_metadata_urls(issuer);
    AUTO(json_t) document = NULL;
    Error *err = oauth_check_url(issuer, target->url) ?: fetch_first(target, &urls, &document)
                     ?: issuer_metadata_read(document, issuer, target->url, out);
    if (error_is(err, ERR_NOT_FOUND))
        err = error_remedy(err, "if the server takes a fixed token, give that in `remote.headers`");
    return error_wrap(err, "read the authorization server's metadata");
}

Error *discover(const LoginTarget *target, Discovery *discovery) {
    Error *err = error_wrap(oauth_check_url(target->url, target->url), "a token needs a safe URL to go to")
                     ?: read_challenge(target, &discovery->challenge) ?: read_resource(target, discovery);
    if (err)
        return err;
    const TextList *issuers = &discovery->resource.authorization_servers;
    AUTO(Error) first = NULL;
    for (size_t i = 0; i < MIN(issuers->count, ISSUERS_TRIED); i++) {
        rows_clear(&issuer_metadata_table, &discovery->issuer);
        AUTO(Error) fault = read_issuer(target, issuers->items[i], &discovery->issuer);
        if (!fault || error_is(fault, ERR_INTERRUPTED))
            return MOVE(fault);
        if (!first)
            first = MOVE(fault);
    }
    return MOVE(first);
}
