/* A closed-loop load generator: `load PORT PATH TOKEN CONNECTIONS SECONDS BODY EXPECTED…` posts BODY to
 * 127.0.0.1 and prints its figures as JSON. Each `#` in BODY and EXPECTED becomes the request's number. Every
 * reply must be a 200 that holds each EXPECTED, in order; the first that is not ends the run.
 * LOAD_HEADERS in the environment holds further header lines. */
#include <netinet/in.h>
#include <stdio.h>
#include <time.h>

#include "lib/base/file.h"
#include "tests/bench/wire.h"

enum { MAX_CONNECTIONS = 1000, SILENCE_MS = 30000 };

typedef struct {
    int fd;
    unsigned long number;
    double sent_ms;
    Buf in;
} Connection;

static struct {
    const char *path, *token, *headers, *body;
    char **expected;
    unsigned long sent;
    Buf latencies; /* doubles */
    Buf text, request;
} load;

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

/* Valid until the next call. */
static const char *numbered(const char *text, unsigned long number) {
    buf_consume(&load.text, load.text.length);
    for (const char *mark; (mark = strchr(text, '#')); text = mark + 1)
        buf_printf(&load.text, "%.*s%lu", (int)(mark - text), text, number);
    buf_puts(&load.text, text);
    return load.text.data;
}

static Error *send_request(Connection *connection) {
    const char *body = numbered(load.body, connection->number = ++load.sent);
    buf_consume(&load.request, load.request.length);
    buf_printf(&load.request,
               "POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer %s\r\n%s"
               "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n%s",
               load.path, load.token, load.headers, strlen(body), body);
    connection->sent_ms = now_ms();
    return fd_write_all(connection->fd, "the server", load.request.data, load.request.length);
}

static Error *take_reply(Connection *connection, const char *body) {
    double took_ms = now_ms() - connection->sent_ms;
    buf_add(&load.latencies, &took_ms, sizeof took_ms);
    for (char **expected = load.expected; body && *expected; expected++)
        if ((body = strstr(body, numbered(*expected, connection->number))))
            body += load.text.length;
    if (!body || !text_after(connection->in.data, "HTTP/1.1 200"))
        return error_new(ERR_FAILED, "wrong reply to request %lu:\n%s", connection->number,
                         connection->in.data);
    buf_consume(&connection->in, connection->in.length);
    return NULL;
}

static Error *open_connection(Connection *connection, int port, int epoll) {
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    connection->fd = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(connection->fd, (struct sockaddr *)&address, sizeof address) < 0)
        return error_errno("connect to port %d", port);
    epoll_ctl(epoll, EPOLL_CTL_ADD, connection->fd, &(struct epoll_event){EPOLLIN, {.ptr = connection}});
    return send_request(connection);
}

static size_t replies(void) {
    return load.latencies.length / sizeof(double);
}

static Error *keep_busy(int epoll, double until_ms) {
    Error *err = NULL;
    while (!err && replies() < load.sent) {
        struct epoll_event ready[64];
        int count = epoll_wait(epoll, ready, COUNT(ready), SILENCE_MS);
        if (!count)
            return error_new(ERR_TIMEOUT, "no reply within %s", duration_text(SILENCE_MS).text);
        for (int i = 0; !err && i < count; i++) {
            Connection *connection = ready[i].data.ptr;
            if (!wire_read(connection->fd, &connection->in))
                return error_new(ERR_UNAVAILABLE, "the server closed a connection");
            const char *body = wire_body(&connection->in);
            if (body)
                err = take_reply(connection, body) ?: (now_ms() < until_ms ? send_request(connection) : NULL);
        }
    }
    return err;
}

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    static Connection connections[MAX_CONNECTIONS];
    long count = argc > 7 ? strtol(argv[4], NULL, 10) : 0;
    if (count < 1 || count > MAX_CONNECTIONS)
        return error_report("load",
                            error_new(ERR_INVALID, "PORT PATH TOKEN CONNECTIONS SECONDS BODY EXPECTED…"));
    load.path = argv[2];
    load.token = argv[3];
    load.headers = getenv("LOAD_HEADERS") ?: "";
    load.body = argv[6];
    load.expected = argv + 7;
    int epoll = epoll_create1(0);
    double began_ms = now_ms();
    Error *err = NULL;
    for (long i = 0; !err && i < count; i++)
        err = open_connection(&connections[i], (int)strtol(argv[1], NULL, 10), epoll);
    if ((err = err ?: keep_busy(epoll, began_ms + strtod(argv[5], NULL) * 1e3)))
        return error_report("load", err);
    double rate = (double)replies() * 1e3 / (now_ms() - began_ms), *ms = (double *)load.latencies.data;
    qsort(ms, replies(), sizeof *ms, by_value);
    printf("{\"requests\": %zu, \"per_second\": %f, \"median_ms\": %f, \"p99_ms\": %f}\n", replies(), rate,
           ms[replies() / 2], ms[replies() * 99 / 100]);
}
