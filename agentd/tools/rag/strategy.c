#include "agentd/tools/rag/strategy.h"

#include "agentd/tools/rag/embed.h"
#include "agentd/tools/rag/index.h"
#include "agentd/tools/rag/summary.h"

/* The strategy's `index`, with the members of `more`, which is taken. The caller owns it. */
static json_t *params_with(const json_t *strategy, json_t *more) {
    json_object_update_missing(more, jget(strategy, "index"));
    return more;
}

typedef struct {
    Op op;
    const json_t *strategy;
    json_t *scanned;
    json_t *chunks; /* the pending ones at hand */
} Refresh;

static void ask_what_is_pending(Error *err, json_t *ignored, void *self);

static void embed_batch(const json_t *strategy, const json_t *chunks, size_t from, size_t to, Then then) {
    AUTO(json_t) texts = json_array();
    AUTO(json_t) params = params_with(strategy, json_pack("{s:[]}", "hashes"));
    for (size_t i = from; i < MIN(to, json_array_size(chunks)); i++) {
        const json_t *chunk = json_array_get(chunks, i);
        json_array_append(texts, jget(chunk, "summary") ?: jget(chunk, "text"));
        json_array_append(jget(params, "hashes"), jget(chunk, "hash"));
    }
    embed_start(jget(strategy, "model"), texts, rag_store_method.name, params, then);
}

/* Finishes the refresh if it has failed, has been stopped or `is_done`. Takes `err`. */
static bool ends(Refresh *refresh, Error *err, bool is_done) {
    if (!err && !is_done && !op_stopped(&refresh->op))
        return false;
    op_finish(&refresh->op, err, err ? NULL : MOVE(refresh->scanned));
    return true;
}

static void embed_pending(Error *err, json_t *nothing, void *self) {
    Refresh *refresh = self;
    size_t batch = (size_t)jint(refresh->strategy, "batch_size");
    if (ends(refresh, err, false))
        return;
    Op *all = op_all(false, THEN(refresh, ask_what_is_pending)); /* what is paid for is kept */
    for (size_t from = 0; from < json_array_size(refresh->chunks); from += batch)
        embed_batch(refresh->strategy, refresh->chunks, from, from + batch, op_all_slot(all));
}

static void pending_listed(Error *err, json_t *chunks, void *self) {
    Refresh *refresh = self;
    json_decref(refresh->chunks);
    refresh->chunks = chunks;
    if (ends(refresh, err, !json_array_size(chunks)))
        return;
    if (jget(refresh->strategy, "chat_model"))
        summaries_start(refresh->strategy, chunks, THEN(refresh, embed_pending));
    else
        embed_pending(NULL, NULL, refresh);
}

static void ask_what_is_pending(Error *err, json_t *ignored, void *self) {
    Refresh *refresh = self;
    json_decref(ignored);
    if (ends(refresh, err, !jbool(refresh->scanned, "needs_vectors")))
        return;
    const json_t *last = json_array_get(refresh->chunks, json_array_size(refresh->chunks) - 1);
    json_int_t count = jint(refresh->strategy, "batch_size") * jint(refresh->strategy, "concurrency");
    AUTO(json_t) params = params_with(
        refresh->strategy, json_pack("{s:I, s:I}", "after", (json_int_t)jint(last, "id"), "count", count));
    toolhost_call_start(rag_pending_method.name, params, THEN(refresh, pending_listed));
}

static void scanned(Error *err, json_t *result, void *self) {
    ((Refresh *)self)->scanned = result;
    ask_what_is_pending(err, NULL, self);
}

static void refresh_clear(void *self) {
    Refresh *refresh = self;
    json_decref(refresh->scanned);
    json_decref(refresh->chunks);
}

Op *strategy_refresh_start(const json_t *strategy, bool is_first, Then then) {
    static const OpType type = {.size = sizeof(Refresh), .clear = refresh_clear};
    Refresh *refresh = op_new(&type, then);
    refresh->strategy = strategy;
    AUTO(json_t) params = params_with(strategy, json_pack("{s:b}", "is_first", is_first));
    toolhost_call_start(rag_scan_method.name, params, THEN(refresh, scanned));
    return &refresh->op;
}

static void nearest_found(Error *err, json_t *taken_result, void *op) {
    AUTO(json_t) result = taken_result;
    op_finish(op, err, json_incref(jget(result, "hits")));
}

Op *strategy_search_start(const json_t *strategy, const char *query, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    AUTO(json_t) params = params_with(strategy, json_pack("{s:o}", "query", json_text(query)));
    if (!jget(strategy, "model"))
        return toolhost_call_start(rag_bm25_method.name, params, then);
    Op *op = op_new(&type, then);
    AUTO(json_t) texts = json_pack("[O]", jget(params, "query"));
    embed_start(jget(strategy, "model"), texts, rag_nearest_method.name, params,
                (Then){op, nearest_found, op});
    return op;
}
