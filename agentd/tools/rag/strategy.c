#include "agentd/tools/rag/strategy.h"

#include "agentd/run/agent.h"
#include "agentd/tools/rag/embed.h"
#include "agentd/tools/rag/index.h"
#include "agentd/tools/rag/summary.h"
#include "lib/base/sequence.h"

/* After one scan, chunks are embedded in rounds, until none lacks a vector. */
typedef struct {
    Sequence sequence;
    Agent *agent;
    const Strategy *strategy;
    Patience patience;
    bool is_first;
    json_t *report;
    PendingChunks round;
} Refresh;

static Op *scan_once(void *self) {
    Refresh *refresh = self;
    if (refresh->report)
        return NULL;
    AUTO(json_t) params =
        index_params(&refresh->strategy->index, json_pack("{s:b}", "is_first", refresh->is_first));
    return toolhost_call_start(rag_scan_method.name, params, NEXT(self));
}

static Op *list_pending(void *self) {
    Refresh *refresh = self;
    const Strategy *strategy = refresh->strategy;
    refresh->patience.retry_ms = refresh->agent->settings->limits.model_retry_timeout_ms;
    refresh->report = refresh->report ?: MOVE(refresh->sequence.last);
    if (!strategy->model || !jbool(refresh->report, "needs_vectors"))
        return sequence_end(self, NULL, MOVE(refresh->report));
    const RagChunks *done = &refresh->round.chunks;
    json_int_t after = done->count ? done->items[done->count - 1].id : 0;
    json_int_t count = strategy->batch_size * strategy->concurrency;
    AUTO(json_t) params =
        index_params(&strategy->index, json_pack("{s:I, s:I}", "after", after, "count", count));
    return toolhost_call_start(rag_pending_method.name, params, NEXT(self));
}

static Op *summarise_pending(void *self) {
    Refresh *refresh = self;
    rows_clear(&pending_chunks_table, &refresh->round);
    Error *err = rows_read(&pending_chunks_table, refresh->sequence.last, &refresh->round);
    if (err || !refresh->round.chunks.count)
        return sequence_end(self, err, err ? NULL : MOVE(refresh->report));
    if (!refresh->strategy->chat_model)
        return NULL;
    return summaries_start(refresh->agent, refresh->strategy, &refresh->patience, &refresh->round.chunks,
                           NEXT(self));
}

static void embed_batch(const Refresh *refresh, const RagChunk *chunks, size_t count, Then then) {
    AUTO(json_t) texts = json_array();
    json_t *hashes = json_array();
    for (size_t i = 0; i < count; i++) {
        json_array_append_new(texts, json_text(chunks[i].summary ?: chunks[i].text));
        json_array_append_new(hashes, json_text(chunks[i].hash));
    }
    embed_start(refresh->agent, refresh->strategy, &refresh->patience, texts, &rag_store_method,
                json_pack("{s:o}", "hashes", hashes), then);
}

static Op *embed_pending(void *self) {
    Refresh *refresh = self;
    const RagChunks *chunks = &refresh->round.chunks;
    size_t batch = (size_t)refresh->strategy->batch_size;
    Op *all = op_all(false, NEXT(self)); /* if one batch fails, the others are paid for, so they go on */
    for (size_t from = 0; from < chunks->count; from += batch)
        embed_batch(refresh, chunks->items + from, MIN(batch, chunks->count - from), op_all_slot(all));
    return sequence_repeat(self, all);
}

static void refresh_clear(void *self) {
    Refresh *refresh = self;
    json_decref(refresh->report);
    rows_clear(&pending_chunks_table, &refresh->round);
}

Op *strategy_refresh_start(Agent *agent, const Strategy *strategy, const Patience *patience, bool is_first,
                           Then then) {
    static Step *const steps[] = {scan_once, list_pending, summarise_pending, embed_pending, NULL};
    Refresh *refresh = sequence_new(sizeof *refresh, refresh_clear, then);
    refresh->agent = agent;
    refresh->strategy = strategy;
    refresh->patience = *patience;
    refresh->is_first = is_first;
    return sequence_run(refresh, steps);
}

Op *strategy_search_start(Agent *agent, const Strategy *strategy, const Patience *patience, const char *query,
                          Then then) {
    if (strategy->model) {
        AUTO(json_t) texts = json_pack("[o]", json_text(query));
        return embed_start(agent, strategy, patience, texts, &rag_nearest_method, json_object(), then);
    }
    AUTO(json_t) params = index_params(&strategy->index, json_pack("{s:o}", "query", json_text(query)));
    return toolhost_call_start(rag_bm25_method.name, params, then);
}
