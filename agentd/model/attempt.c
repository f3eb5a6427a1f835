#include "agentd/model/attempt.h"

#include "agentd/model/failure.h"
#include "agentd/model/review.h"
#include "agentd/model/sigv4.h"
#include "agentd/model/stream.h"
#include "lib/net/http_client.h"

enum {
    CLOSE_GRACE_MS = 500,
    DENSITY_SAMPLE_TOKENS = 500, /* a smaller prompt is mostly the server's template */
    TEMPLATE_TOKENS = 100,
    DENSITY_LIMIT = 3,
};

typedef struct {
    Op op;
    const Prompt *prompt;
    Stream stream;
    Op *request;
    Soon wind_down;
    struct curl_slist *signed_headers;
} Attempt;

/* Counts that the server did not give are estimated. */
static json_t *usage_so_far(const Attempt *attempt) {
    const Draft *draft = &attempt->stream.draft;
    Tokens tokens = draft->tokens;
    tokens.input = tokens.input ?: attempt->prompt->tokens;
    if (!tokens.output || !draft->whole) {
        int64_t seen = draft_estimate_output(draft);
        tokens.output = MAX(tokens.output, seen);
    }
    return usage_of(attempt->prompt->setup.model, &tokens);
}

static void note_density(json_t *reply, int64_t real, int64_t estimated) {
    if (estimated >= DENSITY_SAMPLE_TOKENS && real - TEMPLATE_TOKENS > estimated)
        json_object_set_new(
            reply, "density",
            json_real(MIN((double)(real - TEMPLATE_TOKENS) / (double)estimated, DENSITY_LIMIT)));
}

static json_t *finished_reply(Attempt *attempt) {
    const Prompt *prompt = attempt->prompt;
    const Protocol *protocol = attempt->stream.protocol;
    Draft *draft = &attempt->stream.draft;
    json_t *reply = draft_reply(draft, prompt->history);
    json_t *native = jget(reply, "error") ? NULL : protocol->native(draft);
    if (native)
        json_object_set_new(
            reply, "native",
            json_pack("{s:O, s:o}", "model", jget(prompt->setup.model, "label"), protocol->name, native));
    if (prompt->plain)
        json_object_set_new(reply, "plain", json_true());
    note_density(reply, draft->tokens.input, prompt->tokens);
    json_object_set_new(reply, "usage", usage_so_far(attempt));
    return reply;
}

static void responded(Error *err, json_t *result, void *user) {
    Attempt *attempt = user;
    AUTO(json_t) response = result;
    soon_clear(&attempt->wind_down);
    if (op_stopped(&attempt->op)) {
        error_free(err);
    } else if (!err && jint(response, "status") / 100 != 2) {
        int64_t wait_ms;
        err = failure_from_response(response, &wait_ms);
        op_finish(&attempt->op, err, wait_ms < 0 ? NULL : json_pack("{s:I}", "wait_ms", (json_int_t)wait_ms));
    } else {
        bool dropped = error_is(err, ERR_UNAVAILABLE) || error_is(err, ERR_TIMEOUT);
        if (dropped && attempt->stream.draft.whole)
            error_free(MOVE(err));
        else
            err = err ?: stream_end(&attempt->stream);
        err = review_reply(&attempt->stream.draft, attempt->prompt, err);
        op_finish(&attempt->op, err, err ? NULL : finished_reply(attempt));
    }
}

/* Letting the response end keeps the connection for the next request, but a server may hold it open. */
static void wind_down(void *user) {
    Attempt *attempt = user;
    if (!op_stopped(attempt->request) && !attempt->request->late)
        op_limit(attempt->request, CLOSE_GRACE_MS,
                 error_new(ERR_UNAVAILABLE, "the stream ended before the reply did"));
}

static Error *data_arrived(const char *data, size_t length, void *user) {
    Attempt *attempt = user;
    Error *err = stream_feed(&attempt->stream, data, length);
    if (attempt->stream.draft.ended)
        soon_set(&attempt->wind_down, wind_down, attempt);
    return err;
}

static void sign(CURL *curl, void *user) {
    Attempt *attempt = user;
    const Setup *setup = &attempt->prompt->setup;
    attempt->signed_headers = sigv4_configure(curl, endpoint_for(setup)->url, jget(setup->model, "aws"));
}

static void attempt_clear(void *self) {
    Attempt *attempt = self;
    if (attempt->op.error && attempt->stream.received) /* here, so that it covers a cancel too */
        attempt->op.result = json_pack("{s:o}", "usage", usage_so_far(attempt));
    stream_clear(&attempt->stream);
    curl_slist_free_all(attempt->signed_headers);
}

Op *attempt_start(const Prompt *prompt, uint64_t idle_ms, Sink sink, Then then) {
    static const OpType type = {.size = sizeof(Attempt), .clear = attempt_clear};
    Attempt *attempt = op_new(&type, then);
    const Endpoint *endpoint = endpoint_for(&prompt->setup);
    attempt->prompt = prompt;
    attempt->stream.protocol = endpoint->protocol;
    attempt->stream.draft.sink = sink;
    Buf body = {0};
    prompt_write(&body, prompt, endpoint);
    HttpRequest request = {
        .url = endpoint->url,
        .headers = endpoint->headers,
        .body = &body,
        .idle_ms = idle_ms,
        .max_bytes = 4 * MIB,
        .on_data = data_arrived,
        .configure = jget(prompt->setup.model, "aws") ? sign : NULL,
    };
    attempt->request = http_start(&request, THEN(attempt, responded));
    return &attempt->op;
}
