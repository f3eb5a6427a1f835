/* One libcurl transfer for each Op. libcurl forbids adding or removing a transfer inside a callback of any
 * other, so a transfer starts from the loop, and is torn down when its Op completes. */
#include "lib/net/http_client.h"

#include <ctype.h>
#include <sys/stat.h>

#include "lib/base/descriptors.h"
#include "lib/base/json_mend.h"
#include "lib/base/memory_cap.h"
#include "lib/net/curl_pool.h"
#include "lib/net/curl_route.h"

enum { CONNECT_TIMEOUT_MS = 10000, ERROR_EXCERPT_BYTES = 300 };

typedef struct {
    Op op;
    HttpRequest request; /* only its numbers and callbacks outlive the start call */
    bool parse_json, streaming, events;
    CURL *curl;
    struct curl_slist *headers;
    CurlRoute route;
    HttpSocket *socket; /* if the connection is all that is wanted */
    Buf upload, download;
    off_t uploaded;
    json_t *response;
    SseParser sse;
    Soon launch;
    Timer idle;
    uint64_t heard_ms;
    char fault[CURL_ERROR_SIZE];
} Transfer;

static bool succeeded(const json_t *response) {
    return jint(response, "status") / 100 == 2;
}

static Error *parse_body(const json_t *response, json_t **out) {
    const json_t *body = jget(response, "body");
    return json_parse_reply(json_string_value(body), json_string_length(body), out);
}

Error *http_error(const json_t *response) {
    if (succeeded(response))
        return NULL;
    long status = jint(response, "status");
    ErrorKind kind = error_kind_of_http_status(status);
    AUTO(json_t) body = NULL;
    error_free(parse_body(response, &body));
    const json_t *detail = jstr(jget(body, "error"), "message") ? jget(body, "error") : body;
    if (jstr(detail, "message"))
        return error_from_json(kind, detail);
    AUTO_BUF excerpt = {0};
    text_add_excerpt(&excerpt, jstr_or(response, "body", ""), ERROR_EXCERPT_BYTES);
    return error_new(kind, "HTTP %ld%s%s", status, excerpt.length ? ": " : "", buf_text(&excerpt));
}

/* Turns a callback's verdict into what libcurl expects of it. */
static size_t proceed(Transfer *transfer, Error *err, size_t length) {
    if (err)
        op_finish(&transfer->op, err, NULL);
    return op_stopped(&transfer->op) ? 0 : length;
}

static void keep_header(json_t *headers, const char *line, size_t length) {
    const char *colon = memchr(line, ':', length), *end = line + length;
    char name[64];
    if (!colon || (size_t)(colon - line) >= sizeof name)
        return;
    for (const char *at = line; at < colon; at++)
        name[at - line] = (char)tolower((unsigned char)*at);
    const char *value = colon + 1;
    while (value < end && isspace((unsigned char)*value))
        value++;
    while (end > value && isspace((unsigned char)end[-1]))
        end--;
    name[colon - line] = 0;
    int value_length = (int)(end - value);
    /* A server may offer each way to sign in on a line of its own. */
    const char *earlier = text_is(name, "www-authenticate") ? jstr(headers, name) : NULL;
    json_object_set_new(headers, name,
                        earlier ? json_textf("%.4096s, %.*s", earlier, value_length, value)
                                : json_textn(value, (size_t)value_length));
}

static size_t header_arrived(const char *line, size_t one, size_t length, void *user) {
    Transfer *transfer = user;
    json_t *headers = jget(transfer->response, "headers");
    if (length > 2) {
        keep_header(headers, line, length);
        return length;
    }
    long status;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200 || op_stopped(&transfer->op))
        return proceed(transfer, NULL, length);
    const HttpRequest *request = &transfer->request;
    json_object_set_new(transfer->response, "status", json_integer(status));
    transfer->heard_ms = clock_monotonic_ms();
    transfer->events =
        request->on_event && !strcasestr(jstr_or(headers, "content-type", ""), "application/json");
    transfer->streaming = succeeded(transfer->response) && (transfer->events || request->on_data);
    Error *err = request->on_head ? request->on_head(transfer->response, transfer->op.then.user) : NULL;
    return proceed(transfer, err, length);
}

static Error *event_arrived(const SseEvent *event, void *user) {
    Transfer *transfer = user;
    return op_stopped(&transfer->op) ? NULL : transfer->request.on_event(event, transfer->op.then.user);
}

static Error *take_body(Transfer *transfer, const char *data, size_t length) {
    if (transfer->streaming && transfer->events)
        return sse_feed(&transfer->sse, data, length, event_arrived, transfer);
    if (transfer->streaming)
        return transfer->request.on_data(data, length, transfer->op.then.user);
    size_t limit = transfer->request.max_bytes ?: 64 * MIB;
    if (transfer->download.length + length > limit)
        return error_new(ERR_TOO_LARGE, "the reply is larger than the limit of %s", size_text(limit).text);
    buf_add(&transfer->download, data, length);
    return memory_check_growth("the reply", transfer->download.length - length, transfer->download.length);
}

