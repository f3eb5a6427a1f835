/* libmicrohttpd on the client's side and libcurl on the server's, with a small queue in each direction. The
 * side that fills a queue is paused while it is full.
 *
 * - libmicrohttpd cannot reply in the middle of a request's body, and drops the rest of it once it has a
 *   reply. So a reply waits until that body has all come, or the server wants no more of it.
 * - A client that expects "100 Continue" gets it only when libcurl asks for the body.
 * - A reply that the server breaks off reaches the client as broken, never as complete. */
#include "agentd/egress/forward_transfer.h"

#include "lib/base/memory_cap.h"

enum {
    QUEUE_BYTES = 128 * KIB,
    READ_BYTES = 64 * KIB,
    MAX_HEAD_BYTES = 60 * KIB,
    MAX_EARLY_REPLY_BYTES = 8 * MIB,
};
enum { PROXY_AUTHENTICATION_REQUIRED = 407, EXPECTATION_FAILED = 417 };

typedef struct {
    Op op;
    Exchange *exchange;
    const ForwardHead *request;
    ReplyFilter *filter;
    bool is_sent_to_proxy; /* as plain HTTP, which a company's proxy reads */

    Op *transfer; /* NULL once it has ended; `curl` is its handle */
    CURL *curl;
    struct curl_slist *header_lines;
    int paused; /* CURLPAUSE_ flags */
    Turns *turns;
    Turn resuming;
    bool was_sent;
    Error *failure; /* of the transfer, after the reply began */

    Buf upload;
    bool is_taking_upload, has_whole_upload;

    ReplyHead reply;
    size_t head_bytes;
    bool has_head, has_replied;
    Buf download;
    size_t filtered; /* of `download` */
} Transfer;

static void transfer_clear(void *self) {
    Transfer *transfer = self;
    exchange_take_body(transfer->exchange, NULL, NULL);
    if (transfer->has_replied)
        exchange_abort(transfer->exchange);
    turn_clear(&transfer->resuming);
    curl_slist_free_all(transfer->header_lines);
    error_free(transfer->failure);
    buf_clear(&transfer->upload);
    headers_clear(&transfer->reply.headers);
    buf_clear(&transfer->download);
}

/* Returns what makes libcurl stop. */
static size_t fail(Transfer *transfer, Error *err) {
    op_finish(&transfer->op, err, NULL);
    return 0;
}

/* Resuming may call body_arrived() at once. */
static void set_paused(Transfer *transfer, int direction, bool is_paused) {
    int before = transfer->paused;
    transfer->paused = is_paused ? before | direction : before & ~direction;
    if (transfer->paused != before && transfer->transfer && !op_stopped(transfer->transfer))
        curl_easy_pause(transfer->curl, transfer->paused);
}

/* The reply. */

static size_t unfiltered_bytes(const Transfer *transfer) {
    return transfer->download.length - transfer->filtered;
}

static Error *filter_some(Transfer *transfer, Buf *out) {
    size_t length = unfiltered_bytes(transfer);
    bool is_all = !transfer->transfer && !transfer->failure;
    Error *err = reply_filter_body(transfer->filter, buf_text(&transfer->download) + transfer->filtered,
                                   &length, is_all, out);
    transfer->filtered += length;
    if (transfer->filtered >= unfiltered_bytes(transfer)) {
        buf_consume(&transfer->download, transfer->filtered);
        transfer->filtered = 0;
    }
    return err;
}

static bool has_more_to_filter(const Transfer *transfer) {
    return !transfer->filter->has_ended &&
           (unfiltered_bytes(transfer) || reply_filter_has_backlog(transfer->filter));
}

static void resume_reply(void *self) {
    set_paused(self, CURLPAUSE_RECV, false);
}

static bool pull_reply(Buf *out, void *self) {
    Transfer *transfer = self;
    Error *err = NULL;
    do {
        err = filter_some(transfer, out);
    } while (!err && !out->length && has_more_to_filter(transfer));
    if (transfer->paused & CURLPAUSE_RECV && unfiltered_bytes(transfer) < QUEUE_BYTES / 2)
        turn_wait(transfer->turns, &transfer->resuming, resume_reply, transfer);
    if (err || (transfer->failure && !out->length)) {
        fail(transfer, err ?: MOVE(transfer->failure));
        exchange_abort(transfer->exchange);
        return true;
    }
    return !transfer->filter->has_ended;
}

