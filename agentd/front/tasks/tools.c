/* The entry agent's tools for Tasks. They act for the user who is talking to it, and for nobody else. */
#include "agentd/api/audit.h"
#include "agentd/front/tasks/catalog.h"
#include "agentd/front/tasks/dispatch.h"
#include "agentd/front/users.h"
#include "agentd/run/run.h"
#include "lib/base/embed.h"

EMBED(task_tools, "agentd/front/tasks/tools.json");

typedef struct {
    Op op;
    const ToolCall *call;
    char *id;
} Starting;

/* Not a peer or a trigger, and not a Task's own step. */
static const char *user_of(const ToolCall *call) {
    const json_t *accepted = call->run->state.accepted;
    const char *caller = jstr(accepted, "caller");
    return text_after(caller, "user:") && !jget(accepted, "workdir") ? caller : NULL;
}

static json_t *tasks_of(const char *user) {
    AUTO(json_t) all = catalog_all();
    json_t *tasks = json_array();
    EACH_MEMBER(all, name, task)
        if (users_may_use(user, jstr(task, "agent")))
            json_array_append_new(
                tasks, json_pack("{s:s, s:O, s:O*, s:O, s:O}", "name", name, "agent", jget(task, "agent"),
                                 "description", jget(task, "description"), "materials_from",
                                 jget(task, "materials_from"), "outputs", jget(task, "outputs")));
    return tasks;
}

static void run_moved(Error *err, json_t *taken, void *self) {
    Starting *starting = self;
    AUTO(json_t) sheet = taken;
    if (!sheet || op_stopped(&starting->op)) {
        op_finish(&starting->op, err ?: error_new(ERR_NOT_FOUND, "the Task run is gone"), NULL);
        return;
    }
    starting->id = starting->id ?: xstrdup(jstr(sheet, "id"));
    if (text_is(dispatch_status(sheet), "running")) {
        sheet_read_start(&dispatches, starting->id, jint(sheet, "version"), THEN(starting, run_moved));
        return;
    }
    AUTO(json_t) run = dispatch_object(sheet);
    if (jget(run, "error"))
        op_finish(
            &starting->op,
            error_wrap(error_from_json(ERR_FAILED, jget(run, "error")), "the Task run %s", starting->id),
            NULL);
    else
        op_finish(&starting->op, NULL,
                  json_pack("{s:s, s:O, s:O*, s:O, s:O}", "id", starting->id, "status", jget(run, "status"),
                            "inputs", jget(run, "inputs"), "outputs", jget(run, "outputs"), "questions",
                            jget(run, "questions")));
}

/* A cancel reaches the Task; a daemon that only stops comes back to it. */
static void starting_clear(void *self) {
    Starting *starting = self;
    if (starting->id && starting->call->run->state.stopping)
        dispatch_stop(starting->id, user_of(starting->call));
    free(starting->id);
}

static Error *check_task(const char *user, const char *name) {
    const json_t *task = catalog_find(name);
    if (!task)
        return error_new(ERR_NOT_FOUND, "there is no Task \"%s\"", name);
    if (users_may_use(user, jstr(task, "agent")))
        return NULL;
    audit_refusal(user, jstr(task, "agent"), name, "the Task's agent is not assigned to this user");
    return error_new(ERR_FORBIDDEN, "this user may not start the Task %s", name);
}

static Op *call_start(const ToolCall *call, Then then) {
    static const OpType type = {.size = sizeof(Starting), .clear = starting_clear};
    const char *user = user_of(call), *name = jstr(call->arguments, "name");
    if (!user)
        return op_return(error_new(ERR_FORBIDDEN, "Tasks are started only for a user who asks for one"), NULL,
                         then);
    if (tool_call_is(call, "list_swarm_tasks"))
        return op_return(NULL, tasks_of(user), then);
    Error *err = check_task(user, name);
    if (err)
        return op_return(err, NULL, then);
    Starting *starting = op_new(&type, then);
    starting->call = call;
    AUTO(json_t) wish = json_pack("{s:s, s:s, s:s, s:O*}", "name", name, "caller", user, "key", call->id,
                                  "yolo", jget(call->run->state.accepted, "yolo"));
    jset(wish, "from", json_share(jget(call->arguments, "from")));
    dispatch_start(wish, NULL, THEN(starting, run_moved));
    return &starting->op;
}

static void offer_tools(Toolset *toolset) {
    toolset_offer_defined(toolset, task_tools, toolset->type->name);
}

static const ToolsetType task_dispatch = {
    .name = "task_dispatch", .open = offer_tools, .call_start = call_start};
TABLE_ROW(toolset_types, task_dispatch);