static size_t body_arrived(const char *data, size_t one, size_t length, void *user) {
    Transfer *transfer = user;
    transfer->heard_ms = clock_monotonic_ms();
    return proceed(transfer, op_stopped(&transfer->op) ? NULL : take_body(transfer, data, length), length);
}

static size_t file_wanted(char *data, size_t one, size_t length, void *user) {
    Transfer *transfer = user;
    ssize_t got = pread(transfer->request.body_fd, data, length, transfer->uploaded);
    transfer->uploaded += got;
    return got < 0 ? CURL_READFUNC_ABORT : (size_t)got;
}

static int file_rewound(void *user, curl_off_t offset, int origin) {
    ((Transfer *)user)->uploaded = offset;
    return CURL_SEEKFUNC_OK;
}

static Error *transport_error(Transfer *transfer, CURLcode code) {
    const char *fault = *transfer->fault ? transfer->fault : curl_easy_strerror(code);
    Error *err = curl_route_blame_proxy(&transfer->route, transfer->curl, code, fault);
    if (err)
        return err;
    if (code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL)
        return error_new(ERR_INVALID, "not an http or https URL: %s", fault);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return error_remedy(error_code(error_new(ERR_FAILED, "%s", fault), "certificate"),
                            "for a private CA, set SSL_CERT_FILE to its certificate");
    long sent = 0, number = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_REQUEST_SIZE, &sent);
    curl_easy_getinfo(transfer->curl, CURLINFO_OS_ERRNO, &number);
    err = sent ? NULL : descriptors_check(); /* libcurl blames the resolver or the server for that */
    if (err)
        return err;
    err = code == CURLE_COULDNT_CONNECT && number
              ? error_new(ERR_UNAVAILABLE, "cannot connect: %s", strerror((int)number))
              : error_new(ERR_UNAVAILABLE, "%s", fault);
    return sent ? err : error_code(err, "unreachable");
}

static void transfer_ended(void *user, CURLcode code) {
    Transfer *transfer = user;
    if (code) {
        op_finish(&transfer->op, transport_error(transfer, code), NULL);
        return;
    }
    if (transfer->socket) {
        bool is_encrypted = transfer->route.proxy && !strncasecmp(transfer->route.proxy, "https:", 6);
        op_finish(&transfer->op, http_socket_adopt(&transfer->curl, is_encrypted, transfer->socket), NULL);
        return;
    }
    const Buf *body = &transfer->download;
    json_object_set_new(transfer->response, "body", json_stringn_nocheck(buf_text(body), body->length));
    bool has_body = body->length;
    buf_clear(&transfer->download);
    if (!transfer->parse_json) {
        op_finish(&transfer->op, NULL, json_incref(transfer->response));
        return;
    }
    json_t *parsed = json_null();
    Error *err = http_error(transfer->response);
    if (!err && has_body && (err = error_wrap(parse_body(transfer->response, &parsed), "read the reply")))
        err->kind = ERR_FAILED;
    op_finish(&transfer->op, err, err ? NULL : parsed);
}

/* Moving the timer for every byte would be slow, so it looks at the last byte's time when it fires. */
static void check_idle(void *user) {
    Transfer *transfer = user;
    uint64_t limit = transfer->request.idle_ms, quiet = clock_monotonic_ms() - transfer->heard_ms;
    if (quiet < limit) {
        timer_set(&transfer->idle, limit - quiet, check_idle, transfer);
        return;
    }
    Error *err =
        error_new(ERR_TIMEOUT, "nothing arrived within the idle limit of %s", duration_text(limit).text);
    op_finish(&transfer->op, error_code(err, "idle_timeout"), NULL);
}

static void launch(void *user) {
    Transfer *transfer = user;
    if (op_stopped(&transfer->op))
        return;
    transfer->heard_ms = clock_monotonic_ms();
    if (transfer->request.idle_ms)
        check_idle(transfer);
    curl_pool_run(transfer->curl, transfer_ended);
}

static Error *add_header(Transfer *transfer, const char *name, const char *prefix, const char *value) {
    if (!value)
        return NULL;
    if (strpbrk(name, "\r\n: ") || strpbrk(value, "\r\n"))
        return error_new(ERR_INVALID, "the header %s has a line break or a bad name", name);
    AUTO_BUF line = {0};
    buf_puts(&line, name);
    buf_puts(&line, *value ? ": " : ";"); /* libcurl's spelling of an empty value */
    buf_puts(&line, prefix);
    buf_puts(&line, value);
    transfer->headers = curl_slist_append(transfer->headers, line.data);
    return NULL;
}

