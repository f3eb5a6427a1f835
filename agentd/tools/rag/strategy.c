#include "agentd/tools/rag/strategy.h"

#include "agentd/tools/rag/embed.h"
#include "agentd/tools/rag/index.h"

/* The strategy's `index`, with the members of `more`, which is taken. The caller owns it. */
static json_t *params_with(const json_t *strategy, json_t *more) {
    json_object_update_missing(more, jget(strategy, "index"));
    return more;
}

typedef struct {
    Op op;
    const json_t *strategy;
    json_t *scanned;
    int64_t last_chunk;
} Refresh;

static void ask_what_is_pending(Error *err, json_t *ignored, void *self);

static void embed_batch(const json_t *strategy, const json_t *chunks, size_t from, size_t to, Then then) {
    AUTO(json_t) texts = json_array();
    AUTO(json_t) params = params_with(strategy, json_pack("{s:[]}", "hashes"));
    for (size_t i = from; i < MIN(to, json_array_size(chunks)); i++) {
        json_array_append(texts, jget(json_array_get(chunks, i), "text"));
        json_array_append(jget(params, "hashes"), jget(json_array_get(chunks, i), "hash"));
    }
    embed_start(jget(strategy, "model"), texts, rag_store_method.name, params, then);
}

static void embed_pending(Error *err, json_t *taken_chunks, void *self) {
    AUTO(json_t) chunks = taken_chunks;
    Refresh *refresh = self;
    size_t count = json_array_size(chunks), batch = (size_t)jint(refresh->strategy, "batch_size");
    if (err || !count || op_stopped(&refresh->op)) {
        op_finish(&refresh->op, err, err ? NULL : MOVE(refresh->scanned));
        return;
    }
    refresh->last_chunk = jint(json_array_get(chunks, count - 1), "id");
    Op *all = op_all(false, THEN(refresh, ask_what_is_pending)); /* what is paid for is kept */
    for (size_t from = 0; from < count; from += batch)
        embed_batch(refresh->strategy, chunks, from, from + batch, op_all_slot(all));
}

static void ask_what_is_pending(Error *err, json_t *ignored, void *self) {
    Refresh *refresh = self;
    json_decref(ignored);
    if (err || op_stopped(&refresh->op) || !jbool(refresh->scanned, "needs_vectors")) {
        op_finish(&refresh->op, err, err ? NULL : MOVE(refresh->scanned));
        return;
    }
    json_int_t count = jint(refresh->strategy, "batch_size") * jint(refresh->strategy, "concurrency");
    AUTO(json_t) params = params_with(
        refresh->strategy, json_pack("{s:I, s:I}", "after", (json_int_t)refresh->last_chunk, "count", count));
    toolhost_call_start(rag_pending_method.name, params, THEN(refresh, embed_pending));
}

static void scanned(Error *err, json_t *result, void *self) {
    ((Refresh *)self)->scanned = result;
    ask_what_is_pending(err, NULL, self);
}

static void refresh_clear(void *self) {
    json_decref(((Refresh *)self)->scanned);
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
