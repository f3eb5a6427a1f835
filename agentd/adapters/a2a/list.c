/* ListTasks: the caller's own runs on this agent, the latest change of status first. */
#include "agentd/adapters/a2a/call.h"
#include "agentd/run/registry.h"
#include "agentd/store/journal.h"

enum { DEFAULT_PAGE = 50, MAX_PAGE = 100 };

/* ?4 has [number, status, time of that] for each run that has not ended. */
#define MATCHING                                                                                             \
    "WITH live AS MATERIALIZED (SELECT value ->> 0 AS run, value ->> 1 AS state, value ->> 2 AS at FROM "    \
    "json_each(?4)),"                                                                                        \
    " matching AS (SELECT number, ended_record, coalesce(at, ended_ms) AS rank FROM runs LEFT JOIN live ON " \
    "run = number"                                                                                           \
    " WHERE caller = ?1 AND root_trace_id = trace_id AND (?2 IS NULL OR coalesce(thread_id, trace_id) = ?2)" \
    " AND (?3 IS NULL OR ?3 = coalesce(state, status))"                                                      \
    " AND (?5 IS NULL OR rank >= round((julianday(?5) - 2440587.5) * 86400000))) "

static int64_t page_size(const Call *call) {
    return jint_or(call->params, "pageSize", DEFAULT_PAGE);
}

static json_t *listed_task(const Call *call, const json_t *row) {
    const Run *live = map_get(registry_live_runs(), jstr(jget(row, "accepted"), "trace_id"));
    AUTO(json_t) object =
        live ? run_object(&live->state) : run_object_of_records(jget(row, "accepted"), jget(row, "ended"));
    AUTO(json_t) first = json_pack("[O]", jget(row, "accepted"));
    json_t *task = task_of(call, object, live ? live->state.records : first);
    if (!jbool(call->params, "includeArtifacts"))
        json_object_del(task, "artifacts");
    return task;
}

static void rows_read(Error *err, json_t *taken, void *user) {
    AUTO(json_t) results = taken;
    Call *call = user;
    const json_t *totals = json_array_get(json_array_get(results, 0), 0), *rows = json_array_get(results, 1),
                 *last = NULL;
    if (!err && !jint(totals, "time_is_valid"))
        err = error_new(ERR_INVALID, "statusTimestampAfter must be a time such as 2027-01-01T12:00:00Z");
    json_t *tasks = json_array();
    EACH_ITEM(rows, row)
        if ((int64_t)row_index < page_size(call))
            json_array_append_new(tasks, listed_task(call, last = row));
    json_t *next =
        json_array_size(rows) > json_array_size(tasks)
            ? json_textf("%lld.%lld", (long long)jint(last, "rank"), (long long)jint(last, "number"))
            : json_string("");
    call_finish(call, err,
                json_pack("{s:o, s:o, s:I, s:I}", "tasks", tasks, "nextPageToken", next, "pageSize",
                          (json_int_t)page_size(call), "totalSize", (json_int_t)jint(totals, "total")));
}

static Error *read_status(const json_t *given, const char **status) {
    static const char *const statuses[] = {"running", "waiting", "completed", "cancelled", "failed"};
    A2aState state = a2a_state_of(json_string_value(given));
    if (!state)
        return !given || text_is(json_string_value(given), a2a_state_name(A2A_UNKNOWN, false))
                   ? NULL
                   : error_new(ERR_INVALID, "status must be a task state, such as TASK_STATE_WORKING");
    *status = "none"; /* a state that no run takes */
    for (size_t i = 0; i < COUNT(statuses); i++)
        if (task_state(statuses[i]) == state)
            *status = statuses[i];
    return NULL;
}

static Error *read_token(const char *token, int64_t *rank, int64_t *number) {
    if (text_is_blank(token))
        return NULL;
    char *end;
    *rank = strtoll(token, &end, 10);
    *number = *end == '.' ? strtoll(end + 1, &end, 10) : 0;
    return *number > 0 && !*end ? NULL : error_new(ERR_INVALID, "pageToken is not an earlier nextPageToken");
}

static const char *filter(const Call *call, const char *key) {
    return text_is_blank(jstr(call->params, key)) ? NULL : jstr(call->params, key);
}

void list_serve(Call *call) {
    const char *status = NULL;
    int64_t rank = INT64_MAX, number = INT64_MAX;
    Error *err = read_status(jget(call->params, "status"), &status)
                     ?: read_token(filter(call, "pageToken"), &rank, &number);
    if (!err && (page_size(call) < 1 || page_size(call) > MAX_PAGE))
        err = error_new(ERR_INVALID, "pageSize must be from 1 to %d", MAX_PAGE);
    if (err) {
        call_finish(call, err, NULL);
        return;
    }
    AUTO(json_t) live = json_array();
    EACH_ENTRY(Run, registry_live_runs(), run)
        if (!run->state.ended)
            json_array_append_new(live,
                                  json_pack("[I, s, I]", (json_int_t)run->number, state_status(&run->state),
                                            (json_int_t)task_changed_at(run->state.records)));
    const char *caller = call->request->caller.name, *context = filter(call, "contextId"),
               *since = filter(call, "statusTimestampAfter");
    Op *all = op_all(true, THEN(call, rows_read));
    journal_query_start(
        op_all_slot(all),
        MATCHING
        "SELECT count(*) AS total, ?5 IS NULL OR julianday(?5) IS NOT NULL AS time_is_valid FROM matching",
        "sssjs", caller, context, status, live, since);
    journal_query_start(
        op_all_slot(all),
        MATCHING "SELECT number, rank, (SELECT body FROM records WHERE id = number << 32) AS accepted_json,"
                 " (SELECT body FROM records WHERE id = ended_record) AS ended_json"
                 " FROM (SELECT * FROM matching WHERE (rank, number) < (?6, ?7) ORDER BY rank DESC, number "
                 "DESC LIMIT ?8)"
                 " ORDER BY rank DESC, number DESC",
        "sssjsiii", caller, context, status, live, since, rank, number, page_size(call) + 1);
}
