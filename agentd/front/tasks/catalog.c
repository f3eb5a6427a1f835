#include "agentd/front/tasks/catalog.h"

#include "agentd/api/route.h"
#include "agentd/audit/audit.h"
#include "agentd/front/tasks/dispatch.h"
#include "agentd/front/tasks/worker_client.h"
#include "lib/base/log.h"
#include "lib/base/redact.h"
#include "lib/base/sequence.h"

static void release_all(Map *tasks) {
    EACH_ENTRY(Task, tasks, task)
        task_release(task);
    map_clear(tasks);
}

/* Takes `task`. */
static void put(Map *tasks, Task *task) {
    task_release(map_get(tasks, task->name));
    map_put(tasks, task->name, task);
}

static void put_definition(Map *tasks, const json_t *definition) {
    Task *task = NULL;
    AUTO(Error) err = task_from_json(definition, &task);
    if (err)
        log_error(NULL, "read a Task: %s", err->message);
    else
        put(tasks, task);
}

/* Brings it up to date with the spec. */
static Catalog *catalog_of(FrontDoor *front) {
    Catalog *catalog = &front->tasks->catalog;
    if (catalog->declarations == front->spec->tasks.declared)
        return catalog;
    json_decref(catalog->declarations);
    catalog->declarations = json_share(front->spec->tasks.declared);
    release_all(&catalog->declared);
    EACH_MEMBER(catalog->declarations, name, definition)
        put_definition(&catalog->declared, definition);
    return catalog;
}

void catalog_clear(Catalog *catalog) {
    release_all(&catalog->declared);
    release_all(&catalog->created);
    json_decref(MOVE(catalog->declarations));
}

Task *catalog_find(FrontDoor *front, const char *name) {
    const Catalog *catalog = catalog_of(front);
    Task *task = map_get(&catalog->declared, name) ?: map_get(&catalog->created, name);
    return task && worker_client_can_reach(front, task->agent) ? task : NULL;
}

Error *catalog_not_found(const char *name) {
    return error_remedy(error_new(ERR_NOT_FOUND, "there is no Task \"%s\"", name), "swarmctl task list");
}

Map catalog_all(FrontDoor *front) {
    const Catalog *catalog = catalog_of(front);
    const Map *parts[] = {&catalog->declared, &catalog->created};
    Map all = {0};
    for (size_t i = 0; i < COUNT(parts); i++)
        EACH_ENTRY(Task, parts[i], task)
            if (catalog_find(front, task->name) == task)
                map_put(&all, task->name, task);
    return all;
}

json_t *catalog_output_paths(FrontDoor *front) {
    Map all = catalog_all(front);
    json_t *paths = json_object();
    EACH_ENTRY(Task, &all, task)
        for (size_t i = 0; i < task->output_count; i++)
            jset(paths, task->outputs[i], json_true());
    map_clear(&all);
    return paths;
}

/* Loading the catalog, or changing one Task of it for a request. */
typedef struct {
    Sequence sequence;
    FrontDoor *front;
    Request *request;
    Task *task;
} Change;

static void change_clear(void *self) {
    task_release(((Change *)self)->task);
}

/* Takes `task`. */
static Op *change_start(FrontDoor *front, Request *request, Task *task, Step *const *steps, Then then) {
    Change *change = sequence_new(sizeof *change, change_clear, then);
    change->front = front;
    change->request = request;
    change->task = task;
    return sequence_run(change, steps);
}

static Op *load_created(void *self) {
    return store_tasks_load_start(((Change *)self)->front->store, NEXT(self));
}

static Op *add_loaded(void *self) {
    Change *change = self;
    EACH_ITEM(change->sequence.last, definition)
        put_definition(&change->front->tasks->catalog.created, definition);
    return NULL;
}

Op *catalog_load_start(FrontDoor *front, Then then) {
    static Step *const steps[] = {load_created, add_loaded, NULL};
    return change_start(front, NULL, NULL, steps, then);
}

/* The routes. */

