/* ListTasks: the caller's own runs on this agent, the latest change of status first. */
#include "agentd/adapters/a2a/call.h"
#include "agentd/run/registry.h"
#include "agentd/store/run_lists.h"

enum { DEFAULT_PAGE = 50, MAX_PAGE = 100 };

typedef struct {
    Op op;
    A2aCall *call;
    int64_t page_size;
    bool includes_artifacts;
    json_t *tasks;
    RunCursor last; /* of those */
    bool has_more;
} Listing;

static json_t *listed_task(const A2aCall *call, const ListedRun *listed) {
    AUTO(Run) run = registry_listed_run(call->request->agent, &listed->summary);
    AUTO(json_t) object = run ? run_object(&run->state) : NULL;
    return run ? a2a_task_of(call, object, &run->state) : NULL;
}

/* One more than a page is asked for, to learn whether there is a next. */
static void add_run(const ListedRun *listed, void *self) {
    Listing *listing = self;
    listing->has_more = (int64_t)json_array_size(listing->tasks) == listing->page_size;
    if (listing->has_more)
        return;
    json_t *task = listed_task(listing->call, listed);
    if (!listing->includes_artifacts)
        json_object_del(task, "artifacts");
    json_array_append_new(listing->tasks, task);
    listing->last = listed->cursor;
}

static void page_read(Error *err, json_t *total, void *self) {
    Listing *listing = self;
    if (!err && !total)
        err = error_new(ERR_INVALID, "statusTimestampAfter must be a time such as 2027-01-01T12:00:00Z");
    json_t *next = listing->has_more ? json_textf("%lld.%lld", (long long)listing->last.changed_ms,
                                                  (long long)listing->last.number)
                                     : json_string("");
    op_finish(&listing->op, err,
              json_pack("{s:o, s:o, s:I, s:o*}", "tasks", MOVE(listing->tasks), "nextPageToken", next,
                        "pageSize", (json_int_t)listing->page_size, "totalSize", total));
}

static Error *read_status(const json_t *given, const char **name) {
    A2aState state = a2a_state_of(json_string_value(given));
    if (!given || text_is(json_string_value(given), a2a_state_name(A2A_UNKNOWN, false)))
        return NULL;
    if (!state)
        return error_new(ERR_INVALID, "status must be a task state, such as TASK_STATE_WORKING");
    *name = "none"; /* unless some run can be in that state */
    for (RunStatus status = RUN_RUNNING; status <= RUN_CANCELLED; status++)
        if (a2a_task_state(status) == state)
            *name = run_status_name(status);
    return NULL;
}

static Error *read_page_token(const char *token, RunCursor *cursor) {
    if (text_is_blank(token))
        return NULL;
    char *end;
    cursor->changed_ms = strtoll(token, &end, 10);
    cursor->number = *end == '.' ? strtoll(end + 1, &end, 10) : 0;
    return cursor->number > 0 && !*end ? NULL
                                       : error_new(ERR_INVALID, "pageToken is not an earlier nextPageToken");
}

static const char *unless_blank(const char *text) {
    return text_is_blank(text) ? NULL : text;
}

static Error *read_params(const json_t *params, Listing *listing, ChangeFilter *filter) {
    listing->page_size = jint_or(params, "pageSize", DEFAULT_PAGE);
    listing->includes_artifacts = jbool(params, "includeArtifacts");
    filter->thread_id = unless_blank(jstr(params, "contextId"));
    filter->changed_since = unless_blank(jstr(params, "statusTimestampAfter"));
    Error *err = read_status(jget(params, "status"), &filter->status)
                     ?: read_page_token(jstr(params, "pageToken"), &filter->after);
    if (!err && (listing->page_size < 1 || listing->page_size > MAX_PAGE))
        err = error_new(ERR_INVALID, "pageSize must be from 1 to %d", MAX_PAGE);
    return err;
}

Op *a2a_list_start(A2aCall *call, Then then) {
    static const OpType type = {.size = sizeof(Listing)};
    const Agent *agent = call->request->agent;
    Listing *listing = op_new(&type, then);
    listing->call = call;
    ChangeFilter filter = {.caller = call->request->caller.name};
    Error *err = read_params(call->params, listing, &filter);
    if (err) {
        op_finish(&listing->op, err, NULL);
        return &listing->op;
    }
    LIST_OF(LiveStatus) live = {0};
    EACH_ENTRY(Run, registry_live_runs(agent), run)
        if (!run->state.end)
            *LIST_ADD(live) = (LiveStatus){run->number, run_status_name(run->state.status),
                                           run->state.questions_changed_ms};
    filter.whole_messages = call->history_length;
    filter.live = live.items;
    filter.live_count = live.count;
    filter.limit = listing->page_size + 1;
    listing->tasks = json_array();
    store_runs_by_change_start(agent->store, &filter, add_run, THEN(listing, page_read));
    free(live.items);
    return &listing->op;
}
