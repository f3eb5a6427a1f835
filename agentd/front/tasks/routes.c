/* The front door's routes for Task runs. */
#include "agentd/api/openapi.h"
#include "agentd/api/paging.h"
#include "agentd/front/tasks/admission.h"
#include "agentd/front/tasks/dispatch.h"
#include "agentd/front/tasks/worker_client.h"
#include "lib/net/body_pipe.h"

DESCRIBE_ROUTES(tasks, "agentd/front/tasks/tasks.api.json");

enum { MAX_CHAIN = 100, CHANGE_WAIT_MS = 30000, STOP_WAIT_MS = 5000 };

/* A request that reads a Task run's state, and then acts on it. */
typedef struct Lookup Lookup;
struct Lookup {
    Op op;
    Request *request;
    void (*act)(Lookup *lookup);
    DispatchState state;
};

static void lookup_clear(void *self) {
    dispatch_state_clear(&((Lookup *)self)->state);
}

static Lookup *lookup_new(Request *request, void (*act)(Lookup *lookup), Then then) {
    static const OpType type = {.size = sizeof(Lookup), .clear = lookup_clear};
    Lookup *lookup = op_new(&type, then);
    lookup->request = request;
    lookup->act = act;
    return lookup;
}

static bool may_see(const Caller *caller, const DispatchState *state) {
    const TaskRunHead *head = &state->head;
    return head->id && caller_owns(caller, head->caller) && caller_may_use(caller, head->task->agent);
}

static void reply(Lookup *lookup) {
    op_finish(&lookup->op, NULL, dispatch_object(&lookup->state));
}

static void state_read(Error *err, json_t *nothing, void *self) {
    Lookup *lookup = self;
    if (error_is(err, ERR_TIMEOUT) && lookup->state.head.id) { /* of a wait for a change */
        error_free(err);
        reply(lookup);
        return;
    }
    if (!err && !may_see(&lookup->request->caller, &lookup->state))
        err = error_remedy(error_new(ERR_NOT_FOUND, "there is no Task run %s", lookup->request->params[0]),
                           "swarmctl task runs");
    if (err || op_stopped(&lookup->op))
        op_finish(&lookup->op, err, NULL);
    else
        lookup->act(lookup);
}

static Op *read_state(Lookup *lookup, const char *id, int64_t after) {
    return dispatch_read_start(lookup->request->front, id, after, &lookup->state, THEN(lookup, state_read));
}

/* POST /tasks/{name}/runs */

/* The list is there even if it is empty. */
static TextList split_at_commas(const char *text) {
    AUTO(char) copy = xstrdup(text);
    TextList list = {xalloc(0), 0};
    for (char *rest = copy, *item; (item = strsep(&rest, ","));)
        if (*item)
            text_list_add(&list, item);
    return list;
}

static Error *check_may_start(const Request *request, const char *name) {
    const Task *task = catalog_find(request->front, name);
    return task ? caller_check_agent(&request->caller, task->agent) : catalog_not_found(name);
}

/* A chain is refused whole, before its first Task runs. */
static Error *check_request(const Request *request, const TaskRequest *wanted) {
    Error *err = check_may_start(request, wanted->name);
    EACH_OF(wanted->then, name)
        err = err ?: check_may_start(request, *name);
    if (!err && wanted->then.count > MAX_CHAIN)
        err = error_new(ERR_INVALID, "a chain is limited to %d Tasks", MAX_CHAIN);
    if (!err && wanted->yolo && !request->caller.is_admin)
        err = error_new(ERR_FORBIDDEN, "only an administrator may use yolo");
    return err;
}

static void admitted(Error *err, json_t *nothing, void *self) {
    Lookup *lookup = self;
    if (err)
        op_finish(&lookup->op, err, NULL);
    else
        reply(lookup);
}

static Op *start(Request *request, Then then) {
    Exchange *exchange = request->exchange;
    const char *given_key = exchange_header(exchange, "Idempotency-Key");
    AUTO(char) key = text_is_blank(given_key) ? NULL : xformat("%s %s", request->caller.name, given_key);
    bool has_body = strtoull(exchange_header(exchange, "Content-Length") ?: "0", NULL, 10) ||
                    exchange_header(exchange, "Transfer-Encoding");
    TaskRequest wanted = {.name = request->params[0],
                          .caller = request->caller.name,
                          .key = key,
                          .yolo = request_query_flag(request, "yolo"),
                          .then = split_at_commas(request_query(request, "then")),
                          .from = split_at_commas(request_query(request, "from")),
                          .upload = has_body ? exchange : NULL};
    Lookup *lookup = lookup_new(request, NULL, then);
    Error *err = check_request(request, &wanted);
    request->status = 202;
    if (err)
        op_finish(&lookup->op, err, NULL);
    else
        admission_start(request->front, &wanted, &lookup->state, THEN(lookup, admitted));
    text_list_clear(&wanted.then);
    text_list_clear(&wanted.from);
    return &lookup->op;
}

static const Route start_route = {
    "POST", "/tasks/{name}/runs", ALLOW_ANY_USER, .front_only = true, .streams_body = true, .start = start};
TABLE_ROW(routes, start_route);

