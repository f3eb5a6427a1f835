#include "agentd/front/tasks/catalog.h"

#include "agentd/api/audit.h"
#include "agentd/api/route.h"
#include "agentd/front/tasks/worker_client.h"
#include "agentd/run/config.h"
#include "agentd/store/journal.h"
#include "lib/base/redact.h"
#include "lib/spec/task.h"

static json_t *created; /* the journal's `tasks`, by name */

static const json_t *declared(void) {
    return jget(jget(config_current()->spec, "tasks"), "declared");
}

static void remember(json_t *task) {
    created = created ?: json_object();
    json_object_set(created, jstr(task, "name"), task);
}

static void loaded(Error *err, json_t *rows, void *op) {
    EACH_ITEM(rows, row)
        remember(jget(row, "task"));
    json_decref(rows);
    op_finish(op, err, NULL);
}

Op *catalog_load_start(Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then);
    journal_query_start((Then){op, loaded, op}, "SELECT task AS task_json FROM tasks ORDER BY rowid", "");
    return op;
}

const json_t *catalog_find(const char *name) {
    const json_t *task = jget(declared(), name) ?: jget(created, name);
    return task && order_can_reach(jstr(task, "agent")) ? task : NULL;
}

static json_t *shown(const json_t *task) {
    AUTO(json_t) copy = json_copy((json_t *)task);
    jset(copy, "source", json_string(jget(declared(), jstr(task, "name")) ? "file" : "created"));
    return redact_json(copy);
}

json_t *catalog_all(void) {
    json_t *all = json_object();
    const json_t *sources[] = {declared(), created};
    for (size_t i = 0; i < COUNT(sources); i++)
        EACH_MEMBER(sources[i], name, task)
            if (catalog_find(name) == task)
                jset(all, name, shown(task));
    return all;
}

Error *catalog_not_found(const char *name) {
    return error_remedy(error_new(ERR_NOT_FOUND, "there is no Task \"%s\"", name), "swarmctl task list");
}

static Op *list_start(Request *request, Then then) {
    AUTO(json_t) all = catalog_all();
    json_t *tasks = json_array();
    EACH_MEMBER(all, name, task)
        if (caller_may_use(&request->caller, jstr(task, "agent")))
            json_array_append(tasks, task);
    return op_return(NULL, json_pack("{s:o}", "tasks", tasks), then);
}

static Op *show_start(Request *request, Then then) {
    const json_t *task = catalog_find(request->params[0]);
    Error *err = task ? caller_check_agent(&request->caller, jstr(task, "agent"))
                      : catalog_not_found(request->params[0]);
    return op_return(err, err ? NULL : shown(task), then);
}

static Error *check_changeable(const char *name) {
    if (!jget(declared(), name))
        return NULL;
    return error_remedy(error_new(ERR_CONFLICT, "the Task %s comes from the agentfile or a package", name),
                        "change it there, or choose another name");
}

static Error *check_references(const json_t *task) {
    if (!order_can_reach(jstr(task, "agent")))
        return error_new(ERR_INVALID, "there is no agent \"%s\"", jstr(task, "agent"));
    EACH_ITEM(jget(task, "materials_from"), source)
        if (!catalog_find(json_string_value(source)))
            return error_new(ERR_INVALID, "materials_from: there is no Task \"%s\"",
                             json_string_value(source));
    return NULL;
}

typedef struct {
    Op op;
    Request *request;
    json_t *task;
} Change;

static void change_clear(void *self) {
    json_decref(((Change *)self)->task);
}

static Change *change_new(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Change), .clear = change_clear};
    Change *change = op_new(&type, then);
    change->request = request;
    return change;
}

static void saved(Error *err, json_t *rows, void *self) {
    Change *change = self;
    json_decref(rows);
    op_finish(&change->op, err, op_stopped(&change->op) ? NULL : shown(change->task));
}

/* The change itself is a queued write, which outlasts a full disk, so the journal comes to agree with memory.
 */
static void answer_when_saved(Change *change, const char *action) {
    audit_note(change->request->caller.name, action, jstr(change->task, "agent"), jstr(change->task, "name"),
               NULL);
    journal_query_start(THEN(change, saved), "DELETE FROM tasks WHERE 0", "");
}

static void agent_checked(Error *err, json_t *nothing, void *self) {
    Change *change = self;
    json_decref(nothing);
    if (err || op_stopped(&change->op)) {
        op_finish(&change->op, err, NULL);
        return;
    }
    change->request->status = jget(created, jstr(change->task, "name")) ? 200 : 201;
    remember(change->task);
    journal_write("INSERT INTO tasks VALUES (?1 ->> 'name', ?1) ON CONFLICT DO UPDATE SET task = ?1", "j",
                  change->task);
    answer_when_saved(change, "task.create");
}

static Op *create_start(Request *request, Then then) {
    Change *change = change_new(request, then);
    const char *name = jstr_or(request->body, "name", "");
    Error *err = task_define(name, request->body, &change->task) ?: check_changeable(name) ?: check_references(change->task);
    if (err)
        op_finish(&change->op, err, NULL);
    else
        order_start(jstr(change->task, "agent"), "check", NULL, THEN(change, agent_checked));
    return &change->op;
}

static Op *delete_start(Request *request, Then then) {
    const char *name = request->params[0];
    Error *err = check_changeable(name) ?: jget(created, name) ? NULL : catalog_not_found(name);
    if (err)
        return op_return(err, NULL, then);
    Change *change = change_new(request, then);
    change->task = json_share(jget(created, name));
    json_object_del(created, name);
    journal_write("DELETE FROM tasks WHERE name = ?", "s", name);
    answer_when_saved(change, "task.remove");
    return &change->op;
}

static const Route list_route = {"GET", "/tasks", ALLOW_ANY_USER, .front_only = true, .start = list_start};
static const Route create_route = {"POST", "/tasks", ALLOW_ADMIN, .front_only = true, .start = create_start};
static const Route show_route = {"GET", "/tasks/{name}", ALLOW_ANY_USER, .front_only = true,
                                 .start = show_start};
static const Route delete_route = {"DELETE", "/tasks/{name}", ALLOW_ADMIN, .front_only = true,
                                   .start = delete_start};
TABLE_ROW(routes, list_route);
TABLE_ROW(routes, create_route);
TABLE_ROW(routes, show_route);
TABLE_ROW(routes, delete_route);
