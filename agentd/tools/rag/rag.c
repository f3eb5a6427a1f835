/* A collection of documents with a tool that searches it. Invariants:
 *
 * - An index is brought up to date at the start and before a search, so nothing watches or polls.
 * - Each strategy has at most one refresh under way. It belongs to the toolset, and searches wait for it.
 * - Path rules drop hits before any model sees them, the reranker included.
 * - A search fails only if every strategy does. Its text says what else went wrong.
 */
#include "agentd/run/waiting.h"
#include "agentd/toolbox/background_work.h"
#include "agentd/tools/files/path_guard.h"
#include "agentd/tools/rag/rank.h"
#include "agentd/tools/rag/strategy.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/sequence.h"

/* Looking at 10,000 documents is trusted for a second, which keeps it a small part of a busy agent's work. */
enum { DOCUMENTS_PER_FRESH_MS = 10, DEFAULT_RESULTS = 15 };

typedef struct Waiter {
    Op op;
    LIST_ENTRY(Waiter) link;
    Patience patience; /* of the run that searches */
    bool was_told;     /* of a wait for a model */
    const struct Indexer *indexer;
    Timer give_up;
} Waiter;

typedef struct Rag Rag;

/* One strategy's index. */
typedef struct Indexer {
    Rag *rag;
    const Strategy *strategy;
    bool is_refreshing, was_started;
    uint64_t fresh_until_ms;
    bool has_report; /* the last refresh worked */
    ScanReport report;
    LIST_HEAD(, Waiter) waiters;
    unsigned model_waits; /* of the refresh */
    char *waits_for;      /* the latest of those, or NULL */
    bool waits_for_rate_limit;
} Indexer;

struct Rag {
    Toolset toolset;
    Op *work;
    Indexer *indexers;
    size_t count;
};

static bool skips_the_same(const ScanReport *one, const ScanReport *other) {
    bool is_same = one->skipped.count == other->skipped.count;
    for (size_t i = 0; is_same && i < one->skipped.count; i++)
        is_same = text_is(one->skipped.items[i], other->skipped.items[i]);
    return is_same;
}

static void log_refresh(const Indexer *indexer, const Error *err, const ScanReport *report) {
    const RagOptions *options = indexer->rag->toolset.own_options;
    const char *name = options->name, *type = indexer->strategy->index.type;
    if (err)
        log_warn(NULL, "rag %s (%s): %s", name, type, err->message);
    else if (!indexer->has_report || report->read)
        log_info(NULL, "rag %s (%s): %lld documents, %lld read", name, type, (long long)report->documents,
                 (long long)report->read);
    if (!skips_the_same(report, &indexer->report))
        EACH_OF(report->skipped, why)
            log_warn(NULL, "rag %s leaves out: %s", name, *why);
}

static void refreshed(Error *failure, json_t *taken_result, void *self) {
    AUTO(json_t) result = taken_result;
    Indexer *indexer = self;
    ScanReport report = {0};
    AUTO(Error) err = failure ?: rows_read(&scan_report_table, result, &report);
    if (!op_stopped(indexer->rag->work))
        log_refresh(indexer, err, &report);
    rows_clear(&scan_report_table, &indexer->report);
    indexer->report = report;
    indexer->has_report = !err;
    indexer->is_refreshing = false;
    indexer->fresh_until_ms = clock_monotonic_ms() + (uint64_t)report.documents / DOCUMENTS_PER_FRESH_MS;
    Waiter *waiter;
    LIST_FOREACH(waiter, &indexer->waiters, link)
        op_finish(&waiter->op, error_copy(err), NULL);
}

/* Whether a search can answer with no model, by words alone. */
static bool has_strategy_without_model(const Rag *rag) {
    for (size_t i = 0; i < rag->count; i++)
        if (!rag->indexers[i].strategy->model)
            return true;
    return false;
}

static Patience search_patience(const Rag *rag, const Run *run) {
    Patience patience = waiting_patience(run);
    if (has_strategy_without_model(rag))
        patience.retry_ms = patience_for_optional_ms(patience.retry_ms);
    return patience;
}

static void stop_waiting(void *self) {
    Waiter *waiter = self;
    op_finish(&waiter->op, error_new(ERR_TIMEOUT, "its index is waiting for %s", waiter->indexer->waits_for),
              NULL);
}

/* A search that waits for the index waits for whatever the refresh does. */
static void tell_waiter(Waiter *waiter, const ModelWait *wait) {
    const Patience *patience = &waiter->patience;
    if (wait)
        patience->on_wait(wait, patience->user);
    if (waiter->was_told)
        patience->on_wait(NULL, patience->user);
    if (!wait)
        timer_clear(&waiter->give_up);
    else if (!waiter->was_told && has_strategy_without_model(waiter->indexer->rag))
        timer_set(&waiter->give_up, (uint64_t)patience->retry_ms, stop_waiting, waiter);
    waiter->was_told = wait != NULL;
}

