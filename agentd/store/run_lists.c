#include "agentd/store/run_lists.h"

#include "agentd/store/internal.h"

#define OLDEST_IN_REACH                                                                                      \
    "SELECT trace_id FROM runs WHERE trace_id < ?1 ORDER BY trace_id DESC LIMIT 1 OFFSET 3999"

#define RECORD_AT(id, what) "(SELECT " what " FROM records WHERE id = " id ")"
#define ACCEPTED(what) RECORD_AT("number << 32", what)
#define ENDED(what) RECORD_AT("ended_record", what)
/* The raw record is tried first, with the text as JSON writes it, which spares parsing nearly all. */
#define HAS_TEXT(value) "CASE WHEN has_text(body, ?8) THEN has_text(" value ", ?7) END"

/* clang-format off */
#define SEARCH(range, order)                                                                                 \
    "SELECT " ACCEPTED("body") " AS accepted_json, " ENDED("body") " AS ended_json FROM runs WHERE " range   \
    " AND (?4 IS NULL OR status = ?4) AND (NOT ?5 OR root_trace_id = trace_id)"                              \
    " AND (?2 IS NULL OR caller = ?2 OR (root_trace_id != trace_id"                                          \
    "  AND " ACCEPTED("instr(body ->> 'scope', char(10) || ?2 || char(10))") "))"                            \
    " AND (?7 IS NULL"                                                                                       \
    "  OR " ACCEPTED(HAS_TEXT("printf('%s %s %s %s', trace_id, thread_id, caller, body ->> 'message')"))     \
    "  OR " ENDED(HAS_TEXT("body ->> 'result'")) ")"                                                         \
    " ORDER BY " order " DESC LIMIT ?6"

static const char
    *const in_reach = SEARCH("trace_id < ?1 AND trace_id >= coalesce((" OLDEST_IN_REACH "), '')", "trace_id"),
    /* The plus keeps the planner on the thread's indexes. */
    *const in_thread = SEARCH("(thread_id = ?3 OR (trace_id = ?3 AND thread_id IS NULL)) AND +trace_id < ?1",
                              "+trace_id");
/* clang-format on */

static char *as_in_json(const char *text) {
    AUTO(json_t) string = json_text(text);
    AUTO(char) quoted = json_compact(string);
    return xstrndup(quoted + 1, strlen(quoted) - 2);
}

static json_t *decode_listed(const json_t *rows, const Decoder *decoder) {
    EACH_ITEM(rows, row) {
        ListedRun run = {jget(row, "accepted"), jget(row, "ended"), {jint(row, "rank"), jint(row, "number")}};
        ((ListedRunVisit *)decoder->visit)(&run, decoder->target);
    }
    return json_share(rows);
}

typedef struct {
    Op op;
    size_t limit;
} Search;

static void searched(Error *err, json_t *taken, void *self) {
    Search *search = self;
    AUTO(json_t) results = taken;
    const json_t *last_of_full_page = json_array_get(json_array_get(results, 0), search->limit - 1);
    json_t *before = jget(jget(last_of_full_page, "accepted"), "trace_id") ?: json_array_get(results, 1);
    op_finish(&search->op, err, json_is_string(before) ? json_incref(before) : NULL);
}

Op *store_runs_search_start(Store *store, const RunFilter *filter, ListedRunVisit *visit, Then then) {
    static const OpType type = {.size = sizeof(Search)};
    Search *search = op_new(&type, then);
    search->limit = (size_t)filter->limit;
    Op *all = op_all(true, THEN(search, searched));
    const char *before = filter->before ?: AFTER_EVERY_ID;
    AUTO(char) raw_text = filter->text ? as_in_json(filter->text) : NULL;
    db_queue_query_start(store->journal, VISITOR(decode_listed, visit, then), op_all_slot(all),
                         filter->thread_id ? in_thread : in_reach, "ssssiiss", before, filter->owner,
                         filter->thread_id, filter->status, (int64_t)filter->top_only, filter->limit,
                         filter->text, raw_text);
    if (!filter->thread_id)
        db_queue_query_start(store->journal, as_value, op_all_slot(all), OLDEST_IN_REACH, "s", before);
    return &search->op;
}

/* ?4 has [number, status, time of that] for each run that has not ended. */
#define MATCHING                                                                                             \
    "WITH live AS MATERIALIZED"                                                                              \
    " (SELECT value ->> 0 AS run, value ->> 1 AS state, value ->> 2 AS at FROM json_each(?4)),"              \
    " matching AS (SELECT number, ended_record, coalesce(at, ended_ms) AS rank"                              \
    " FROM runs LEFT JOIN live ON run = number WHERE caller = ?1 AND root_trace_id = trace_id"               \
    " AND (?2 IS NULL OR coalesce(thread_id, trace_id) = ?2) AND (?3 IS NULL OR ?3 = coalesce(state, "       \
    "status))"                                                                                               \
    " AND (?5 IS NULL OR rank >= round((julianday(?5) - 2440587.5) * 86400000))) "

static void counted(Error *err, json_t *taken, void *op) {
    AUTO(json_t) results = taken;
    json_t *total = json_array_get(results, 0);
    op_finish(op, err, json_is_integer(total) ? json_incref(total) : NULL);
}

Op *store_runs_by_change_start(Store *store, const ChangeFilter *filter, ListedRunVisit *visit, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    AUTO(json_t) live = json_array();
    for (const LiveStatus *run = filter->live; run && run < filter->live + filter->live_count; run++)
        json_array_append_new(
            live, json_pack("[I, s, I]", (json_int_t)run->number, run->status, (json_int_t)run->changed_ms));
    RunCursor after = filter->after.number ? filter->after : (RunCursor){INT64_MAX, INT64_MAX};
    Op *op = op_new(&type, then), *all = op_all(true, (Then){op, counted, op});
    db_queue_query_start(
        store->journal, as_value, op_all_slot(all),
        MATCHING "SELECT iif(?5 IS NULL OR julianday(?5) IS NOT NULL, count(*), NULL) FROM matching", "sssjs",
        filter->caller, filter->thread_id, filter->status, live, filter->changed_since);
    db_queue_query_start(
        store->journal, VISITOR(decode_listed, visit, then), op_all_slot(all),
        MATCHING "SELECT number, rank, " ACCEPTED("body") " AS accepted_json, " ENDED(
            "body") " AS ended_json"
                    " FROM (SELECT * FROM matching WHERE (rank, number) < (?6, ?7)"
                    " ORDER BY rank DESC, number DESC LIMIT ?8) ORDER BY rank DESC, number DESC",
        "sssjsiii", filter->caller, filter->thread_id, filter->status, live, filter->changed_since,
        after.changed_ms, after.number, filter->limit);
    return op;
}
