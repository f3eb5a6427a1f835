/* The front door's routes for Task runs. */
#include "agentd/api/openapi.h"
#include "agentd/api/paging.h"
#include "agentd/front/tasks/catalog.h"
#include "agentd/front/tasks/dispatch.h"
#include "agentd/front/tasks/worker_client.h"
#include "agentd/store/journal.h"
#include "lib/net/body_pipe.h"

DESCRIBE_ROUTES(tasks, "agentd/front/tasks/tasks.api.json");

enum { MAX_CHAIN = 100, CHANGE_WAIT_MS = 30000, STOP_WAIT_MS = 5000 };

static Error *check_may_start(const Request *request, const char *name) {
    const json_t *task = catalog_find(name);
    return task ? caller_check_agent(&request->caller, jstr(task, "agent")) : catalog_not_found(name);
}

/* A chain is refused whole, before its first Task runs. */
static Error *read_chain(const Request *request, json_t *then) {
    AUTO(char) names = xstrdup(paging_text(request, "then"));
    Error *err = check_may_start(request, request->params[0]);
    for (char *rest = names, *name; !err && (name = strsep(&rest, ","));)
        if (*name && !(err = check_may_start(request, name)))
            json_array_append_new(then, json_string(name));
    if (!err && json_array_size(then) > MAX_CHAIN)
        err = error_new(ERR_INVALID, "a chain is limited to %d Tasks", MAX_CHAIN);
    return err;
}

static json_t *named_runs(const Request *request) {
    AUTO(char) text = xstrdup(paging_text(request, "from"));
    json_t *ids = json_array();
    for (char *rest = text, *id; (id = strsep(&rest, ","));)
        if (*id)
            json_array_append_new(ids, json_text(id));
    return ids;
}

static void give_object(Error *err, json_t *sheet, void *op) {
    op_finish(op, err, sheet ? dispatch_object(sheet) : NULL);
    json_decref(sheet);
}

static Op *start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Exchange *exchange = request->exchange;
    const char *key = exchange_header(exchange, "Idempotency-Key");
    bool yolo = paging_flag(request, "yolo");
    bool has_body = strtoull(exchange_header(exchange, "Content-Length") ?: "0", NULL, 10) ||
                    exchange_header(exchange, "Transfer-Encoding");
    AUTO(json_t) wish = json_pack("{s:o, s:s, s:[]}", "name", json_text(request->params[0]), "caller",
                                  request->caller.name, "then");
    jset(wish, "from", named_runs(request));
    jset(wish, "yolo", yolo ? json_true() : NULL);
    jset(wish, "key", text_is_blank(key) ? NULL : json_textf("%s %s", request->caller.name, key));
    Error *err = read_chain(request, jget(wish, "then"));
    if (!err && yolo && !request->caller.is_admin)
        err = error_new(ERR_FORBIDDEN, "only an administrator may use yolo");
    if (err)
        return op_return(err, NULL, then);
    Op *op = op_new(&type, then);
    request->status = 202;
    dispatch_start(wish, has_body ? exchange : NULL, (Then){op, give_object, op});
    return op;
}

static const Route start_route = {
    "POST", "/tasks/{name}/runs", ALLOW_ANY_USER, .front_only = true, .streams_body = true, .start = start};
TABLE_ROW(routes, start_route);

typedef struct Lookup Lookup;
struct Lookup {
    Op op;
    Request *request;
    void (*act)(Lookup *lookup);
    json_t *sheet;
};

static void lookup_clear(void *self) {
    json_decref(((Lookup *)self)->sheet);
}

static Lookup *lookup_new(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Lookup), .clear = lookup_clear};
    Lookup *lookup = op_new(&type, then);
    lookup->request = request;
    return lookup;
}

static const char *agent_of(const json_t *sheet) {
    return jstr(jget(sheet, "task"), "agent");
}

static bool may_see(const Caller *caller, const json_t *sheet) {
    return sheet && caller_owns(caller, jstr(sheet, "caller")) && caller_may_use(caller, agent_of(sheet));
}

static void page_read(Error *err, json_t *taken, void *self) {
    Lookup *lookup = self;
    AUTO(json_t) rows = taken;
    json_t *runs = json_array(), *next = NULL;
    EACH_ITEM(rows, row) {
        if (may_see(&lookup->request->caller, jget(row, "sheet")))
            json_array_append_new(runs, dispatch_object(jget(row, "sheet")));
        next = jint(row, "has_older") ? jget(row, "number") : NULL;
    }
    op_finish(&lookup->op, err, json_pack("{s:o, s:O?}", "runs", runs, "next", next));
}

