/* A collection of documents with a tool that searches it: {name, tool?, strategies, results?, reranker?}. The
 * index is brought up to date at the start and before a search, so nothing watches or polls. */
#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/background_work.h"
#include "agentd/tools/files/path_guard.h"
#include "agentd/tools/rag/rank.h"
#include "agentd/tools/rag/strategy.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

/* Looking at 10,000 documents is trusted for a second, which keeps it a small part of a busy agent's work. */
enum { DOCUMENTS_PER_FRESH_MS = 10, DEFAULT_RESULTS = 15 };

typedef struct Waiter {
    Op op;
    LIST_ENTRY(Waiter) link;
} Waiter;

typedef struct Rag Rag;

/* One strategy's index. */
typedef struct {
    Rag *rag;
    const json_t *strategy;
    bool is_refreshing, was_started;
    uint64_t fresh_until_ms;
    json_t *scanned; /* the last refresh's result */
    LIST_HEAD(, Waiter) waiters;
} Indexer;

struct Rag {
    Toolset toolset;
    Op *work;
    Indexer *indexers;
    size_t count;
};

static const char *type_of(const Indexer *indexer) {
    return jstr(jget(indexer->strategy, "index"), "type");
}

static void log_refresh(const Indexer *indexer, const Error *err, const json_t *scanned) {
    const char *name = jstr(indexer->rag->toolset.config, "name");
    if (err)
        log_warn(NULL, "rag %s (%s): %s", name, type_of(indexer), err->message);
    else if (!indexer->scanned || jint(scanned, "read"))
        log_info(NULL, "rag %s (%s): %lld documents, %lld read", name, type_of(indexer),
                 (long long)jint(scanned, "documents"), (long long)jint(scanned, "read"));
    EACH_ITEM(json_equal(jget(scanned, "skipped"), jget(indexer->scanned, "skipped"))
                  ? NULL
                  : jget(scanned, "skipped"),
              why)
        log_warn(NULL, "rag %s leaves out: %s", name, json_string_value(why) ?: "");
}

static void refreshed(Error *taken_err, json_t *scanned, void *self) {
    AUTO(Error) err = taken_err;
    Indexer *indexer = self;
    if (!op_stopped(indexer->rag->work))
        log_refresh(indexer, err, scanned);
    json_decref(indexer->scanned);
    indexer->scanned = scanned;
    indexer->is_refreshing = false;
    indexer->fresh_until_ms =
        clock_monotonic_ms() + (uint64_t)jint(scanned, "documents") / DOCUMENTS_PER_FRESH_MS;
    Waiter *waiter;
    LIST_FOREACH(waiter, &indexer->waiters, link)
        op_finish(&waiter->op, error_copy(err), NULL);
}

/* It belongs to no call, so a run that is cancelled loses no indexing. */
static void refresh_if_stale(Indexer *indexer) {
    if (indexer->is_refreshing || clock_monotonic_ms() < indexer->fresh_until_ms)
        return;
    indexer->is_refreshing = true;
    strategy_refresh_start(indexer->strategy, !indexer->was_started,
                           (Then){indexer->rag->work, refreshed, indexer});
    indexer->was_started = true;
}

static void waiter_clear(void *self) {
    LIST_REMOVE((Waiter *)self, link);
}

static Op *fresh_start(Indexer *indexer, Then then) {
    static const OpType type = {.size = sizeof(Waiter), .clear = waiter_clear};
    Waiter *waiter = op_new(&type, then);
    LIST_INSERT_HEAD(&indexer->waiters, waiter, link);
    refresh_if_stale(indexer);
    if (!indexer->is_refreshing)
        op_finish(&waiter->op, NULL, NULL);
    return &waiter->op;
}

/* Gives {type, hits} or {type, fault}: the other strategies may still find something. */
typedef struct {
    Op op;
    Indexer *indexer;
    const char *query;
} Lookup;

static void looked_up(Error *taken_err, json_t *hits, void *self) {
    AUTO(Error) err = taken_err;
    Lookup *lookup = self;
    op_finish(&lookup->op, NULL,
              json_pack("{s:s, s:o*, s:o*}", "type", type_of(lookup->indexer), "hits", hits, "fault",
                        err ? json_text(err->message) : NULL));
}

static void look_up(Error *err, json_t *nothing, void *self) {
    Lookup *lookup = self;
    if (err || op_stopped(&lookup->op))
        looked_up(err, NULL, lookup);
    else
        strategy_search_start(lookup->indexer->strategy, lookup->query, THEN(lookup, looked_up));
}

static void lookup_start(Indexer *indexer, const char *query, Then then) {
    static const OpType type = {.size = sizeof(Lookup)};
    Lookup *lookup = op_new(&type, then);
    lookup->indexer = indexer;
    lookup->query = query;
    fresh_start(indexer, THEN(lookup, look_up));
}

typedef struct {
    Op op;
    const ToolCall *call;
    json_t *fused;
    Buf notes;
} Search;

/* What the hits in `text`, if there are any, do not cover. */
static void add_gaps(Buf *text, const Rag *rag) {
    if (!text->length)
        buf_puts(text, "Nothing was found.\n");
    const json_t *scanned = rag->indexers[0].scanned;
    if (scanned && !jint(scanned, "documents"))
        buf_puts(text, "The collection has no documents.\n");
    EACH_ITEM(jget(scanned, "skipped"), why)
        buf_printf(text, "Left out: %s\n", json_string_value(why) ?: "");
}

