#include "agentd/store/run_lists.h"

#include "agentd/store/internal.h"
#include "agentd/store/records.h"
#include "agentd/store/text_search.h"

enum { SEARCH_RUNS = 4000, SEARCH_BYTES = 4 << 20 };

/* A list's work gives {runs: [summary, …], result}. */
static json_t *decode_list(const json_t *list, const Decoder *decoder) {
    EACH_ITEM(jget(list, "runs"), row) {
        ListedRun run = {summary_of(row), {jint(row, "rank"), jint(row, "number")}};
        ((ListedRunVisit *)decoder->visit)(&run, decoder->target);
    }
    return json_share(jget(list, "result"));
}

#define RECORD_AT(id, what) "(SELECT " what " FROM records WHERE id = " id ")"
#define ACCEPTED(what) RECORD_AT("number << 32", what)
#define ENDED(what) RECORD_AT("ended_record", what)
/* A record without blobs is tried as it is stored, with the text as JSON writes it, which spares parsing
 * nearly all. */
#define MAY_HAVE_TEXT "blobs IS NOT NULL OR has_text(body, ?6)"
/* A very long scope is a blob, whose reference starts with the character 26. */
#define MAY_BE_IN_SCOPE                                                                                      \
    "instr(body ->> 'scope', char(10) || ?2 || char(10)) OR unicode(body ->> 'scope') = 26"

/* Gives every run in the range, and whether it may match, so that the caller can count those that do not. */
/* clang-format off */
#define SEARCH(range, order)                                                                                 \
    "SELECT number, trace_id, CASE WHEN (?4 IS NULL OR status = ?4) AND (NOT ?5 OR root_trace_id = trace_id)"\
    " AND (?2 IS NULL OR caller = ?2 OR (root_trace_id != trace_id"                                          \
    "  AND " ACCEPTED(MAY_BE_IN_SCOPE) "))"                                                                  \
    " AND (?6 IS NULL OR " ACCEPTED(MAY_HAVE_TEXT) " OR " ENDED(MAY_HAVE_TEXT) ") THEN 1 END"                \
    " FROM runs WHERE " range " ORDER BY " order " DESC"

static const char
    *const in_journal = SEARCH("trace_id < ?1", "trace_id"),
    /* The plus keeps the planner on the thread's indexes. */
    *const in_thread = SEARCH("(thread_id = ?3 OR (trace_id = ?3 AND thread_id IS NULL)) AND +trace_id < ?1",
                              "+trace_id");
/* clang-format on */

static char *as_in_json(const char *text) {
    AUTO(json_t) string = json_text(text);
    AUTO(char) quoted = json_compact(string);
    return xstrndup(quoted + 1, strlen(quoted) - 2);
}

/* A RunFilter that owns its texts. */
typedef struct {
    char *owner, *thread_id, *status, *text, *before;
    bool top_only;
    size_t limit;
} Search;

static void search_free(void *data) {
    Search *search = data;
    free(search->owner);
    free(search->thread_id);
    free(search->status);
    free(search->text);
    free(search->before);
    free(search);
}

/* Adds the length of what it has looked through to `*bytes`. */
static Error *find_text(Database *db, int64_t number, Needle *needle, size_t *bytes, bool *is_found) {
    AUTO(json_t) read = NULL;
    Error *err = summary_read(db, number, true, &read);
    RunSummary run = summary_of(read);
    const json_t *texts[] = {jget(run.accepted, "trace_id"), jget(run.accepted, "thread_id"),
                             jget(run.accepted, "caller"), jget(run.accepted, "message"),
                             jget(run.ended, "result")};
    *is_found = false;
    for (size_t i = 0; i < COUNT(texts); i++) {
        *bytes += json_string_length(texts[i]);
        *is_found =
            *is_found || needle_is_in(needle, json_string_value(texts[i]), json_string_length(texts[i]));
    }
    return err;
}

static Error *run_search(Database *db, void *data, json_t **out) {
    const Search *search = data;
    AUTO(Needle) needle = search->text ? needle_new(search->text) : NULL;
    AUTO(char) raw_text = search->text ? as_in_json(search->text) : NULL;
    json_t *runs = json_array();
    *out = json_pack("{s:o}", "runs", runs);
    Rows rows = database_select(db, search->thread_id ? in_thread : in_journal, "ssssis", search->before,
                                search->owner, search->thread_id, search->status, (int64_t)search->top_only,
                                raw_text);
    for (size_t seen = 1, bytes = 0; rows_next(&rows); seen++) {
        int64_t number = sqlite3_column_int64(rows.row, 0);
        bool matches = sqlite3_column_int(rows.row, 2);
        if (matches && needle)
            rows.err = find_text(db, number, needle, &bytes, &matches);
        json_t *summary = NULL;
        if (matches && !rows.err)
            rows.err = summary_read(db, number, false, &summary);
        if (summary)
            json_array_append_new(runs, summary);
        bytes += json_string_length(jget(summary_of(summary).ended, "result"));
        if (json_array_size(runs) == search->limit || seen == SEARCH_RUNS || bytes >= SEARCH_BYTES) {
            jset(*out, "result", json_text((const char *)sqlite3_column_text(rows.row, 1)));
            break;
        }
    }
    return rows_end(&rows);
}

Op *store_runs_search_start(Store *store, const RunFilter *filter, ListedRunVisit *visit, Then then) {
    static const DbWork work = {run_search, search_free};
    Search *search = xalloc(sizeof *search);
    *search = (Search){.owner = xstrdup(filter->owner),
                       .thread_id = xstrdup(filter->thread_id),
                       .status = xstrdup(filter->status),
                       .text = xstrdup(filter->text),
                       .before = xstrdup(filter->before ?: AFTER_EVERY_ID),
                       .top_only = filter->top_only,
                       .limit = (size_t)filter->limit};
    return db_queue_read_work_start(store->journal, &work, search, VISITOR(decode_list, visit, then), then);
}

