#include "agentd/store/run_search.h"

#include "agentd/store/journal.h"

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

Op *run_search_start(const RunFilter *filter, Then then) {
    Op *all = op_all(true, then);
    const char *before = filter->before ?: "g";
    AUTO(char) raw_text = filter->text ? as_in_json(filter->text) : NULL;
    journal_query_start(op_all_slot(all), filter->thread_id ? in_thread : in_reach, "ssssiiss", before,
                        filter->owner, filter->thread_id, filter->status, (int64_t)filter->top_only,
                        filter->limit, filter->text, raw_text);
    if (!filter->thread_id)
        journal_query_start(op_all_slot(all), OLDEST_IN_REACH, "s", before);
    return all;
}