static void refresh_waits(const ModelWait *wait, void *self) {
    Indexer *indexer = self;
    indexer->model_waits += wait ? 1 : -1;
    if (!wait && indexer->model_waits)
        return;
    free(indexer->waits_for);
    indexer->waits_for = wait ? xstrdup(wait->message) : NULL;
    indexer->waits_for_rate_limit = wait && wait->is_rate_limit;
    Waiter *waiter;
    LIST_FOREACH(waiter, &indexer->waiters, link)
        tell_waiter(waiter, wait);
}

/* It belongs to no call, so a run that is cancelled loses no indexing. */
static void refresh_if_stale(Indexer *indexer) {
    if (indexer->is_refreshing || clock_monotonic_ms() < indexer->fresh_until_ms)
        return;
    indexer->is_refreshing = true;
    Agent *agent = indexer->rag->toolset.agent;
    Patience patience = {.on_wait = refresh_waits, .user = indexer};
    strategy_refresh_start(agent, indexer->strategy, &patience, !indexer->was_started,
                           (Then){indexer->rag->work, refreshed, indexer});
    indexer->was_started = true;
}

static void waiter_clear(void *self) {
    tell_waiter(self, NULL);
    LIST_REMOVE((Waiter *)self, link);
}

static Op *fresh_start(Indexer *indexer, const Run *run, Then then) {
    static const OpType type = {.size = sizeof(Waiter), .clear = waiter_clear};
    Waiter *waiter = op_new(&type, then);
    LIST_INSERT_HEAD(&indexer->waiters, waiter, link);
    waiter->indexer = indexer;
    waiter->patience = search_patience(indexer->rag, run);
    if (indexer->waits_for)
        tell_waiter(waiter, &(ModelWait){indexer->waits_for_rate_limit, indexer->waits_for});
    refresh_if_stale(indexer);
    if (!indexer->is_refreshing)
        op_finish(&waiter->op, NULL, NULL);
    return &waiter->op;
}

/* One strategy's part of a search. It sets `*found`, or else gives why it could not as text, since the other
 * strategies may still find something. */
typedef struct {
    Sequence sequence;
    Indexer *indexer;
    const Run *run;
    const char *query;
    FoundHits *found;
} Lookup;

static Op *await_index(void *self) {
    Lookup *lookup = self;
    return fresh_start(lookup->indexer, lookup->run, NEXT_ANYWAY(self));
}

static Op *query_index(void *self) {
    Lookup *lookup = self;
    if (lookup->sequence.failure)
        return NULL;
    const Indexer *indexer = lookup->indexer;
    Patience patience = search_patience(indexer->rag, lookup->run);
    return strategy_search_start(indexer->rag->toolset.agent, indexer->strategy, &patience, lookup->query,
                                 NEXT_ANYWAY(self));
}

static Op *read_hits(void *self) {
    Lookup *lookup = self;
    AUTO(Error) err = MOVE(lookup->sequence.failure);
    err = err ?: rows_read(&found_hits_table, lookup->sequence.last, lookup->found);
    return sequence_end(self, NULL, err ? json_text(err->message) : NULL);
}

typedef struct {
    Sequence sequence;
    const ToolCall *call;
    Rag *rag;
    FoundHits *found; /* by strategy */
    RagHits ranking;
    Buf notes;
} Search;

static Op *look_up_all(void *self) {
    static Step *const steps[] = {await_index, query_index, read_hits, NULL};
    Search *search = self;
    Op *all = op_all(true, NEXT(self));
    for (size_t i = 0; i < search->rag->count; i++) {
        Lookup *lookup = sequence_new(sizeof *lookup, NULL, op_all_slot(all));
        lookup->indexer = &search->rag->indexers[i];
        lookup->run = search->call->run;
        lookup->query = jstr(search->call->arguments, "query");
        lookup->found = &search->found[i];
        sequence_run(lookup, steps);
    }
    return all;
}

static Op *note_faults(void *self) {
    Search *search = self;
    size_t faults = 0;
    EACH_ITEM(search->sequence.last, fault)
        if (json_is_string(fault)) {
            faults++;
            buf_printf(&search->notes, "The %s search failed: %s\n",
                       search->rag->indexers[fault_index].strategy->index.type, json_string_value(fault));
        }
    if (faults < search->rag->count)
        return NULL;
    return sequence_end(self, error_new(ERR_FAILED, "%s", buf_text(&search->notes)), NULL);
}

/* Before the reranker or the model sees them. A hit's path is from the project, and so may a rule's be. */
static Op *drop_guarded_hits(void *self) {
    Search *search = self;
    const char *project = search->rag->indexers[0].strategy->index.project ?: "/";
    AUTO(json_t) params = json_object();
    path_guard_add_params(params, search->call);
    jset(params, HOST_METHOD_FOLDER, json_text(project));
    AUTO(json_t) named = json_object();
    Omissions omissions = {0};
    for (size_t i = 0; i < search->rag->count; i++) {
        RagHits *hits = &search->found[i].hits;
        size_t kept = 0;
        EACH_OF(*hits, hit) {
            AUTO(char) path = path_join(project, hit->path);
            AUTO(char) why = path_guard_by_rules(params, path);
            if (!why) {
                hits->items[kept++] = *hit;
                continue;
            }
            if (!jget(named, hit->path))
                omissions_add(&omissions, hit->path, why);
            jset(named, hit->path, json_true());
            rows_clear(&hit_table, hit);
        }
        hits->count = kept;
    }
    bool left_out = omissions.count;
    omissions_report(&omissions, &search->notes);
    buf_puts(&search->notes, left_out ? "\n" : "");
    return NULL;
}

