/* GET /runs */
#include "agentd/api/route.h"
#include "agentd/run/registry.h"
#include "agentd/store/run_table.h"

enum { DEFAULT_PAGE = 50, MAX_PAGE = 1000 };

typedef struct {
    Op op;
    int64_t limit;
} Listing;

static Error *read_number(const Request *request, const char *name, int64_t most, int64_t *out) {
    const char *text = exchange_query(request->exchange, name);
    if (text_is_blank(text))
        return NULL;
    char *end;
    int64_t number = strtoll(text, &end, 10);
    if (*end || number < 1 || number > most)
        return error_new(ERR_INVALID, "%s must be a whole number from 1 to %lld", name, (long long)most);
    *out = number;
    return NULL;
}

static bool is_of_live_runs(const char *status) {
    return text_is(status, "running") || text_is(status, "waiting") || text_is(status, "unfinished");
}

static Error *read_filter(const Request *request, RunFilter *filter) {
    const char *status = exchange_query(request->exchange, "status");
    *filter = (RunFilter){
        .caller = request->caller.is_admin ? NULL : request->caller.name,
        .thread_id = exchange_query(request->exchange, "thread_id"),
        .status = text_is_blank(status) ? NULL : status,
        .top_only = text_is(exchange_query(request->exchange, "top"), "true"),
        .before = INT64_MAX,
        .limit = DEFAULT_PAGE,
    };
    if (filter->status && !is_of_live_runs(status) && !text_is(status, "completed") &&
        !text_is(status, "failed") && !text_is(status, "cancelled"))
        return error_new(ERR_INVALID,
                         "status must be running, waiting, unfinished, completed, failed or cancelled");
    return read_number(request, "limit", MAX_PAGE, &filter->limit)
               ?: read_number(request, "before", INT64_MAX, &filter->before);
}

/* Takes `runs`. */
static json_t *page_of(json_t *runs, int64_t limit, int64_t last_number) {
    bool is_full = (int64_t)json_array_size(runs) == limit;
    return json_pack("{s:o, s:o}", "runs", runs, "next",
                     is_full ? json_textf("%lld", (long long)last_number) : json_null());
}

static bool passes(const Run *run, const RunFilter *filter) {
    const RunState *state = &run->state;
    return !state->ended && run->number < filter->before &&
           (text_is(filter->status, "unfinished") || text_is(filter->status, state_status(state))) &&
           (!filter->caller || jstr_is(state->accepted, "caller", filter->caller)) &&
           (!filter->thread_id || text_is(state_thread_id(state), filter->thread_id)) &&
           (!filter->top_only || !jget(state->accepted, "root_trace_id"));
}

static json_t *live_page(const RunFilter *filter) {
    AUTO_BUF found = {0};
    EACH_ENTRY(Run, registry_live_runs(), run)
        if (passes(run, filter))
            buf_add(&found, &run, sizeof run);
    Run *const *oldest_first = (Run **)found.data;
    json_t *runs = json_array();
    int64_t last = 0;
    for (size_t i = found.length / sizeof *oldest_first;
         i-- && (int64_t)json_array_size(runs) < filter->limit;) {
        json_array_append_new(runs, run_object(&oldest_first[i]->state));
        last = oldest_first[i]->number;
    }
    return page_of(runs, filter->limit, last);
}

static void rows_read(Error *err, json_t *rows, void *user) {
    Listing *listing = user;
    json_t *runs = json_array();
    int64_t last = 0;
    EACH_ITEM(rows, row) {
        const Run *live = map_get(registry_live_runs(), jstr(jget(row, "accepted"), "trace_id"));
        json_array_append_new(runs, live ? run_object(&live->state)
                                         : run_object_of_records(jget(row, "accepted"), jget(row, "ended")));
        last = jint(row, "number");
    }
    json_decref(rows);
    op_finish(&listing->op, err, page_of(runs, listing->limit, last));
}

static Op *list_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Listing)};
    RunFilter filter;
    Error *err = read_filter(request, &filter);
    if (err || is_of_live_runs(filter.status))
        return op_return(err, err ? NULL : live_page(&filter), then);
    Listing *listing = op_new(&type, then);
    listing->limit = filter.limit;
    run_table_list_start(&filter, THEN(listing, rows_read));
    return &listing->op;
}

static const Route list = {"GET", "/runs", ALLOW_USER | ALLOW_PEER, .start = list_start};
TABLE_ROW(routes, list);
