/* The request is framed anew for its server, and whatever two readers could understand differently is
 * refused, so the server sees the one request that was judged. */
#include "agentd/egress/forward_head.h"

#include <ctype.h>

#include "agentd/egress/swap.h"

enum { TLS_HANDSHAKE = 22 };

/* A request line starts with a method in capitals, a space, and a path or URL. */
ClientProtocol client_protocol_of(const char *data, size_t length) {
    if (length && *data == TLS_HANDSHAKE)
        return CLIENT_SPEAKS_TLS;
    AUTO(char) text = xstrndup(data, length);
    size_t letters = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    const char *rest = text + letters;
    bool is_cut_short = letters == length || (letters + 1 == length && *rest == ' ');
    bool has_target = text_after(rest, " /") || text_after(rest, " http") || text_after(text, "OPTIONS *");
    return letters && (is_cut_short || has_target) ? CLIENT_SPEAKS_HTTP : CLIENT_SPEAKS_OTHER;
}

static int default_port(const ForwardHead *head) {
    return head->is_tls ? HTTPS_PORT : HTTP_PORT;
}

DestinationText forward_head_authority(const ForwardHead *head) {
    DestinationText authority = destination_text(&head->destination);
    if (head->destination.port == default_port(head))
        *strrchr(authority.text, ':') = '\0';
    return authority;
}

/* If so, the destination takes the client's name for it, which the server's certificate must then have. That
 * matters for `localhost`, which has three. */
static bool names_destination(ForwardHead *head, const char *authority) {
    Destination named;
    AUTO(Error) err = destination_parse(authority, default_port(head), &named);
    EgressRule judged = {.host = head->destination.host, .port = head->destination.port};
    if (err || !egress_rule_covers(&judged, &named))
        return false;
    head->destination = named;
    return true;
}

static bool has_control(const char *text, const char *allowed) {
    for (; *text; text++)
        if (iscntrl((unsigned char)*text) && !strchr(allowed, *text))
            return true;
    return false;
}

static Error *parse_url(ForwardHead *head, const char *url) {
    bool is_tls = strncasecmp(url, "https://", strlen("https://")) == 0;
    if (!is_tls && strncasecmp(url, "http://", strlen("http://")) != 0)
        return error_new(ERR_INVALID, "a request to the proxy must name an http:// or https:// URL");
    const char *start = strchr(url, '/') + 2, *path = start + strcspn(start, "/?#");
    AUTO(char) authority = xstrndup(start, (size_t)(path - start));
    if (strchr(authority, '@'))
        return error_new(ERR_INVALID, "the URL holds a user name, which belongs in the Authorization header");
    head->path = xformat("%s%s", *path == '/' ? "" : "/", path);
    if (!head->destination.port) {
        head->is_tls = is_tls;
        return error_wrap(destination_parse(authority, default_port(head), &head->destination),
                          "the URL's host");
    }
    if (is_tls != head->is_tls || !names_destination(head, authority))
        return error_new(ERR_INVALID, "the URL names another server than this connection leads to");
    return NULL;
}

static Error *parse_target(ForwardHead *head, const char *target) {
    if (has_control(target, "") || strchr(target, ' '))
        return error_new(ERR_INVALID, "the URL holds a space or a control character");
    if (!head->destination.port || (*target != '/' && !text_is(target, "*")))
        return parse_url(head, target);
    head->path = xstrdup(target);
    return NULL;
}

static Error *check_headers(const Headers *headers) {
    EACH_OF(*headers, header)
        if (!http_is_token(header->name) || has_control(header->value, "\t"))
            return error_new(ERR_INVALID, "a header has a bad name, or a control character in its value");
    /* A client that offers HTTP/2 goes on without it. */
    const char *upgrade = headers_get(headers, "Upgrade");
    if (upgrade && strcasecmp(upgrade, "h2c") != 0 && !text_after(upgrade, "TLS/"))
        return error_remedy(error_new(ERR_INVALID,
                                      "the proxy does not upgrade a connection whose requests it "
                                      "reads, to a WebSocket or anything else"),
                            "use CONNECT, to a host that gets no credential");
    return NULL;
}

