#include "agentd/egress/request_head.h"

#include "lib/base/base64.h"
#include "lib/base/id.h"

#define METHOD "CONNECT"
#define BLANKS " \t"

void request_head_read_token(const char *authorization, char token[ORIGIN_TOKEN_LENGTH + 1]) {
    const char *at = authorization + strspn(authorization, BLANKS);
    if (strncasecmp(at, "Basic ", strlen("Basic ")) != 0)
        return;
    at += strlen("Basic ");
    at += strspn(at, BLANKS);
    AUTO(char) encoded = xstrndup(at, strcspn(at, BLANKS));
    AUTO_BUF pair = {0};
    if (!base64_add_decoded(&pair, encoded))
        return;
    AUTO(char) user = xstrndup(buf_text(&pair), strcspn(buf_text(&pair), ":"));
    if (id_is_valid(user))
        memcpy(token, user, ORIGIN_TOKEN_LENGTH + 1);
}

/* 0 if the empty line has not come. A line may end in LF alone. */
static size_t head_length(const char *data, size_t length) {
    for (size_t i = 2; i < length; i++)
        if (data[i] == '\n' && (data[i - 1] == '\n' || (data[i - 1] == '\r' && data[i - 2] == '\n')))
            return i + 1;
    return 0;
}

static Error *parse_request_line(char *line, Destination *destination) {
    char *rest;
    strtok_r(line, BLANKS, &rest);
    const char *target = strtok_r(NULL, BLANKS, &rest), *version = strtok_r(NULL, BLANKS, &rest);
    if (!(text_is(version, "HTTP/1.1") || text_is(version, "HTTP/1.0")) || strtok_r(NULL, BLANKS, &rest))
        return error_new(ERR_INVALID, "the request line is not of the form CONNECT HOST:PORT HTTP/1.1");
    Error *err = error_wrap(destination_parse(target, 0, destination), "the target of CONNECT");
    return err || destination->port ? err : error_new(ERR_INVALID, "the target of CONNECT has no port");
}

static const char *header_value(const char *line, const char *name) {
    size_t length = strlen(name);
    return !strncasecmp(line, name, length) && line[length] == ':' ? line + length + 1 : NULL;
}

static Error *parse_connect(const char *data, size_t length, RequestHead *out) {
    if (memchr(data, 0, length))
        return error_new(ERR_INVALID, "the request's head has a NUL byte");
    RequestHead head = {.kind = HEAD_CONNECT, .length = length};
    AUTO(char) text = xstrndup(data, length);
    char *rest;
    Error *err = parse_request_line(strtok_r(text, "\r\n", &rest), &head.destination);
    if (err)
        return err;
    for (const char *line; (line = strtok_r(NULL, "\r\n", &rest));) {
        const char *authorization = header_value(line, "Proxy-Authorization");
        if (authorization)
            request_head_read_token(authorization, head.token);
        if (header_value(line, "Transparent"))
            head.is_transparent = true;
    }
    *out = head;
    return NULL;
}

Error *request_head_parse(const char *data, size_t length, RequestHead *out) {
    enum { TLS_HANDSHAKE = 22, SOCKS_5 = 5 };
    if (length && (*data == TLS_HANDSHAKE || *data == SOCKS_5))
        return error_new(ERR_INVALID, "this proxy speaks plain HTTP: its URL must start with http://");
    if (strncasecmp(data, METHOD " ", MIN(length, strlen(METHOD " "))) != 0) {
        *out = (RequestHead){.kind = HEAD_OTHER_METHOD};
        return NULL;
    }
    size_t whole = head_length(data, MIN(length, REQUEST_HEAD_LIMIT));
    if (whole)
        return parse_connect(data, whole, out);
    if (length >= REQUEST_HEAD_LIMIT)
        return error_new(ERR_TOO_LARGE, "the request's head is longer than the limit of %s",
                         size_text(REQUEST_HEAD_LIMIT).text);
    *out = (RequestHead){.kind = HEAD_INCOMPLETE};
    return NULL;
}