static Op *list(Request *request, Then then) {
    Lookup *lookup = lookup_new(request, then);
    journal_query_start(
        THEN(lookup, page_read),
        "SELECT number, " SHEET_COLUMN ", "
        "lead(1) OVER (ORDER BY number DESC) AS has_older FROM task_runs "
        "WHERE number < ?1 AND (?2 IS NULL OR task = ?2) AND (?3 IS NULL OR caller = ?3) "
        "AND (?5 IS NULL OR coalesce(status, 'unfinished') = ?5) ORDER BY number DESC LIMIT ?4",
        "issis", paging_number(request, "before") ?: INT64_MAX, paging_text(request, "task"),
        request->caller.is_admin ? NULL : request->caller.name, paging_limit(request),
        paging_text(request, "status"));
    return &lookup->op;
}

static const Route list_route = {"GET", "/task-runs", ALLOW_ANY_USER, .front_only = true, .start = list};
TABLE_ROW(routes, list_route);

/* A wait that runs out leaves the sheet as it was. */
static void sheet_arrived(Error *err, json_t *sheet, void *self) {
    Lookup *lookup = self;
    if (error_is(err, ERR_TIMEOUT)) {
        error_free(err);
        op_finish(&lookup->op, NULL, dispatch_object(lookup->sheet));
        return;
    }
    json_decref(lookup->sheet);
    lookup->sheet = sheet;
    if (!err && !may_see(&lookup->request->caller, sheet))
        err = error_remedy(error_new(ERR_NOT_FOUND, "there is no Task run %s", lookup->request->params[0]),
                           "swarmctl task runs");
    if (err || op_stopped(&lookup->op))
        op_finish(&lookup->op, err, NULL);
    else
        lookup->act(lookup);
}

static void answer_unless(Lookup *lookup, bool waits, uint64_t ms) {
    const json_t *sheet = lookup->sheet;
    if (!waits || jget(sheet, "settled")) {
        op_finish(&lookup->op, NULL, dispatch_object(sheet));
        return;
    }
    exchange_watch_hangup(lookup->request->exchange);
    op_limit(
        sheet_read_start(&dispatches, jstr(sheet, "id"), jint(sheet, "version"), THEN(lookup, sheet_arrived)),
        ms, error_new(ERR_TIMEOUT, "no change"));
}

static void show(Lookup *lookup) {
    answer_unless(lookup, jint(lookup->sheet, "version") == paging_number(lookup->request, "after"),
                  (uint64_t)MIN(paging_number(lookup->request, "wait_ms") ?: CHANGE_WAIT_MS, CHANGE_WAIT_MS));
}

static void stop(Lookup *lookup) {
    dispatch_stop(jstr(lookup->sheet, "id"), lookup->request->caller.name);
    answer_unless(lookup, true, STOP_WAIT_MS);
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
    AUTO(json_t) order = json_pack("{s:O, s:I}", "id", jget(lookup->sheet, "id"), "from",
                                   (json_int_t)paging_number(lookup->request, "from"));
    order_start(agent_of(lookup->sheet), "log", order, THEN(lookup, log_arrived));
}

static Op *write_outputs(void *self, int fd, Then then) {
    Lookup *lookup = self;
    return order_outputs_start(agent_of(lookup->sheet), jstr(lookup->sheet, "id"), lookup->request->params[1],
                               fd, then);
}

static void send_outputs(Lookup *lookup) {
    const char *path = lookup->request->params[1];
    AUTO(char) name =
        path ? xstrdup(basename(path)) : xformat("%s.zip", jstr(jget(lookup->sheet, "task"), "name"));
    body_send_start(lookup->request->exchange, path ? "application/octet-stream" : "application/zip", name,
                    write_outputs, lookup, THEN(lookup, op_forward));
}

static Op *look_up(Request *request, void (*act)(Lookup *lookup), Then then) {
    Lookup *lookup = lookup_new(request, then);
    lookup->act = act;
    sheet_read_start(&dispatches, request->params[0], 0, THEN(lookup, sheet_arrived));
    return &lookup->op;
}

#define TASK_RUN_ROUTE(name, act, method, path)                                                              \
    static Op *name##_start(Request *request, Then then) {                                                   \
        return look_up(request, act, then);                                                                  \
    }                                                                                                        \
    static const Route name##_route = {method, path, ALLOW_ANY_USER, .front_only = true,                     \
                                       .start = name##_start};                                               \
    TABLE_ROW(routes, name##_route)

TASK_RUN_ROUTE(show, show, "GET", "/task-runs/{id}");
TASK_RUN_ROUTE(stop, stop, "POST", "/task-runs/{id}/stop");
TASK_RUN_ROUTE(log, send_log, "GET", "/task-runs/{id}/log");
TASK_RUN_ROUTE(outputs, send_outputs, "GET", "/task-runs/{id}/outputs");
TASK_RUN_ROUTE(output, send_outputs, "GET", "/task-runs/{id}/outputs/{path*}");