/* A ChangeFilter that owns what it points to. */
typedef struct {
    char *caller, *thread_id, *status, *changed_since;
    char *live; /* JSON: [number, status, time of that] for each run that has not ended */
    RunCursor after;
    int64_t limit;
    bool whole_messages;
} Changes;

static void changes_free(void *data) {
    Changes *changes = data;
    free(changes->caller);
    free(changes->thread_id);
    free(changes->status);
    free(changes->changed_since);
    free(changes->live);
    free(changes);
}

// clang-format off
#define SINCE "coalesce(round((julianday(?5) - 2440587.5) * 86400000), 0)"
#define MATCHING(range)                                                                                      \
    "WITH live AS MATERIALIZED"                                                                              \
    " (SELECT value ->> 0 AS run, value ->> 1 AS state, value ->> 2 AS at FROM json_each(?4)),"              \
    " unended AS (SELECT number, at AS rank FROM live CROSS JOIN runs ON number = run"                       \
    "  WHERE caller = ?1 AND root_trace_id = trace_id AND (?2 IS NULL OR coalesce(thread_id, trace_id) = ?2)"\
    "  AND (?3 IS NULL OR state = ?3) AND at >= " SINCE "),"                                                 \
    " ended AS (SELECT number, ended_ms AS rank FROM runs WHERE " range " AND root_trace_id = trace_id"      \
    "  AND (?3 IS NULL OR status = ?3) AND rank >= " SINCE " AND number NOT IN (SELECT run FROM live)) "
#define COUNT_MATCHES                                                                                        \
    "SELECT iif(?5 IS NULL OR julianday(?5) IS NOT NULL,"                                                    \
    " (SELECT count(*) FROM unended) + (SELECT count(*) FROM ended), NULL) AS total"
#define PAGE_OF_MATCHES                                                                                      \
    "SELECT * FROM unended WHERE (rank, number) < (?6, ?7) UNION ALL SELECT * FROM"                          \
    " (SELECT * FROM ended WHERE (rank, number) < (?6, ?7) ORDER BY rank DESC, number DESC LIMIT ?8)"        \
    " ORDER BY rank DESC, number DESC LIMIT ?8"
#define OF_CALLER MATCHING("caller = ?1")
#define OF_THREAD MATCHING("(thread_id = ?2 OR (trace_id = ?2 AND thread_id IS NULL)) AND +caller = ?1")
// clang-format on

static Error *list_changes(Database *db, void *data, json_t **out) {
    const Changes *changes = data;
    AUTO(json_t) count = NULL;
    AUTO(json_t) page = NULL;
    Error *err = database_query(
        db, &count, changes->thread_id ? OF_THREAD COUNT_MATCHES : OF_CALLER COUNT_MATCHES, "sssss",
        changes->caller, changes->thread_id, changes->status, changes->live, changes->changed_since);
    const json_t *total = jget(json_array_get(count, 0), "total");
    if (total)
        err = database_query(
            db, &page, changes->thread_id ? OF_THREAD PAGE_OF_MATCHES : OF_CALLER PAGE_OF_MATCHES, "sssssiii",
            changes->caller, changes->thread_id, changes->status, changes->live, changes->changed_since,
            changes->after.changed_ms, changes->after.number, changes->limit);
    EACH_ITEM(page, row) {
        AUTO(json_t) summary = NULL;
        err = err ?: summary_read(db, jint(row, "number"), changes->whole_messages, &summary);
        json_object_update(row, summary);
    }
    *out = json_pack("{s:O*, s:O*}", "runs", page, "result", total);
    return err;
}

/* Keeping this index costs each run something, so a journal gets it only with its first such list. SQLite
 * sorts for it in a file, which bounds the memory. Where that fails, lists read the whole table. */
static Error *index_changes(Database *db, void *nothing) {
    error_free(
        database_skip_syncs(db, false)
            ?: database_run_script(db, "PRAGMA temp_store = FILE; CREATE INDEX IF NOT EXISTS runs_by_change"
                                       " ON runs (caller, ended_ms, number, status)"
                                       " WHERE root_trace_id = trace_id AND ended_ms IS NOT NULL"));
    return database_run_script(db, "PRAGMA temp_store = MEMORY");
}

Op *store_runs_by_change_start(Store *store, const ChangeFilter *filter, ListedRunVisit *visit, Then then) {
    static const DbWork work = {list_changes, changes_free};
    if (!filter->thread_id && !store->has_change_index) {
        store->has_change_index = true;
        db_queue_call_start(store->journal, index_changes, NULL, DETACHED);
    }
    AUTO(json_t) live = json_array();
    for (const LiveStatus *run = filter->live; run && run < filter->live + filter->live_count; run++)
        json_array_append_new(
            live, json_pack("[I, s, I]", (json_int_t)run->number, run->status, (json_int_t)run->changed_ms));
    Changes *changes = xalloc(sizeof *changes);
    *changes = (Changes){.caller = xstrdup(filter->caller),
                         .thread_id = xstrdup(filter->thread_id),
                         .status = xstrdup(filter->status),
                         .changed_since = xstrdup(filter->changed_since),
                         .live = json_compact(live),
                         .after = filter->after.number ? filter->after : (RunCursor){INT64_MAX, INT64_MAX},
                         .limit = filter->limit,
                         .whole_messages = filter->whole_messages};
    return db_queue_read_work_start(store->journal, &work, changes, VISITOR(decode_list, visit, then), then);
}