static bool is_declared(FrontDoor *front, const char *name) {
    return map_get(&catalog_of(front)->declared, name);
}

static json_t *task_object(FrontDoor *front, const Task *task) {
    AUTO(json_t) object = json_copy(task->definition);
    jset(object, "source", json_string(is_declared(front, task->name) ? "file" : "created"));
    return redact_json(object);
}

static Op *list_start(Request *request, Then then) {
    Map all = catalog_all(request->front);
    json_t *tasks = json_array();
    EACH_ENTRY(Task, &all, task)
        if (caller_may_use(&request->caller, task->agent))
            json_array_append_new(tasks, task_object(request->front, task));
    map_clear(&all);
    return op_return(NULL, json_pack("{s:o}", "tasks", tasks), then);
}

static Op *show_start(Request *request, Then then) {
    const Task *task = catalog_find(request->front, request->params[0]);
    Error *err =
        task ? caller_check_agent(&request->caller, task->agent) : catalog_not_found(request->params[0]);
    return op_return(err, err ? NULL : task_object(request->front, task), then);
}

static Error *check_changeable(FrontDoor *front, const char *name) {
    if (!is_declared(front, name))
        return NULL;
    return error_remedy(error_new(ERR_CONFLICT, "the Task %s comes from the agentfile or a package", name),
                        "change it there, or choose another name");
}

static Error *check_references(FrontDoor *front, const Task *task) {
    if (!worker_client_can_reach(front, task->agent))
        return error_new(ERR_INVALID, "there is no agent \"%s\"", task->agent);
    for (size_t i = 0; i < task->materials_from_count; i++)
        if (!catalog_find(front, task->materials_from[i]))
            return error_new(ERR_INVALID, "materials_from: there is no Task \"%s\"", task->materials_from[i]);
    return NULL;
}

/* The change itself is a queued write, which outlasts a full disk, so the store comes to agree with memory.
 */
static Op *audit_and_sync(Change *change, const char *action) {
    request_audit(change->request, action, change->task->agent, change->task->name, NULL);
    return store_front_sync_start(change->front->store, NEXT(change));
}

static Op *check_agent(void *self) {
    Change *change = self;
    return worker_client_ask_start(change->front, change->task->agent, WORK_CHECK, &(WorkRequest){0},
                                   NEXT(self));
}

static Op *save_task(void *self) {
    Change *change = self;
    Map *created = &catalog_of(change->front)->created;
    change->request->status = map_get(created, change->task->name) ? 200 : 201;
    put(created, task_keep(change->task));
    store_task_save(change->front->store, change->task->name, change->task->definition);
    return audit_and_sync(change, "task.create");
}

static Op *remove_task(void *self) {
    Change *change = self;
    map_remove(&catalog_of(change->front)->created, change->task->name);
    task_release(change->task); /* the catalog's reference */
    store_task_remove(change->front->store, change->task->name);
    return audit_and_sync(change, "task.remove");
}

static Op *show_task(void *self) {
    Change *change = self;
    return sequence_end(self, NULL, task_object(change->front, change->task));
}

static Op *create_start(Request *request, Then then) {
    static Step *const steps[] = {check_agent, save_task, show_task, NULL};
    AUTO(json_t) definition = NULL;
    AUTO(Task) task = NULL;
    Error *err = task_define(jstr_or(request->body, "name", ""), request->body, &definition);
    err = err ?: task_from_json(definition, &task);
    err = err ?: check_changeable(request->front, task->name) ?: check_references(request->front, task);
    return err ? op_return(err, NULL, then) : change_start(request->front, request, MOVE(task), steps, then);
}

static Op *delete_start(Request *request, Then then) {
    static Step *const steps[] = {remove_task, show_task, NULL};
    const char *name = request->params[0];
    Task *task = map_get(&catalog_of(request->front)->created, name);
    Error *err = check_changeable(request->front, name);
    if (!err && !task)
        err = catalog_not_found(name);
    return err ? op_return(err, NULL, then)
               : change_start(request->front, request, task_keep(task), steps, then);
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