static Op *rank_hits(void *self) {
    Search *search = self;
    const RagOptions *options = search->rag->toolset.own_options;
    search->ranking = rank_fuse(options, search->found);
    if (!options->reranker || !search->ranking.count)
        return NULL;
    return rerank_start(search->call, &search->ranking, NEXT_ANYWAY(self));
}

/* What the hits in `text`, if there are any, do not cover. */
static void add_gaps(Buf *text, const Indexer *indexer) {
    if (!text->length)
        buf_puts(text, "Nothing was found.\n");
    if (indexer->has_report && !indexer->report.documents)
        buf_puts(text, "The collection has no documents.\n");
    EACH_OF(indexer->report.skipped, why)
        buf_printf(text, "Left out: %s\n", *why);
}

static Op *report(void *self) {
    Search *search = self;
    const RagOptions *options = search->rag->toolset.own_options;
    size_t limit = (size_t)options->results.limit ?: DEFAULT_RESULTS;
    AUTO_BUF text = {0};
    for (size_t i = 0; i < MIN(search->ranking.count, limit); i++) {
        const RagHit *hit = &search->ranking.items[i];
        buf_printf(&text, "[%zu] %s", i + 1, hit->path);
        if (options->results.include_score)
            buf_printf(&text, " (score %.4f)", hit->score);
        buf_printf(&text, "\n%s\n%s", hit->text, text_ends_with(hit->text, "\n") ? "" : "\n");
    }
    add_gaps(&text, &search->rag->indexers[0]);
    buf_puts(&text, buf_text(&search->notes));
    if (search->sequence.failure)
        buf_printf(&text, "These results are not reranked: %s\n", search->sequence.failure->message);
    return sequence_end(self, NULL, json_textn(text.data, text.length));
}

static void search_clear(void *self) {
    Search *search = self;
    for (size_t i = 0; i < search->rag->count; i++)
        rows_clear(&found_hits_table, &search->found[i]);
    free(search->found);
    free(search->ranking.items);
    buf_clear(&search->notes);
}

static Op *call_start(const ToolCall *call, Then then) {
    static Step *const steps[] = {look_up_all, note_faults, drop_guarded_hits, rank_hits, report, NULL};
    Search *search = sequence_new(sizeof *search, search_clear, then);
    search->call = call;
    search->rag = (Rag *)call->toolset;
    search->found = xalloc(search->rag->count * sizeof *search->found);
    return sequence_run(search, steps);
}

static void offer_tool(Toolset *toolset) {
    const RagOptions *options = toolset->own_options;
    const char *name = options->tool.name ?: options->name;
    AUTO(char) usual =
        xformat("Search the documents of %s, and get the passages that fit best.", options->name);
    toolset->instruction = xstrdup(options->tool.instruction)
                               ?: xformat("## Documents\nLook in the documents with %s before you answer "
                                          "from memory, and name the files that you rely on.",
                                          name);
    json_t *parameters = json_pack("{s:s, s:{s:{s:s, s:s, s:s}}, s:[s]}", "type", "object", "properties",
                                   "query", "type", "string", "pattern", "\\S", "description",
                                   "A question, or the words to look for", "required", "query");
    toolset_offer_one(toolset, tool_new((Tool){.name = name,
                                               .description = options->tool.description ?: usual,
                                               .parameters = parameters,
                                               .effect = EFFECT_READS,
                                               .files = FILES_READ}));
}

static void open_toolset(Toolset *toolset) {
    Rag *rag = (Rag *)toolset;
    const RagOptions *options = toolset->own_options;
    rag->work = background_work_new();
    rag->indexers = xalloc(options->strategies.count * sizeof(Indexer));
    EACH_OF(options->strategies, strategy) {
        rag->indexers[rag->count] = (Indexer){.rag = rag, .strategy = strategy};
        refresh_if_stale(&rag->indexers[rag->count++]);
    }
    offer_tool(toolset);
}

static void free_indexers(void *self) {
    Rag *rag = self;
    for (size_t i = 0; i < rag->count; i++)
        rows_clear(&scan_report_table, &rag->indexers[i].report);
    free(rag->indexers);
}

static Op *close_start(Toolset *toolset, Then then) {
    return background_work_close_start(((Rag *)toolset)->work, free_indexers, toolset, then);
}

static const ToolsetType rag_toolset = {.name = "rag",
                                        .size = sizeof(Rag),
                                        .open = open_toolset,
                                        .call_start = call_start,
                                        .close_start = close_start,
                                        .own_options = &rag_options_table};
TABLE_ROW(toolset_types, rag_toolset);
