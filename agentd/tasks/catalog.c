#include "agentd/tasks/catalog.h"

#include "agentd/api/audit.h"
#include "agentd/api/caller.h"
#include "agentd/api/route.h"
#include "agentd/run/config.h"
#include "agentd/store/journal.h"
#include "agentd/tasks/orders.h"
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
            return error_new(ERR_INVALID, "materials_from: there is no Task \"%s\"", json_string_value(source));
    return NULL;
}

typedef struct {
    Op op;
    Request *request;
    json_t *task;
} Creation;

/* Memory follows the order of the journal's queue, and the reply waits for the disk. */
static void agent_checked(Error *err, json_t *nothing, void *self) {
    Creation *creation = self;
    json_t *task = creation->task;
    json_decref(nothing);
    if ((err = err ?: error_copy(journal_fault())) || op_stopped(&creation->op)) {
        op_finish(&creation->op, err, NULL);
        return;
    }
    creation->request->status = jget(created, jstr(task, "name")) ? 200 : 201;
    remember(task);
    journal_write("INSERT INTO tasks VALUES (?1 ->> 'name', ?1) ON CONFLICT DO UPDATE SET task = ?1", "j", task);
    audit_note(creation->request->caller.name, "task.create", jstr(task, "agent"), jstr(task, "name"), NULL);
    journal_flush_start(shown(task), THEN(creation, op_forward));
}

static void creation_clear(void *self) {
    json_decref(((Creation *)self)->task);
}

static Op *create_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Creation), .clear = creation_clear};
    Creation *creation = op_new(&type, then);
    const char *name = jstr_or(request->body, "name", "");
    creation->request = request;
    Error *err = task_define(name, request->body, &creation->task)
                     ?: check_changeable(name) ?: check_references(creation->task);
    if (err)
        op_finish(&creation->op, err, NULL);
    else
        order_start(jstr(creation->task, "agent"), "check", NULL, THEN(creation, agent_checked));
    return &creation->op;
}

static Op *delete_start(Request *request, Then then) {
    const char *name = request->params[0];
    AUTO(json_t) task = json_share(jget(created, name));
    Error *err = check_changeable(name) ?: task ? error_copy(journal_fault()) : catalog_not_found(name);
    if (err)
        return op_return(err, NULL, then);
    json_object_del(created, name);
    journal_write("DELETE FROM tasks WHERE name = ?", "s", name);
    audit_note(request->caller.name, "task.remove", jstr(task, "agent"), name, NULL);
    return journal_flush_start(shown(task), then);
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