static void report(Error *taken_err, json_t *taken_hits, void *self) {
    AUTO(Error) err = taken_err;
    AUTO(json_t) reranked = taken_hits;
    Search *search = self;
    const json_t *results = jget(search->call->toolset->config, "results"), *hits = reranked ?: search->fused;
    AUTO_BUF text = {0};
    for (size_t i = 0; i < MIN(json_array_size(hits), (size_t)jint(results, "limit") ?: DEFAULT_RESULTS);
         i++) {
        const json_t *hit = json_array_get(hits, i);
        buf_printf(&text, "[%zu] %s", i + 1, jstr(hit, "path"));
        if (jbool(results, "include_score"))
            buf_printf(&text, " (score %.4f)", jnum(hit, "score"));
        buf_printf(&text, "\n%s\n%s", jstr(hit, "text"), text_ends_with(jstr(hit, "text"), "\n") ? "" : "\n");
    }
    add_gaps(&text, (const Rag *)search->call->toolset);
    buf_puts(&text, buf_text(&search->notes));
    if (err)
        buf_printf(&text, "These results are not reranked: %s\n", err->message);
    op_finish(&search->op, NULL, json_textn(text.data, text.length));
}

/* Before the reranker or the model sees them. A hit's path is from the project, and so may a rule's be. */
static void drop_guarded_hits(Search *search, json_t *lists) {
    const Rag *rag = (const Rag *)search->call->toolset;
    const char *project = jstr_or(jget(rag->indexers[0].strategy, "index"), "project", "/");
    AUTO(json_t) params = json_object();
    path_guard_add_params(params, search->call);
    jset(params, HOST_METHOD_FOLDER, json_text(project));
    AUTO(json_t) named = json_object();
    Omissions omissions = {0};
    EACH_ITEM(lists, list) {
        json_t *kept = json_array();
        EACH_ITEM(jget(list, "hits"), hit) {
            const char *shown = jstr_or(hit, "path", "");
            AUTO(char) path = path_join(project, shown);
            AUTO(char) why = path_guard_by_rules(params, path);
            if (!why) {
                json_array_append(kept, hit);
            } else if (!jget(named, shown)) {
                jset(named, shown, json_true());
                omissions_add(&omissions, shown, why);
            }
        }
        jset(list, "hits", kept);
    }
    bool left_out = omissions.count;
    omissions_report(&omissions, &search->notes);
    buf_puts(&search->notes, left_out ? "\n" : "");
}

static void all_looked_up(Error *err, json_t *taken_lists, void *self) {
    AUTO(json_t) lists = taken_lists;
    Search *search = self;
    const json_t *config = search->call->toolset->config;
    size_t faults = 0;
    EACH_ITEM(lists, list)
        if (jget(list, "fault") && ++faults)
            buf_printf(&search->notes, "The %s search failed: %s\n", jstr(list, "type"), jstr(list, "fault"));
    if (!err && faults == json_array_size(lists))
        err = error_new(ERR_FAILED, "%s", buf_text(&search->notes));
    if (err || op_stopped(&search->op)) {
        op_finish(&search->op, err, NULL);
        return;
    }
    drop_guarded_hits(search, lists);
    search->fused = rank_fuse(lists, jget(config, "results"));
    if (jget(config, "reranker") && json_array_size(search->fused))
        rerank_start(search->call, search->fused, THEN(search, report));
    else
        report(NULL, NULL, search);
}

static void search_clear(void *self) {
    Search *search = self;
    json_decref(search->fused);
    buf_clear(&search->notes);
}

static Op *call_start(const ToolCall *call, Then then) {
    static const OpType type = {.size = sizeof(Search), .clear = search_clear};
    Rag *rag = (Rag *)call->toolset;
    Search *search = op_new(&type, then);
    search->call = call;
    Op *all = op_all(true, THEN(search, all_looked_up));
    for (size_t i = 0; i < rag->count; i++)
        lookup_start(&rag->indexers[i], jstr(call->arguments, "query"), op_all_slot(all));
    return &search->op;
}

static void offer_tool(Toolset *toolset) {
    const json_t *tool = jget(toolset->config, "tool");
    const char *source = jstr(toolset->config, "name"), *name = jstr_or(tool, "name", source);
    AUTO(char) usual = xformat("Search the documents of %s, and get the passages that fit best.", source);
    toolset->instruction = xstrdup(jstr(tool, "instruction"))
                               ?: xformat("## Documents\nLook in the documents with %s before you answer "
                                          "from memory, and name the files that you rely on.",
                                          name);
    json_t *parameters = json_pack("{s:s, s:{s:{s:s, s:s, s:s}}, s:[s]}", "type", "object", "properties",
                                   "query", "type", "string", "pattern", "\\S", "description",
                                   "A question, or the words to look for", "required", "query");
    toolset_offer_one(toolset, tool_new((Tool){.name = name,
                                               .description = jstr_or(tool, "description", usual),
                                               .parameters = parameters,
                                               .effect = EFFECT_READS,
                                               .files = FILES_READ}));
}

static void open_toolset(Toolset *toolset) {
    Rag *rag = (Rag *)toolset;
    const json_t *strategies = jget(toolset->config, "strategies");
    rag->work = background_work_new();
    rag->indexers = xalloc(json_array_size(strategies) * sizeof(Indexer));
    EACH_ITEM(strategies, strategy) {
        rag->indexers[rag->count] = (Indexer){.rag = rag, .strategy = strategy};
        refresh_if_stale(&rag->indexers[rag->count++]);
    }
    offer_tool(toolset);
}

static void free_indexers(void *self) {
    Rag *rag = self;
    for (size_t i = 0; i < rag->count; i++)
        json_decref(rag->indexers[i].scanned);
    free(rag->indexers);
}

static Op *close_start(Toolset *toolset, Then then) {
    return background_work_close_start(((Rag *)toolset)->work, free_indexers, toolset, then);
}

static const ToolsetType rag_toolset = {"rag", sizeof(Rag), open_toolset, call_start, close_start};
TABLE_ROW(toolset_types, rag_toolset);