/* GET /task-runs */

typedef struct {
    Op op;
    const Caller *caller;
    json_t *runs;
    int64_t next; /* the `before` of the next page, or 0 */
} Page;

static void add_to_page(const StoredTaskRun *stored, void *self) {
    Page *page = self;
    DispatchState state = {0};
    Error *err = task_state_decode(&dispatch_state_rows, stored->state, stored->definition, &state.head);
    if (err)
        op_finish(&page->op, err, NULL);
    else if (may_see(page->caller, &state))
        json_array_append_new(page->runs, dispatch_object(&state));
    page->next = stored->older;
    dispatch_state_clear(&state);
}

static void page_read(Error *err, json_t *nothing, void *self) {
    Page *page = self;
    json_decref(nothing);
    op_finish(&page->op, err,
              json_pack("{s:o, s:o?}", "runs", MOVE(page->runs), "next",
                        page->next ? json_integer(page->next) : NULL));
}

static Op *list(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Page)};
    Page *page = op_new(&type, then);
    page->caller = &request->caller;
    page->runs = json_array();
    TaskRunFilter filter = {.task = request_query(request, "task"),
                            .caller = request->caller.is_admin ? NULL : request->caller.name,
                            .status = request_query(request, "status"),
                            .before = request_query_number(request, "before"),
                            .limit = paging_limit(request)};
    store_task_runs_list_start(request->front->store, &filter, add_to_page, THEN(page, page_read));
    return &page->op;
}

static const Route list_route = {"GET", "/task-runs", ALLOW_ANY_USER, .front_only = true, .start = list};
TABLE_ROW(routes, list_route);

/* The routes of one run. */

/* Acts again on the next state. Replies instead if the run has settled, or nothing changes for `ms`. */
static void await_change(Lookup *lookup, uint64_t ms) {
    if (lookup->state.settled_ms) {
        reply(lookup);
        return;
    }
    exchange_watch_hangup(lookup->request->exchange);
    op_limit(read_state(lookup, lookup->request->params[0], lookup->state.head.version), ms,
             error_new(ERR_TIMEOUT, "no change"));
}

static void show(Lookup *lookup) {
    int64_t wait_ms = request_query_number(lookup->request, "wait_ms") ?: CHANGE_WAIT_MS;
    if (lookup->state.head.version == request_query_number(lookup->request, "after"))
        await_change(lookup, (uint64_t)MIN(wait_ms, CHANGE_WAIT_MS));
    else
        reply(lookup);
}

static void stop(Lookup *lookup) {
    dispatch_stop(lookup->request->front, lookup->state.head.id, lookup->request->caller.name);
    await_change(lookup, STOP_WAIT_MS);
}

static void log_arrived(Error *err, json_t *log, void *self) {
    Lookup *lookup = self;
    Buf text = {0};
    if (!err) {
        buf_puts(&text, jstr_or(log, "text", ""));
        exchange_add_header(lookup->request->exchange, "X-Content-Type-Options", "nosniff");
        exchange_reply(lookup->request->exchange, 200, "text/plain; charset=utf-8", &text);
    }
    op_finish(&lookup->op, err, log);
}

static void send_log(Lookup *lookup) {
    const TaskRunHead *head = &lookup->state.head;
    WorkRequest request = {.id = head->id, .from = request_query_number(lookup->request, "from")};
    worker_client_ask_start(lookup->request->front, head->task->agent, WORK_LOG, &request,
                            THEN(lookup, log_arrived));
}

static Op *write_outputs(void *self, int fd, Then then) {
    Lookup *lookup = self;
    const TaskRunHead *head = &lookup->state.head;
    return worker_client_outputs_start(lookup->request->front, head->task->agent, head->id,
                                       lookup->request->params[1], fd, then);
}

static void send_outputs(Lookup *lookup) {
    const char *path = lookup->request->params[1];
    AUTO(char) name = path ? xstrdup(basename(path)) : xformat("%s.zip", lookup->state.head.task->name);
    body_send_start(lookup->request->exchange, path ? "application/octet-stream" : "application/zip", name,
                    write_outputs, lookup, THEN(lookup, op_forward));
}

#define TASK_RUN_ROUTE(name, act, method, path)                                                              \
    static Op *name##_start(Request *request, Then then) {                                                   \
        Lookup *lookup = lookup_new(request, act, then);                                                     \
        read_state(lookup, request->params[0], 0);                                                           \
        return &lookup->op;                                                                                  \
    }                                                                                                        \
    static const Route name##_route = {method, path, ALLOW_ANY_USER, .front_only = true,                     \
                                       .start = name##_start};                                               \
    TABLE_ROW(routes, name##_route)

TASK_RUN_ROUTE(show, show, "GET", "/task-runs/{id}");
TASK_RUN_ROUTE(stop, stop, "POST", "/task-runs/{id}/stop");
TASK_RUN_ROUTE(log, send_log, "GET", "/task-runs/{id}/log");
TASK_RUN_ROUTE(outputs, send_outputs, "GET", "/task-runs/{id}/outputs");
TASK_RUN_ROUTE(output, send_outputs, "GET", "/task-runs/{id}/outputs/{path*}");
