#include "lib/net/body_pipe.h"

#include <fcntl.h>

#include "lib/net/url.h"

enum { PIPE_BYTES = 512 * 1024, BLOCK_BYTES = 64 * 1024 };

typedef struct {
    Op op;
    int fd;
    Watch watch;
    Exchange *exchange;
    const char *content_type;
    char *file_name;
    bool has_begun, has_ended; /* the reply, and what feeds the pipe */
    Op *transfer;
    Buf unwritten;
} Piping;

Error *body_pipe_open(int ends[2]) {
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno("make a pipe");
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    return NULL;
}

static void piping_clear(void *self) {
    Piping *piping = self;
    if (piping->exchange)
        exchange_take_body(piping->exchange, NULL, NULL);
    watch_clear(&piping->watch);
    fd_close(&piping->fd);
    free(piping->file_name);
    buf_clear(&piping->unwritten);
}

static Piping *piping_new(Exchange *exchange, int fd, Then then) {
    static const OpType type = {.size = sizeof(Piping), .clear = piping_clear};
    Piping *piping = op_new(&type, then);
    piping->exchange = exchange;
    piping->fd = fd;
    fcntl(fd, F_SETFL, O_NONBLOCK);
    return piping;
}

static void wake_exchange(uint32_t events, void *self) {
    Piping *piping = self;
    watch_clear(&piping->watch);
    exchange_wake(piping->exchange);
}

static size_t take_body(const char *data, size_t length, void *self) {
    Piping *piping = self;
    ssize_t put = length ? write(piping->fd, data, length) : 0;
    if (!length || (put < 0 && errno != EAGAIN)) {
        op_finish(&piping->op, NULL, NULL); /* a reader that has gone has its own error to give */
        return length;
    }
    if (put < (ssize_t)length)
        watch_set(&piping->watch, piping->fd, EPOLLOUT, wake_exchange, piping);
    return (size_t)MAX(put, 0);
}

Op *body_receive_start(Exchange *exchange, int fd, Then then) {
    Piping *piping = piping_new(exchange, fd, then);
    exchange_watch_hangup(exchange);
    exchange_take_body(exchange, take_body, piping);
    return &piping->op;
}

static bool pull_from_pipe(Buf *out, void *self) {
    Piping *piping = self;
    ssize_t got = read(piping->fd, buf_reserve(out, BLOCK_BYTES), BLOCK_BYTES);
    if (got > 0)
        buf_resize(out, out->length + (size_t)got);
    else if (got < 0)
        watch_set(&piping->watch, piping->fd, EPOLLIN, wake_exchange, piping);
    return got || !piping->has_ended;
}

static void begin_reply(Piping *piping) {
    AUTO(char) escaped = piping->file_name ? url_escape(piping->file_name) : NULL;
    AUTO(char) disposition = xformat("attachment; filename*=UTF-8''%s", escaped ?: "");
    if (escaped)
        exchange_add_header(piping->exchange, "Content-Disposition", disposition);
    exchange_add_header(piping->exchange, "X-Content-Type-Options", "nosniff");
    piping->has_begun = true;
    exchange_stream(piping->exchange, 200, piping->content_type, pull_from_pipe, piping);
}

static void first_bytes_arrived(uint32_t events, void *self) {
    Piping *piping = self;
    watch_clear(&piping->watch);
    if ((events & EPOLLIN) && !piping->has_begun && !op_stopped(&piping->op))
        begin_reply(piping);
}

/* Once it has replied, it ends with its exchange, which pulls from it until then. */
static void writer_ended(Error *err, json_t *result, void *self) {
    Piping *piping = self;
    json_decref(result);
    piping->has_ended = !err;
    if (op_stopped(&piping->op) || (err && !piping->has_begun))
        op_finish(&piping->op, MOVE(err), NULL);
    else if (err)
        exchange_abort(piping->exchange);
    else if (piping->has_begun)
        exchange_wake(piping->exchange);
    else
        begin_reply(piping);
    error_free(err);
}

Op *body_send_start(Exchange *exchange, const char *content_type, const char *file_name, BodyWriter *writer,
                    void *user, Then then) {
    int ends[2];
    Error *err = body_pipe_open(ends);
    if (err)
        return op_return(err, NULL, then);
    Piping *piping = piping_new(exchange, ends[0], then);
    piping->content_type = content_type;
    piping->file_name = xstrdup(file_name);
    exchange_watch_hangup(exchange);
    watch_set(&piping->watch, piping->fd, EPOLLIN, first_bytes_arrived, piping);
    writer(user, ends[1], THEN(piping, writer_ended));
    return &piping->op;
}

static void resume_transfer(uint32_t events, void *self) {
    Piping *piping = self;
    watch_clear(&piping->watch);
    if (piping->transfer)
        http_pause(piping->transfer, false);
}

static size_t bytes_wanted(char *data, size_t one, size_t length, void *self) {
    Piping *piping = self;
    ssize_t got = read(piping->fd, data, length);
    if (got >= 0)
        return (size_t)got;
    watch_set(&piping->watch, piping->fd, EPOLLIN, resume_transfer, piping);
    return CURL_READFUNC_PAUSE;
}

/* On a new connection, since a pipe cannot be wound back to try again on one. */
static void read_from_pipe(CURL *curl, void *self) {
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, bytes_wanted);
    curl_easy_setopt(curl, CURLOPT_READDATA, self);
    curl_easy_setopt(curl, CURLOPT_FRESH_CONNECT, 1L);
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, 1L);
}

static void pipe_has_room(uint32_t events, void *self);

/* Gives whether all is written. */
static bool write_some(Piping *piping) {
    Buf *unwritten = &piping->unwritten;
    ssize_t put = write(piping->fd, buf_text(unwritten), unwritten->length);
    if (put < 0 && errno != EAGAIN)
        op_finish(&piping->op, NULL, NULL);
    else if (put > 0)
        buf_consume(unwritten, (size_t)put);
    if (unwritten->length)
        watch_set(&piping->watch, piping->fd, EPOLLOUT, pipe_has_room, piping);
    return !unwritten->length;
}

static void pipe_has_room(uint32_t events, void *self) {
    Piping *piping = self;
    if (!write_some(piping))
        return;
    resume_transfer(events, piping);
    if (piping->has_ended)
        op_finish(&piping->op, NULL, NULL);
}

static Error *bytes_arrived(const char *data, size_t length, void *self) {
    Piping *piping = self;
    buf_add(&piping->unwritten, data, length);
    if (!write_some(piping))
        http_pause(piping->transfer, true);
    return NULL;
}

static void transfer_ended(Error *err, json_t *result, void *self) {
    Piping *piping = self;
    piping->transfer = NULL;
    piping->has_ended = true;
    if (err || !piping->unwritten.length)
        op_finish(&piping->op, err, result);
    else
        json_decref(result);
}

Op *body_request_start(const HttpRequest *request, int source, int sink, Then then) {
    Piping *piping = piping_new(NULL, MAX(source, sink), then);
    HttpRequest piped = *request;
    piped.configure = source >= 0 ? read_from_pipe : NULL;
    piped.on_data = sink >= 0 ? bytes_arrived : NULL;
    piping->transfer = http_json_start(&piped, THEN(piping, transfer_ended));
    return &piping->op;
}
