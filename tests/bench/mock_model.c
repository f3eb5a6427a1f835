/* A Chat Completions server for benchmarks: `mock_model [PORT]` prints its base URL and serves until killed.
 * The last message chooses the reply, and REST may be another of these:
 *
 *   delay MS REST       the reply to REST, that much later
 *   handoff AGENT REST  transfer_to_agent, with REST as the message
 *   fanout A,B,… REST   transfer_to_agents_parallel, with REST for each
 *   tool NAME JSON      a call of that tool
 *   calls N NAME JSON   N calls of it
 *   tokens N            N words, a chunk each
 *   anything else       "echo MESSAGE.", as is the reply to a tool's result
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/resource.h>

#include "lib/base/file.h"
#include "lib/net/http_server.h"
#include "tests/bench/wire.h"

#define HEAD "HTTP/1.1 200 OK\r\nContent-Type: "
#define OPENING "{\"id\":\"chatcmpl-mock\",\"created\":1700000000,\"model\":\"gpt-4o-mini\",\"object\":"
#define USAGE "\"usage\":{\"prompt_tokens\":100,\"completion_tokens\":10,\"total_tokens\":110}"
#define CHUNK OPENING "\"chat.completion.chunk\",\"choices\":"

enum { ECHO_BYTES = 1000 };

typedef struct {
    int fd;
    Watch watch;
    Timer delay;
    Buf in, out;
} Client;

static json_t *tool_call(const char *name, const json_t *arguments) {
    static unsigned long calls;
    AUTO(char) text = json_compact(arguments);
    return json_pack("[{s:i, s:o, s:s, s:{s:s, s:s}}]", "index", 0, "id", json_textf("call_%lu", ++calls),
                     "type", "function", "function", "name", name, "arguments", text);
}

static json_t *choose_calls(const char *message);

static json_t *many_calls(long count, const char *call) {
    AUTO(char) message = xformat("tool %s", call);
    json_t *calls = json_array();
    for (long index = 0; index < count; index++) {
        AUTO(json_t) one = choose_calls(message);
        jset(json_array_get(one, 0), "index", json_integer(index));
        json_array_extend(calls, one);
    }
    return calls;
}

/* The calls that `message` asks for, or NULL. */
static json_t *choose_calls(const char *message) {
    AUTO(char) copy = xstrdup(message);
    char *rest = copy, *verb = strsep(&rest, " "), *target = strsep(&rest, " ");
    AUTO(json_t) arguments = NULL;
    if (rest && text_is(verb, "tool"))
        return tool_call(target, arguments = json_loads(rest, 0, NULL) ?: json_object());
    if (rest && text_is(verb, "calls"))
        return many_calls(strtol(target, NULL, 10), rest);
    if (rest && text_is(verb, "handoff"))
        return tool_call("transfer_to_agent",
                         arguments = json_pack("{s:s, s:s}", "agent", target, "message", rest));
    if (!rest || !text_is(verb, "fanout"))
        return NULL;
    arguments = json_pack("{s:[]}", "transfers");
    while (target)
        json_array_append_new(jget(arguments, "transfers"),
                              json_pack("{s:s, s:s}", "agent", strsep(&target, ","), "message", rest));
    return tool_call("transfer_to_agents_parallel", arguments);
}

static json_t *choose_pieces(const char *message) {
    const char *count = text_after(message, "tokens ");
    if (!count)
        return json_pack("[s, o, s]", "echo ", json_textn(message, strnlen(message, ECHO_BYTES)), ".");
    json_t *pieces = json_array();
    for (long left = strtol(count, NULL, 10); left > 0; left--)
        json_array_append_new(pieces, json_string("word "));
    return pieces;
}

static void add_event(Buf *out, const char *data) {
    buf_printf(out, "%zx\r\ndata: ", strlen(data) + 8);
    buf_puts(out, data);
    buf_puts(out, "\n\n\r\n");
}

static void add_delta(Buf *out, const char *key, const json_t *value) {
    static Buf data;
    buf_consume(&data, data.length);
    buf_puts(&data, CHUNK "[{\"index\":0,\"finish_reason\":null,\"delta\":{");
    buf_puts(&data, key);
    buf_json(&data, value);
    buf_puts(&data, "}}]}");
    add_event(out, data.data);
}

