#include "lib/oauth/metadata.h"

#include <curl/curl.h>

#include "lib/base/redact.h"
#include "lib/net/url.h"

enum { URL_MAX_BYTES = 2048, QUOTED_BYTES = 200 };

Quote oauth_quote(const char *text) {
    AUTO(json_t) redacted = redact_text(text ?: "");
    AUTO_BUF line = {0};
    text_add_excerpt(&line, json_string_value(redacted), QUOTED_BYTES);
    Quote quote;
    snprintf(quote.text, sizeof quote.text, "%s", buf_text(&line));
    return quote;
}

/* A browser reads a backslash or a user name otherwise than libcurl does, and could go to another host. */
static bool is_plain_url(const char *url) {
    for (const char *at = url; *at; at++)
        if (*at <= ' ' || *at > '~' || strchr("\\\"<>#", *at))
            return false;
    AUTO(char) origin = url_origin(url);
    return strlen(url) <= URL_MAX_BYTES && !strpbrk(origin, "@%") && !text_ends_with(origin, "/") &&
           url_port(url);
}

static bool are_on_loopback(const char *url, const char *server_url) {
    return url_loopback_port(url) && url_loopback_port(server_url);
}

Error *oauth_check_url(const char *url, const char *server_url) {
    bool is_secure = !strncasecmp(url, "https://", strlen("https://")) ||
                     (!strncasecmp(url, "http://", strlen("http://")) && are_on_loopback(url, server_url));
    if (!is_secure)
        return error_new(ERR_FAILED, "\"%s\" is not an https URL", oauth_quote(url).text);
    return is_plain_url(url) ? NULL
                             : error_new(ERR_FAILED, "\"%s\" is not a plain URL", oauth_quote(url).text);
}

bool oauth_is_beside(const char *url, const char *server_url) {
    return url_same_origin(url, server_url) || are_on_loopback(url, server_url);
}

/* Without a final slash. */
static char *path_of(const char *url) {
    char *path = url_part(url, CURLUPART_PATH) ?: xstrdup("");
    if (text_ends_with(path, "/"))
        path[strlen(path) - 1] = '\0';
    return path;
}

static void add_url(TextList *urls, const char *base, const char *before, const char *name,
                    const char *after) {
    AUTO(char) origin = url_origin(base);
    AUTO(char) url = xformat("%s%s/.well-known/%s%s", origin, before, name, after);
    text_list_add_once(urls, url);
}

static Error *read_rows(const RowTable *table, const json_t *json, void *out) {
    Error *err = rows_read(table, json, out);
    if (err)
        err->kind = ERR_FAILED; /* the server's fault, and not the user's */
    return err;
}

const RowTable resource_metadata_table = {"Protected resource", sizeof(ResourceMetadata),
                                          ROWS(ROW_TEXT(ResourceMetadata, resource, "", .required = true),
                                               ROW_TEXTS(ResourceMetadata, authorization_servers, ""),
                                               ROW_TEXTS(ResourceMetadata, scopes_supported, "")),
                                          .skips_unknown = true};

TextList resource_metadata_urls(const char *server_url) {
    AUTO(char) path = path_of(server_url);
    TextList urls = {0};
    add_url(&urls, server_url, "", "oauth-protected-resource", path);
    add_url(&urls, server_url, "", "oauth-protected-resource", "");
    return urls;
}

/* A resource may be the server's URL, or a folder above it on the same origin. */
static bool covers(const char *resource, const char *server_url) {
    AUTO(char) above = path_of(resource);
    AUTO(char) path = path_of(server_url);
    const char *rest = text_after(path, above);
    return is_plain_url(resource) && url_same_origin(resource, server_url) && rest &&
           (!*rest || *rest == '/');
}

Error *resource_metadata_read(const json_t *json, const char *server_url, ResourceMetadata *out) {
    Error *err = read_rows(&resource_metadata_table, json, out);
    if (err)
        return err;
    if (!covers(out->resource, server_url))
        return error_new(ERR_FAILED, "it is about another resource, \"%s\"", oauth_quote(out->resource).text);
    return out->authorization_servers.count ? NULL
                                            : error_new(ERR_FAILED, "it names no authorization server");
}

#define ISSUER_TEXT(member, ...) ROW_TEXT(IssuerMetadata, member, "", __VA_ARGS__)
const RowTable issuer_metadata_table = {
    "Authorization server", sizeof(IssuerMetadata),
    ROWS(ISSUER_TEXT(issuer, .required = true), ISSUER_TEXT(authorization_endpoint, .required = true),
         ISSUER_TEXT(token_endpoint, .required = true), ISSUER_TEXT(registration_endpoint),
         ISSUER_TEXT(revocation_endpoint), ROW_TEXTS(IssuerMetadata, scopes_supported, ""),
         ROW_TEXTS(IssuerMetadata, code_challenge_methods_supported, ""),
         ROW_TEXTS(IssuerMetadata, token_endpoint_auth_methods_supported, ""),
         ROW_FLAG(IssuerMetadata, client_id_metadata_document_supported, ""),
         ROW_FLAG(IssuerMetadata, authorization_response_iss_parameter_supported, "")),
    .skips_unknown = true};

TextList issuer_metadata_urls(const char *issuer) {
    AUTO(char) path = path_of(issuer);
    TextList urls = {0};
    add_url(&urls, issuer, "", "oauth-authorization-server", path);
    add_url(&urls, issuer, "", "openid-configuration", path);
    add_url(&urls, issuer, path, "openid-configuration", "");
    return urls;
}

/* URL libraries add a slash to a bare origin, so many servers spell their own issuer in both ways. */
static bool is_same_issuer(const char *stated, const char *expected) {
    AUTO(char) origin = url_origin(expected);
    const char *stated_path = text_after(stated, origin), *expected_path = expected + strlen(origin);
    bool are_bare = stated_path && (!*stated_path || text_is(stated_path, "/")) &&
                    (!*expected_path || text_is(expected_path, "/"));
    return are_bare || text_is(stated, expected);
}

Error *issuer_metadata_read(const json_t *json, const char *issuer, const char *server_url,
                            IssuerMetadata *out) {
    Error *err = read_rows(&issuer_metadata_table, json, out);
    if (err)
        return err;
    if (!is_same_issuer(out->issuer, issuer))
        return error_new(ERR_FAILED, "it is that of another issuer, \"%s\"", oauth_quote(out->issuer).text);
    if (!text_list_has(&out->code_challenge_methods_supported, "S256"))
        return error_new(ERR_FAILED, "it does not offer PKCE with S256, which MCP requires");
    const char *urls[] = {out->authorization_endpoint, out->token_endpoint, out->registration_endpoint,
                          out->revocation_endpoint};
    for (size_t i = 0; !err && i < COUNT(urls); i++)
        err = urls[i] ? oauth_check_url(urls[i], server_url) : NULL;
    return err;
}