static Error *parse_framing(ForwardHead *head) {
    const Headers *headers = &head->headers;
    if (!headers_content_length(headers, &head->length))
        return error_new(ERR_INVALID, "the Content-Length is not one number");
    const char *coding = headers_get(headers, "Transfer-Encoding");
    if (coding && (head->length >= 0 || headers_count(headers, "Transfer-Encoding") > 1 ||
                   strcasecmp(coding, "chunked") != 0))
        return error_new(ERR_INVALID,
                         "a Transfer-Encoding must be chunked, and have no Content-Length beside it");
    head->has_body = coding || head->length >= 0;
    head->expects_continue =
        (coding || head->length > 0) && headers_find_token(headers, "Expect", "100-continue");
    if (!text_is(head->method, "HEAD"))
        return NULL;
    head->has_body = false;
    return coding || head->length > 0 ? error_new(ERR_INVALID, "a HEAD request cannot have a body") : NULL;
}

/* A server that is shared among sites goes by this header, so another name in it would take a secret, or a
 * request, to a site that was not judged. The client's own spelling is kept, since it may be signed. */
static void set_host(ForwardHead *head) {
    Headers *headers = &head->headers;
    if (headers_count(headers, "Host") == 1 && names_destination(head, headers_get(headers, "Host")))
        return;
    headers_remove(headers, "Host");
    headers_add(headers, "Host", forward_head_authority(head).text);
}

Error *forward_head_parse(ForwardHead *head, const char *method, const char *target) {
    if (!http_is_token(method))
        return error_new(ERR_INVALID, "the request's method is not a word");
    if (strcasecmp(method, "CONNECT") == 0)
        return error_new(ERR_INVALID, "CONNECT must be the first request of a connection to the proxy");
    head->method = xstrdup(method);
    Error *err = parse_target(head, target) ?: check_headers(&head->headers) ?: parse_framing(head);
    if (err)
        return err;
    headers_remove_hop_by_hop(&head->headers);
    headers_remove(&head->headers, "Expect");
    set_host(head);
    return NULL;
}

/* The last of these are how git fetches, and how npm looks for known flaws. */
static bool only_reads(const ForwardHead *head) {
    EACH_OF(head->headers, header)
        if (strcasestr(header->name, "method")) /* as in X-HTTP-Method-Override */
            return false;
    if (words_have("GET HEAD", head->method))
        return true;
    return text_is(head->method, "POST") && !strpbrk(head->path, "?#;") &&
           (text_ends_with(head->path, "/git-upload-pack") ||
            text_ends_with(head->path, "/-/npm/v1/security/advisories/bulk"));
}

static Error *check_use(const ForwardHead *head, const Credential *credential) {
    const char *name = credential->variable;
    if (!head->is_tls && !destination_is_loopback(&head->destination))
        return error_remedy(
            error_new(ERR_FORBIDDEN,
                      "the credential %s is not sent to %s over plain HTTP, where others could read it", name,
                      head->destination.host),
            "use https://");
    if (strcasecmp(head->method, "TRACE") == 0 || strcasecmp(head->method, "TRACK") == 0)
        return error_new(ERR_FORBIDDEN, "the credential %s is not sent with %s, which asks for it back", name,
                         head->method);
    if (credential->is_mirror && !only_reads(head))
        return error_remedy(error_new(ERR_FORBIDDEN, "the password from %s is only for downloads, not for %s",
                                      name, head->method),
                            "give tools a key of their own under network.credentials");
    if (has_control(credential->value, "\t"))
        return error_new(ERR_FORBIDDEN, "the credential %s holds a control character, which no header can",
                         name);
    return NULL;
}

Error *forward_head_swap(ForwardHead *head, const EgressPolicy *policy, Mask *mask) {
    CredentialList credentials = egress_policy_credentials(policy, &head->destination);
    CredentialList used = swap_placeholders(&head->headers, &credentials, mask);
    Error *err = NULL;
    EACH_OF(used, credential)
        err = err ?: check_use(head, *credential);
    free(used.items);
    free(credentials.items);
    return err;
}

void forward_head_clear(ForwardHead *head) {
    free(head->method);
    free(head->path);
    headers_clear(&head->headers);
}