static void begin_reply(Transfer *transfer) {
    if (!transfer->has_head || transfer->has_replied || op_stopped(&transfer->op))
        return;
    transfer->has_replied = true;
    const ReplyHead *reply = &transfer->reply;
    exchange_pass_on(transfer->exchange, reply->status, &reply->headers, reply->length, pull_reply, transfer);
}

static Error *head_ended(Transfer *transfer) {
    long status = 0;
    curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200) {
        headers_clear(&transfer->reply.headers);
        return NULL;
    }
    if (status == PROXY_AUTHENTICATION_REQUIRED && transfer->is_sent_to_proxy)
        return error_remedy(error_new(ERR_FAILED, "the company's proxy refused the request with HTTP 407"),
                            "check the user and password in http_proxy");
    /* A password may be a common word, so it is masked only in what may be the proxy's own error page. */
    AUTO(json_t) secrets = transfer->is_sent_to_proxy && status >= 400 ? http_proxy_secrets() : NULL;
    EACH_ITEM(secrets, secret)
        mask_add_secret(&transfer->filter->mask, json_string_value(secret));
    transfer->reply.status = (int)status;
    Error *err =
        reply_filter_head(transfer->filter, text_is(transfer->request->method, "HEAD"), &transfer->reply);
    if (err)
        return err;
    transfer->has_head = true;
    /* libcurl skips the body of this one, in order to try again. That is for the client to do. */
    bool is_expectation_refused = status == EXPECTATION_FAILED && transfer->request->expects_continue;
    if (is_expectation_refused)
        transfer->reply.length = 0;
    if (transfer->has_whole_upload || is_expectation_refused)
        begin_reply(transfer);
    return NULL;
}

static size_t header_arrived(const char *line, size_t one, size_t length, void *self) {
    Transfer *transfer = self;
    if (op_stopped(&transfer->op) || transfer->has_head) /* trailers are dropped */
        return op_stopped(&transfer->op) ? 0 : length;
    transfer->head_bytes += length;
    if (transfer->head_bytes > MAX_HEAD_BYTES)
        return fail(transfer, error_new(ERR_FAILED, "the reply's headers are over the limit of %s",
                                        size_text(MAX_HEAD_BYTES).text));
    if (*line != '\r' && *line != '\n') {
        headers_add_line(&transfer->reply.headers, line, length);
        return length;
    }
    Error *err = head_ended(transfer);
    return err ? fail(transfer, err) : length;
}

/* Pausing a server that replies as it reads would stop the upload, for whose end the reply waits. */
static Error *check_early_reply(const Transfer *transfer, size_t added) {
    size_t length = transfer->download.length;
    if (length <= MAX_EARLY_REPLY_BYTES)
        return memory_check_growth("the reply", length - added, length);
    return error_new(ERR_FAILED, "the server sent over %s of its reply before the request had ended",
                     size_text(MAX_EARLY_REPLY_BYTES).text);
}

static size_t body_arrived(const char *data, size_t one, size_t length, void *self) {
    Transfer *transfer = self;
    if (op_stopped(&transfer->op) || !transfer->has_head)
        return fail(transfer, error_new(ERR_FAILED, "the server's reply is not HTTP"));
    buf_add(&transfer->download, data, length);
    bool is_full = unfiltered_bytes(transfer) >= QUEUE_BYTES;
    if (is_full && transfer->reply.status >= 300) /* it wants no more of the upload */
        begin_reply(transfer);
    if (!transfer->has_replied) {
        Error *err = check_early_reply(transfer, length);
        return err ? fail(transfer, err) : length;
    }
    if (is_full)
        set_paused(transfer, CURLPAUSE_RECV, true);
    exchange_wake(transfer->exchange);
    return length;
}

static void transfer_ended(Error *err, json_t *result, void *self) {
    Transfer *transfer = self;
    json_decref(result);
    transfer->transfer = NULL;
    transfer->paused = 0;
    /* A server that refuses an upload may well close the connection while it is still being sent. */
    bool has_refusal = transfer->has_head && transfer->reply.status >= 300;
    if (!transfer->has_replied && !has_refusal && (err || !transfer->has_head)) {
        fail(transfer, err ?: error_new(ERR_FAILED, "the server sent no reply"));
        return;
    }
    transfer->failure = err;
    begin_reply(transfer);
    exchange_wake(transfer->exchange);
}

/* The request. */