static void add_stream(Buf *out, const json_t *calls, const json_t *pieces) {
    buf_puts(out, HEAD "text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n");
    add_event(out, CHUNK "[{\"index\":0,\"finish_reason\":null,\"delta\":{\"role\":\"assistant\"}}]}");
    if (calls)
        add_delta(out, "\"tool_calls\":", calls);
    EACH_ITEM(pieces, piece)
        add_delta(out, "\"content\":", piece);
    add_event(out, calls ? CHUNK "[{\"index\":0,\"delta\":{},\"finish_reason\":\"tool_calls\"}]}"
                         : CHUNK "[{\"index\":0,\"delta\":{},\"finish_reason\":\"stop\"}]}");
    add_event(out, CHUNK "[]," USAGE "}");
    add_event(out, "[DONE]");
    buf_puts(out, "0\r\n\r\n");
}

static void add_whole(Buf *out, const json_t *calls, const json_t *pieces) {
    AUTO_BUF text = {0};
    EACH_ITEM(pieces, piece)
        buf_puts(&text, json_string_value(piece));
    AUTO(json_t) message =
        json_pack("{s:s, s:s?, s:O*}", "role", "assistant", "content", text.data, "tool_calls", calls);
    AUTO_BUF body = {0};
    buf_printf(&body,
               OPENING "\"chat.completion\"," USAGE ",\"choices\":[{\"index\":0,\"finish_reason\":\"%s\",",
               calls ? "tool_calls" : "stop");
    buf_puts(&body, "\"message\":");
    buf_json(&body, message);
    buf_puts(&body, "}]}");
    buf_printf(out, HEAD "application/json\r\nContent-Length: %zu\r\n\r\n%s", body.length, body.data);
}

static void send_reply(void *user) {
    Client *client = user;
    error_free(fd_write_all(client->fd, "the client", client->out.data, client->out.length));
    buf_consume(&client->out, client->out.length);
}

static void answer(Client *client, const char *body) {
    AUTO(json_t) request = json_loads(body, 0, NULL);
    const json_t *messages = jget(request, "messages");
    const json_t *last = json_array_get(messages, json_array_size(messages) - 1);
    const char *message =
        jstr(last, "content") ?: jstr_or(json_array_get(jget(last, "content"), 0), "text", "");
    uint64_t delay_ms = 0;
    if (text_after(message, "delay ")) {
        char *rest;
        delay_ms = strtoull(text_after(message, "delay "), &rest, 10);
        message = rest + strspn(rest, " ");
    }
    AUTO(json_t) calls = jstr_is(last, "role", "user") ? choose_calls(message) : NULL;
    AUTO(json_t) pieces = calls ? NULL : choose_pieces(message);
    if (!last)
        buf_puts(&client->out, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
    else
        (jbool(request, "stream") ? add_stream : add_whole)(&client->out, calls, pieces);
    if (delay_ms)
        timer_set(&client->delay, delay_ms, send_reply, client);
    else
        send_reply(client);
}

static void client_ready(uint32_t events, void *user) {
    Client *client = user;
    if (!wire_read(client->fd, &client->in)) {
        watch_clear(&client->watch);
        timer_clear(&client->delay);
        close(client->fd);
        buf_clear(&client->in);
        buf_clear(&client->out);
        free(client);
        return;
    }
    const char *body = wire_body(&client->in);
    if (body) {
        answer(client, body);
        buf_consume(&client->in, client->in.length);
    }
}

static void client_came(uint32_t events, void *listener) {
    int fd = accept(*(int *)listener, NULL, NULL), on = 1;
    if (fd < 0)
        return;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    Client *client = xalloc(sizeof *client);
    client->fd = fd;
    watch_set(&client->watch, fd, EPOLLIN, client_ready, client);
}

int main(int argc, char **argv) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);

    AUTO(char) address = xformat("127.0.0.1:%s", argc > 1 ? argv[1] : "0");
    int listener = -1;
    Error *err = http_listen(address, &listener);
    if (err)
        return error_report("mock_model", err);
    struct sockaddr_in bound = {0};
    getsockname(listener, (struct sockaddr *)&bound, &(socklen_t){sizeof bound});
    printf("http://127.0.0.1:%d/v1\n", ntohs(bound.sin_port));
    fflush(stdout);
    Watch watch = {0};
    watch_set(&watch, listener, EPOLLIN, client_came, &listener);
    loop_run_until(&(bool){false});
}
