/* Any page or local program can send to the server, so a request without the right `state` changes nothing.
 */
#include "swarmctl/login/callback.h"

#include <curl/curl.h>
#include <netinet/in.h>
#include <sodium.h>

#include "lib/net/http_server.h"
#include "swarmctl/terminal/output.h"

enum { WAIT_MS = 10 * 60 * 1000, PAGE_SENT_MS = 1000, PASTE_MAX_BYTES = 65536, READ_BYTES = 4096 };

struct CallbackServer {
    const char *state;
    int port;
    Op *waiting;
    Exchange *browser; /* it has brought the answer, and waits for its page */
    Watch input;
    Buf pasted;
};

static json_t *decode(char *text) {
    for (char *at = text; (at = strchr(at, '+'));)
        *at = ' ';
    int length = 0;
    char *plain = curl_easy_unescape(NULL, text, 0, &length);
    json_t *value = json_textn(plain, (size_t)length);
    curl_free(plain);
    return value;
}

/* The parameters in an address, if it is the answer to this sign-in; else NULL. */
static json_t *answer_in(const CallbackServer *server, const char *address) {
    const char *start = strchr(address, '?') ? strchr(address, '?') + 1 : address;
    AUTO(char) query = xstrndup(start, strcspn(start, "# \t\r\""));
    if (*address == '\'' && text_ends_with(query, "'"))
        query[strlen(query) - 1] = '\0';
    AUTO(json_t) answer = json_object();
    for (char *rest = query, *pair; (pair = strsep(&rest, "&"));) {
        const char *name = strsep(&pair, "=");
        if (!pair || !words_have("state code iss error error_description", name))
            continue;
        if (jget(answer, name))
            return NULL;
        jset(answer, name, decode(pair));
    }
    const json_t *state = jget(answer, "state");
    bool is_ours = json_string_length(state) == strlen(server->state) &&
                   !sodium_memcmp(json_string_value(state), server->state, strlen(server->state));
    return is_ours && (jget(answer, "code") || jget(answer, "error")) ? MOVE(answer) : NULL;
}

/* `text` is our own: what a server says is shown only in the terminal. */
static void send_page(Exchange *exchange, int status, const char *text) {
    AUTO_BUF page = {0};
    buf_printf(&page, "<!doctype html><meta charset=\"utf-8\"><title>swarmctl</title><p>%s</p>\n", text);
    exchange_add_header(exchange, "Cache-Control", "no-store");
    exchange_add_header(exchange, "Referrer-Policy", "no-referrer");
    exchange_add_header(exchange, "Content-Security-Policy", "default-src 'none'");
    exchange_reply(exchange, status, "text/html; charset=utf-8", &page);
}

typedef struct {
    CallbackServer *server;
    Exchange *exchange;
} Visit;

static Error *admit(Exchange *exchange, void *user) {
    *(Visit *)exchange_state(exchange) = (Visit){user, exchange};
    return text_is(exchange_method(exchange), "GET") ? NULL : error_new(ERR_METHOD, "only GET is served");
}

static void handle(Exchange *exchange) {
    CallbackServer *server = ((Visit *)exchange_state(exchange))->server;
    bool is_waiting = server->waiting && !op_stopped(server->waiting);
    json_t *answer = is_waiting ? answer_in(server, exchange_target(exchange)) : NULL;
    if (!answer) {
        send_page(exchange, 400, "This is not the answer that swarmctl login is waiting for.");
        return;
    }
    exchange_vouch(exchange);
    server->browser = exchange;
    op_finish(server->waiting, NULL, answer);
}

static void release(void *state) {
    const Visit *visit = state;
    if (visit->server && visit->server->browser == visit->exchange)
        visit->server->browser = NULL;
}

Error *callback_open(int port, const char *state, CallbackServer **out) {
    static const HttpService service = {
        .admit = admit, .handle = handle, .release = release, .state_size = sizeof(Visit)};
    AUTO(char) address = xformat("127.0.0.1:%d", port);
    int fd = -1;
    Error *err = http_listen(address, &fd);
    if (err)
        return error_remedy(err, "free that port, or set another `remote.oauth.callbackPort`");
    struct sockaddr_in bound = {0};
    getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof bound});
    AUTO(CallbackServer) server = xalloc(sizeof *server);
    *server = (CallbackServer){.state = state, .port = ntohs(bound.sin_port)};
    if (!(err = http_serve(fd, &service, server)))
        *out = MOVE(server);
    return err;
}

void callback_close(CallbackServer *server) {
    if (!server)
        return;
    http_serve_stop();
    error_free(AWAIT(NULL, op_sleep(1, AWAITED))); /* for its exchanges to end */
    buf_clear(&server->pasted);
    free(server);
}

int callback_port(const CallbackServer *server) {
    return server->port;
}

static void take_line(CallbackServer *server, size_t length) {
    AUTO(char) line = xstrndup(buf_text(&server->pasted), length);
    buf_consume(&server->pasted, MIN(length + 1, server->pasted.length));
    json_t *answer = answer_in(server, line);
    if (answer)
        op_finish(server->waiting, NULL, answer);
    else if (!text_is_blank(line))
        output_progress(
            "That is not this sign-in's answer. Paste the whole address that the browser ended at.");
}

/* False at the end of the input, after which the browser may still come by itself. */
static bool read_input(CallbackServer *server) {
    Buf *pasted = &server->pasted;
    ssize_t got = read(STDIN_FILENO, buf_reserve(pasted, READ_BYTES), READ_BYTES);
    buf_resize(pasted, pasted->length + (size_t)MAX(got, 0));
    for (const char *end; (end = memchr(buf_text(pasted), '\n', pasted->length));)
        take_line(server, (size_t)(end - pasted->data));
    bool goes_on = got > 0 && pasted->length < PASTE_MAX_BYTES;
    if (!goes_on)
        take_line(server, pasted->length);
    return goes_on;
}

static void input_ready(uint32_t events, void *user) {
    CallbackServer *server = user;
    if (!read_input(server))
        watch_clear(&server->input);
}

Error *callback_wait(CallbackServer *server, bool reads_stdin, json_t **answer) {
    static const OpType type = {.size = sizeof(Op)};
    server->waiting =
        op_limit(op_new(&type, AWAITED), WAIT_MS,
                 error_new(ERR_TIMEOUT, "nobody signed in within %s", duration_text(WAIT_MS).text));
    if (reads_stdin) /* a file cannot be watched, but neither can it hold an answer that is yet to be given */
        watch_set(&server->input, STDIN_FILENO, EPOLLIN, input_ready, server);
    Error *err = AWAIT(answer, server->waiting);
    server->waiting = NULL;
    watch_clear(&server->input);
    return err;
}

void callback_reply(CallbackServer *server, const Error *failure) {
    if (!server || !server->browser)
        return;
    Op *sent = op_sleep(PAGE_SENT_MS, (Then){.parent = exchange_op(server->browser)});
    send_page(server->browser, failure ? 400 : 200,
              failure ? "The sign-in failed. The terminal says why."
                      : "You are signed in. You can close this page.");
    error_free(AWAIT(NULL, sent)); /* the end of the exchange cancels it */
}
