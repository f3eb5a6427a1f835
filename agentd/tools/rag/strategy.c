#include "agentd/tools/rag/strategy.h"

#include "agentd/tools/rag/embed.h"
#include "agentd/tools/rag/index.h"
#include "agentd/tools/rag/summary.h"
#include "lib/base/sequence.h"

/* The strategy's `index`, with the members of `more`, which is taken. The caller owns it. */
static json_t *params_with(const json_t *strategy, json_t *more) {
    json_object_update_missing(more, jget(strategy, "index"));
    return more;
}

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

/* After one scan, chunks are embedded in rounds, until none lacks a vector. */
typedef struct {
    Sequence sequence;
    const json_t *strategy;
    bool is_first;
    json_t *scanned;
    json_t *chunks; /* this round's */
} Refresh;

static Op *scan_once(void *self) {
    Refresh *refresh = self;
    if (refresh->chunks)
        return NULL;
    AUTO(json_t) params = params_with(refresh->strategy, json_pack("{s:b}", "is_first", refresh->is_first));
    return toolhost_call_start(rag_scan_method.name, params, NEXT(self));
}

static Op *list_pending(void *self) {
    Refresh *refresh = self;
    if (!refresh->chunks)
        refresh->scanned = MOVE(refresh->sequence.last);
    if (!jbool(refresh->scanned, "needs_vectors"))
        return sequence_end(self, NULL, MOVE(refresh->scanned));
    const json_t *last = json_array_get(refresh->chunks, json_array_size(refresh->chunks) - 1);
    json_int_t count = jint(refresh->strategy, "batch_size") * jint(refresh->strategy, "concurrency");
    AUTO(json_t) params = params_with(
        refresh->strategy, json_pack("{s:I, s:I}", "after", (json_int_t)jint(last, "id"), "count", count));
    return toolhost_call_start(rag_pending_method.name, params, NEXT(self));
}

static Op *summarise_pending(void *self) {
    Refresh *refresh = self;
    json_decref(refresh->chunks);
    refresh->chunks = MOVE(refresh->sequence.last);
    if (!json_array_size(refresh->chunks))
        return sequence_end(self, NULL, MOVE(refresh->scanned));
    if (!jget(refresh->strategy, "chat_model"))
        return NULL;
    return summaries_start(refresh->strategy, refresh->chunks, NEXT(self));
}

static Op *embed_pending(void *self) {
    Refresh *refresh = self;
    size_t batch = (size_t)jint(refresh->strategy, "batch_size");
    Op *all = op_all(false, NEXT(self)); /* if one batch fails, the others are paid for, so they go on */
    for (size_t from = 0; from < json_array_size(refresh->chunks); from += batch)
        embed_batch(refresh->strategy, refresh->chunks, from, from + batch, op_all_slot(all));
    return sequence_repeat(self, all);
}

static void refresh_clear(void *self) {
    Refresh *refresh = self;
    json_decref(refresh->scanned);
    json_decref(refresh->chunks);
}

Op *strategy_refresh_start(const json_t *strategy, bool is_first, Then then) {
    static Step *const steps[] = {scan_once, list_pending, summarise_pending, embed_pending, NULL};
    Refresh *refresh = sequence_new(sizeof *refresh, refresh_clear, then);
    refresh->strategy = strategy;
    refresh->is_first = is_first;
    return sequence_run(refresh, steps);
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