static Error *set_headers(Transfer *transfer, const HttpRequest *request, bool has_body) {
    bool typed = false;
    Error *err = add_header(transfer, "Authorization", "Bearer ", request->bearer);
    EACH_MEMBER(request->headers, name, value) {
        typed = typed || strcasecmp(name, "content-type") == 0;
        err = err ?: add_header(transfer, name, "", json_string_value(value));
    }
    if (has_body && !typed)
        err = err ?: add_header(transfer, "Content-Type", "", request->content_type ?: "application/json");
    transfer->headers = curl_slist_append(transfer->headers, "Expect:");
    curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, transfer->headers);
    return err;
}

static bool set_body(Transfer *transfer, const HttpRequest *request) {
    CURL *curl = transfer->curl;
    struct stat file;
    if (request->body_fd && fstat(request->body_fd, &file) == 0) {
        curl_easy_setopt(curl, CURLOPT_POST, 1L);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)file.st_size);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, file_wanted);
        curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
        curl_easy_setopt(curl, CURLOPT_SEEKFUNCTION, file_rewound);
        curl_easy_setopt(curl, CURLOPT_SEEKDATA, transfer);
        return true;
    }
    if (request->body) {
        transfer->upload = *request->body;
        *request->body = (Buf){0};
    } else if (request->json) {
        buf_json(&transfer->upload, request->json);
    } else if (!text_is(request->method, "POST") && !text_is(request->method, "PUT")) {
        return false;
    }
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)transfer->upload.length);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, buf_text(&transfer->upload));
    return true;
}

static void set_defaults(Transfer *transfer) {
    CURL *curl = transfer->curl;
    curl_easy_setopt(curl, CURLOPT_PRIVATE, transfer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->fault);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, header_arrived);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, body_arrived);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "swarmctl/" VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L); /* a cancel must not wait for the resolver */
}

static void transfer_clear(void *self) {
    Transfer *transfer = self;
    soon_clear(&transfer->launch);
    timer_clear(&transfer->idle);
    if (transfer->curl)
        curl_pool_give(transfer->curl);
    curl_slist_free_all(transfer->headers);
    curl_route_clear(&transfer->route);
    buf_clear(&transfer->upload);
    buf_clear(&transfer->download);
    sse_clear(&transfer->sse);
    json_decref(transfer->response);
}

static Transfer *transfer_new(const HttpRequest *request, HttpSocket *socket, Then then) {
    static const OpType type = {.size = sizeof(Transfer), .clear = transfer_clear};
    Transfer *transfer = op_new(&type, then);
    transfer->request = *request;
    transfer->response = json_pack("{s:{}}", "headers");
    transfer->curl = curl_pool_take();
    set_defaults(transfer);
    curl_easy_setopt(transfer->curl, CURLOPT_URL, request->url);
    transfer->socket = socket;
    Error *err = curl_route_set(&transfer->route, transfer->curl, request, socket);
    if (err)
        op_finish(&transfer->op, err, NULL);
    soon_set(&transfer->launch, launch, transfer); /* we may be inside another transfer's callback */
    return transfer;
}

Op *http_connect_start(const Destination *destination, const HttpRoute *route, HttpSocket *out, Then then) {
    AUTO(char) url = xformat("http://%s", destination_text(destination).text);
    *out = (HttpSocket){.fd = -1};
    Transfer *transfer = transfer_new(&(HttpRequest){.url = url, .route = route}, out, then);
    curl_easy_setopt(transfer->curl, CURLOPT_CONNECT_ONLY, 1L);
    return &transfer->op;
}

Op *http_start(const HttpRequest *request, Then then) {
    Transfer *transfer = transfer_new(request, NULL, then);
    curl_easy_setopt(transfer->curl, CURLOPT_CUSTOMREQUEST, request->method);
    if (text_is(request->method, "HEAD"))
        curl_easy_setopt(transfer->curl, CURLOPT_NOBODY, 1L);
    Error *err = set_headers(transfer, request, set_body(transfer, request));
    if (err)
        op_finish(&transfer->op, err, NULL);
    if (request->configure)
        request->configure(transfer->curl, then.user);
    if (request->timeout_ms)
        op_limit(&transfer->op, request->timeout_ms,
                 error_new(ERR_TIMEOUT, "no reply within %s", duration_text(request->timeout_ms).text));
    return &transfer->op;
}

Op *http_json_start(const HttpRequest *request, Then then) {
    Op *op = http_start(request, then);
    ((Transfer *)op)->parse_json = true;
    return op;
}

void http_pause(Op *request, bool paused) {
    if (!op_stopped(request))
        curl_easy_pause(((Transfer *)request)->curl, paused ? CURLPAUSE_RECV : CURLPAUSE_CONT);
}