static size_t take_upload(const char *data, size_t length, void *self) {
    Transfer *transfer = self;
    if (length && transfer->upload.length >= QUEUE_BYTES)
        return 0;
    buf_add(&transfer->upload, data, length);
    transfer->has_whole_upload = !length;
    set_paused(transfer, CURLPAUSE_SEND, false);
    if (transfer->has_whole_upload)
        begin_reply(transfer);
    return length;
}

static void begin_upload(Transfer *transfer) {
    if (!transfer->is_taking_upload)
        exchange_take_body(transfer->exchange, take_upload, transfer);
    transfer->is_taking_upload = true;
}

static size_t upload_wanted(char *data, size_t one, size_t room, void *self) {
    Transfer *transfer = self;
    if (op_stopped(&transfer->op))
        return CURL_READFUNC_ABORT;
    begin_upload(transfer);
    size_t length = MIN(room, transfer->upload.length);
    memcpy(data, buf_text(&transfer->upload), length);
    buf_consume(&transfer->upload, length);
    if (length || transfer->has_whole_upload) {
        exchange_wake(transfer->exchange);
        return length;
    }
    if (transfer->has_replied) /* the rest of the upload has been dropped */
        return CURL_READFUNC_ABORT;
    transfer->paused |= CURLPAUSE_SEND;
    return CURL_READFUNC_PAUSE;
}

/* libcurl would send a request again if a reused connection died unanswered. */
static int about_to_send(void *self, char *address, char *local_address, int port, int local_port) {
    Transfer *transfer = self;
    if (transfer->was_sent && !transfer->has_replied)
        fail(transfer, error_new(ERR_UNAVAILABLE, "the server closed the connection without a reply"));
    bool is_first = !transfer->was_sent;
    transfer->was_sent = true;
    return is_first ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

/* To libcurl, "Name;" is an empty value, and "Name:" leaves out a header that it would add. */
static struct curl_slist *header_lines(const ForwardHead *request) {
    struct curl_slist *lines = curl_slist_append(NULL, "Proxy-Connection:"), *last = lines;
    EACH_OF(request->headers, header) {
        AUTO(char) line = xformat("%s%s%s", header->name, *header->value ? ": " : ";", header->value);
        last = curl_slist_append(last, line)->next; /* from the last, or each would walk the whole list */
    }
    if (!headers_get(&request->headers, "Accept"))
        curl_slist_append(last, "Accept:");
    curl_slist_append(last, request->expects_continue ? "Expect: 100-continue" : "Expect:");
    return lines;
}

static char *origin_of(const ForwardHead *request) {
    return xformat("%s://%s", request->is_tls ? "https" : "http", forward_head_authority(request).text);
}

static void configure(CURL *curl, void *self) {
    Transfer *transfer = self;
    const ForwardHead *request = transfer->request;
    transfer->curl = curl;
    transfer->header_lines = header_lines(request);
    AUTO(char) origin = origin_of(request);
    AUTO(char) target = xformat("%s%s", transfer->is_sent_to_proxy ? origin : "", request->path);
    curl_easy_setopt(curl, CURLOPT_REQUEST_TARGET, target);
    curl_easy_setopt(curl, CURLOPT_NOBODY, (long)text_is(request->method, "HEAD"));
    if (request->has_body) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, (curl_off_t)request->length);
    }
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, transfer->header_lines);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, NULL);
    /* A paused HTTP/2 stream goes on filling a large buffer. */
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_PIPEWAIT, 0L);
    curl_easy_setopt(curl, CURLOPT_HTTP_CONTENT_DECODING, 0L);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)READ_BYTES);
    curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, about_to_send);
    curl_easy_setopt(curl, CURLOPT_PREREQDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, upload_wanted);
    curl_easy_setopt(curl, CURLOPT_READDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, header_arrived);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, transfer);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, body_arrived);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
}

Op *forward_transfer_start(Exchange *exchange, const ForwardHead *head, const HttpRoute *route,
                           ReplyFilter *filter, Turns *turns, Then then) {
    static const OpType type = {.size = sizeof(Transfer), .clear = transfer_clear};
    Transfer *transfer = op_new(&type, then);
    transfer->exchange = exchange;
    transfer->request = head;
    transfer->filter = filter;
    transfer->turns = turns;
    transfer->is_sent_to_proxy = route->kind == ROUTE_PROXY && !head->is_tls;
    AUTO(char) url = origin_of(head);
    transfer->transfer = http_start(&(HttpRequest){.url = url, .route = route, .configure = configure},
                                    THEN(transfer, transfer_ended));
    if (!head->expects_continue)
        begin_upload(transfer);
    return &transfer->op;
}
