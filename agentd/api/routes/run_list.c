/* GET /runs */
#include "agentd/api/paging.h"
#include "agentd/api/router.h"
#include "agentd/run/registry.h"
#include "agentd/store/run_lists.h"

enum { MAX_SEARCH_BYTES = 500 };

typedef struct {
    Op op;
    Agent *agent;
    const Caller *caller;
    RunFilter filter;
    const char *live_status;
    json_t *texts; /* that `filter` points into */
    json_t *runs;
    Id before;
} Listing;

static bool is_of_live_runs(const char *status) {
    return text_is(status, "running") || text_is(status, "waiting") || text_is(status, "unfinished");
}

/* A copy that outlasts the connection. */
static const char *kept_text(Listing *listing, const char *text) {
    if (!text)
        return NULL;
    json_t *copy = json_text(text);
    json_array_append_new(listing->texts, copy);
    return json_string_value(copy);
}

static char *trimmed(const char *text) {
    text += strspn(text, " \t\r\n");
    size_t length = strlen(text);
    while (length && strchr(" \t\r\n", text[length - 1]))
        length--;
    return xstrndup(text, length);
}

static Error *read_filter(const Request *request, Listing *listing) {
    const char *status = kept_text(listing, request_query(request, "status")), *before = NULL;
    AUTO(char) text = request_query(request, "q") ? trimmed(request_query(request, "q")) : NULL;
    listing->live_status = is_of_live_runs(status) ? status : NULL;
    listing->filter = (RunFilter){
        .thread_id = kept_text(listing, request_query(request, "thread_id")),
        .status = listing->live_status ? NULL : status,
        .text = kept_text(listing, text),
        .limit = paging_limit(request),
        .top_only = request_query_flag(request, "top"),
    };
    if (text && strlen(text) > MAX_SEARCH_BYTES)
        return error_new(ERR_INVALID, "q may be up to %d bytes", MAX_SEARCH_BYTES);
    bool only_own = request_query_flag(request, "mine");
    Error *err = paging_before(request, &before);
    listing->filter.owner = request->caller.is_admin && !only_own ? NULL : request->caller.name;
    listing->filter.before = kept_text(listing, before);
    return err;
}

static bool has_status(const Run *run, const char *live_status) {
    return run && !run->state.end &&
           (text_is(live_status, "unfinished") || text_is(live_status, run_status_name(run->state.status)));
}

static bool is_for_caller(const Listing *listing, const RunStart *start) {
    if (!listing->caller->is_admin || !listing->filter.owner)
        return caller_may_see_run(listing->caller, start, listing->agent->name);
    return text_is(start->scope.caller ?: start->caller, listing->filter.owner);
}

static bool live_run_passes(const Listing *listing, const Run *run) {
    const RunFilter *filter = &listing->filter;
    return has_status(run, listing->live_status) &&
           (!filter->before || strcmp(run->trace_id, filter->before) < 0) &&
           is_for_caller(listing, run->state.start) &&
           (!filter->thread_id || text_is(state_thread_id(&run->state), filter->thread_id)) &&
           (!filter->top_only || !run->state.start->root_trace_id);
}

static int newest_first(const void *a, const void *b) {
    return strcmp((*(Run *const *)b)->trace_id, (*(Run *const *)a)->trace_id);
}

static void add_live_runs(Listing *listing) {
    AUTO_BUF found = {0};
    EACH_ENTRY(Run, registry_live_runs(listing->agent), run)
        if (live_run_passes(listing, run))
            buf_add(&found, &run, sizeof run);
    Run **runs = (Run **)found.data;
    size_t count = found.length / sizeof *runs;
    if (count)
        qsort(runs, count, sizeof *runs, newest_first);
    for (size_t i = 0; i < MIN(count, (size_t)listing->filter.limit); i++)
        json_array_append_new(listing->runs, run_object(&runs[i]->state));
}

static void add_stored_run(const ListedRun *row, void *self) {
    Listing *listing = self;
    AUTO(Run) run = registry_listed_run(listing->agent, &row->summary);
    if (run && is_for_caller(listing, run->state.start) &&
        (!listing->live_status || (run->is_live && has_status(run, listing->live_status))))
        json_array_append_new(listing->runs, run_object(&run->state));
}

/* One search looks at a few thousand runs at most, so this goes on until the page is full. */
static void searched(Error *err, json_t *taken_last, void *user) {
    Listing *listing = user;
    AUTO(json_t) last = taken_last;
    bool is_full = json_array_size(listing->runs) >= (size_t)listing->filter.limit;
    if (err || !json_is_string(last) || is_full || op_stopped(&listing->op)) {
        op_finish(&listing->op, err, json_incref(listing->runs));
        return;
    }
    *stpncpy(listing->before.text, json_string_value(last), sizeof listing->before.text - 1) = '\0';
    listing->filter.before = listing->before.text;
    store_runs_search_start(listing->agent->store, &listing->filter, add_stored_run, THEN(listing, searched));
}

static void listing_clear(void *self) {
    Listing *listing = self;
    json_decref(listing->texts);
    json_decref(listing->runs);
}

static Op *own_runs_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Listing), .clear = listing_clear};
    Listing *listing = op_new(&type, then);
    listing->agent = request->agent;
    listing->caller = &request->caller;
    listing->texts = json_array();
    listing->runs = json_array();
    Error *err = read_filter(request, listing);
    bool is_theirs = request->caller.kind == ALLOW_PEER || request_may_use_own_agent(request);
    bool from_memory = listing->live_status && !listing->filter.text;
    if (!err && is_theirs && from_memory)
        add_live_runs(listing);
    if (err || !is_theirs || from_memory)
        op_finish(&listing->op, err, json_incref(listing->runs));
    else
        store_runs_search_start(listing->agent->store, &listing->filter, add_stored_run,
                                THEN(listing, searched));
    return &listing->op;
}

static Op *list_start(Request *request, Then then) {
    Paging paging = {
        .items = "runs", .id = "trace_id", .limit = paging_limit(request), .own_start = own_runs_start};
    bool joined = request_query_flag(request, "all") && request->caller.kind == ALLOW_USER &&
                  request_is_for_swarm(request);
    if (joined)
        return paging_start(request, &paging, true, then);
    unsigned access = request->agent ? ALLOW_USER | ALLOW_PEER : ALLOW_USER;
    Error *err = caller_check_access(&request->caller, access, request_agent_name(request), "/runs");
    if (err)
        return op_return(err, NULL, then);
    if (!request->agent)
        return request->router->hooks->forward_start(request, request_agent_name(request), then);
    return paging_start(request, &paging, false, then);
}

static const Route list = {"GET", "/runs", ALLOW_ANY_USER | ALLOW_PEER, .needs_no_agent = true,
                           .start = list_start};
TABLE_ROW(routes, list);
