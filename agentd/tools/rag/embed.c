#include "agentd/tools/rag/embed.h"

#include "agentd/model/endpoint.h"
#include "agentd/model/failure.h"
#include "agentd/model/usage.h"
#include "agentd/run/budget.h"
#include "agentd/toolhost/toolhost.h"
#include "lib/base/backoff.h"
#include "lib/net/http_client.h"
#include "lib/net/url.h"

enum { ATTEMPTS = 4, MAX_WAIT_MS = 60000, TIMEOUT_MS = 120000, BYTES_PER_TOKEN = 4 };

static const Backoff backoff = {.first_ms = 500, .longest_ms = MAX_WAIT_MS};

typedef struct {
    Op op;
    json_t *model, *body, *params;
    const char *method;
    int64_t bytes;
    unsigned attempts;
} Embedding;

static bool is_gemini(const json_t *model) {
    return jstr_is(model, "protocol", "gemini");
}

static json_t *body_of(const json_t *model, const json_t *texts, const json_t *dimensions) {
    const char *name = jstr(model, "model");
    if (!is_gemini(model)) /* other models refuse `dimensions` */
        return json_pack("{s:s, s:O, s:O*}", "model", name, "input", texts, "dimensions",
                         strstr(name, "text-embedding-3") ? dimensions : NULL);
    json_t *requests = json_array();
    EACH_ITEM(texts, text)
        json_array_append_new(requests,
                              json_pack("{s:s+, s:{s:[{s:O}]}, s:O*}", "model", "models/", name, "content",
                                        "parts", "text", text, "outputDimensionality", dimensions));
    return json_pack("{s:o}", "requests", requests);
}

static void stored(Error *err, json_t *result, void *self) {
    Embedding *embedding = self;
    Tokens tokens = {.input = usage_count(result, "tokens", embedding->bytes / BYTES_PER_TOKEN)};
    AUTO(json_t) usage = usage_of(embedding->model, &tokens);
    if (!op_stopped(&embedding->op))
        budget_spend(jnum(usage, "budget_usd"));
    op_finish(&embedding->op, err, result);
}

static void ask(Error *cancelled, json_t *nothing, void *self);

static void replied(Error *taken_err, json_t *taken_response, void *self) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) response = taken_response;
    Embedding *embedding = self;
    int64_t wait_ms = -1;
    if (op_stopped(&embedding->op))
        return;
    if (!err && jint(response, "status") / 100 == 2) {
        toolhost_feed_start(embedding->method, embedding->params, jstr(response, "body"),
                            json_string_length(jget(response, "body")), THEN(embedding, stored));
        return;
    }
    err = err ?: failure_from_response(response, &wait_ms);
    Failure failure = failure_of(err);
    bool may_pass = failure == FAILURE_PASSING || failure == FAILURE_RATE || failure == FAILURE_LOADING;
    if (may_pass && embedding->attempts < ATTEMPTS && wait_ms <= MAX_WAIT_MS)
        op_sleep(wait_ms < 0 ? backoff_ms(&backoff, embedding->attempts - 1) : (uint64_t)wait_ms,
                 THEN(embedding, ask));
    else
        op_finish(&embedding->op, error_wrap(MOVE(err), "embed with %s", jstr(embedding->model, "label")),
                  NULL);
}

static void ask(Error *cancelled, json_t *nothing, void *self) {
    Embedding *embedding = self;
    const json_t *model = embedding->model;
    error_free(cancelled);
    if (op_stopped(&embedding->op))
        return;
    const char *query = jstr(model, "query");
    AUTO(char) path = is_gemini(model) ? xformat("v1beta/models/%s:batchEmbedContents", jstr(model, "model"))
                                       : xformat("embeddings%s%s", query ? "?" : "", query ?: "");
    AUTO(char) url = url_join(jstr(model, "base_url"), path);
    AUTO(json_t) headers = endpoint_key_headers(model, protocol_of(model));
    embedding->attempts++;
    http_start(
        &(HttpRequest){.url = url, .headers = headers, .json = embedding->body, .timeout_ms = TIMEOUT_MS},
        THEN(embedding, replied));
}

static void embedding_clear(void *self) {
    Embedding *embedding = self;
    json_decref(embedding->model);
    json_decref(embedding->body);
    json_decref(embedding->params);
}

Op *embed_start(const json_t *model, const json_t *texts, const char *method, const json_t *params,
                Then then) {
    static const OpType type = {.size = sizeof(Embedding), .clear = embedding_clear};
    if (!is_gemini(model) && !jstr_is(model, "protocol", "chat") && !jstr_is(model, "protocol", "responses"))
        return op_return(error_new(ERR_INVALID, "%s gives no embeddings", jstr(model, "label")), NULL, then);
    Error *err = config_current() ? budget_check_day(config_current()->settings) : NULL;
    if (err)
        return op_return(err, NULL, then);
    Embedding *embedding = op_new(&type, then);
    embedding->model = json_share(model);
    embedding->body = body_of(model, texts, jget(params, "vector_dimensions"));
    embedding->params = json_share(params);
    embedding->method = method;
    EACH_ITEM(texts, text)
        embedding->bytes += (int64_t)json_string_length(text);
    ask(NULL, NULL, embedding);
    return &embedding->op;
}
