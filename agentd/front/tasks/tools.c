/* The entry agent's tools for Tasks. They act for the user who is talking to it, and for nobody else. */
#include "agentd/audit/audit.h"
#include "agentd/front/accounts.h"
#include "agentd/front/tasks/admission.h"
#include "agentd/front/tasks/dispatch.h"
#include "agentd/run/run.h"
#include "lib/base/embed.h"
#include "lib/spec/principal.h"

EMBED(task_tools, "agentd/front/tasks/tools.json");

typedef struct {
    Op op;
    const ToolCall *call;
    FrontDoor *front;
    char *id; /* of the Task run, once it has begun */
    DispatchState state;
} Starting;

/* NULL for a peer, a trigger, or a Task's own step. */
static const char *user_of(const ToolCall *call) {
    const RunStart *start = call->run->state.start;
    PrincipalKind kind = principal_of(start->caller).kind;
    bool is_user = kind == PRINCIPAL_USER || kind == PRINCIPAL_WEBHOOK;
    return is_user && !start->workdir ? start->caller : NULL;
}

/* Takes `object`, and gives those of its members whose keys are among `keys`, which end with NULL. */
static json_t *pick(json_t *object, const char *const *keys) {
    json_t *picked = json_object();
    for (; *keys; keys++)
        jset(picked, *keys, json_share(jget(object, *keys)));
    json_decref(object);
    return picked;
}

static json_t *tasks_of(FrontDoor *front, const char *user) {
    static const char *const shown[] = {"name", "agent", "description", "materials_from", "outputs", NULL};
    Map all = catalog_all(front);
    json_t *tasks = json_array();
    EACH_ENTRY(Task, &all, task)
        if (accounts_may_use(front, user, task->agent))
            json_array_append_new(tasks, pick(json_incref(task->definition), shown));
    map_clear(&all);
    return tasks;
}

static void state_read(Error *err, json_t *nothing, void *self) {
    static const char *const shown[] = {"id", "status", "inputs", "outputs", "questions", NULL};
    Starting *starting = self;
    DispatchState *state = &starting->state;
    if (err || !state->head.id || op_stopped(&starting->op)) {
        op_finish(&starting->op, err ?: error_new(ERR_NOT_FOUND, "the Task run is gone"), NULL);
        return;
    }
    starting->id = starting->id ?: xstrdup(state->head.id);
    if (!dispatch_outcome(state) && !dispatch_is_waiting(state))
        dispatch_read_start(starting->front, starting->id, state->head.version, state,
                            THEN(starting, state_read));
    else if (state->work->error)
        op_finish(
            &starting->op,
            error_wrap(error_from_json(ERR_FAILED, state->work->error), "the Task run %s", starting->id),
            NULL);
    else
        op_finish(&starting->op, NULL, pick(dispatch_object(state), shown));
}

/* Cancelling the calling run stops the Task run. A daemon that only shuts down comes back to it. */
static void starting_clear(void *self) {
    Starting *starting = self;
    if (starting->id && starting->call->run->state.stop)
        dispatch_stop(starting->front, starting->id, user_of(starting->call));
    free(starting->id);
    dispatch_state_clear(&starting->state);
}

static Error *check_task(FrontDoor *front, const char *user, const char *name) {
    const Task *task = catalog_find(front, name);
    if (!task)
        return error_new(ERR_NOT_FOUND, "there is no Task \"%s\"", name);
    if (accounts_may_use(front, user, task->agent))
        return NULL;
    audit_add_refusal(front->audit, user, task->agent, name, "the Task's agent is not assigned to this user");
    return error_new(ERR_FORBIDDEN, "this user may not start the Task %s", name);
}

static Op *call_start(const ToolCall *call, Then then) {
    static const OpType type = {.size = sizeof(Starting), .clear = starting_clear};
    FrontDoor *front = call->run->agent->front;
    TaskRequest request = {.name = jstr(call->arguments, "name"),
                           .caller = user_of(call),
                           .key = call->id,
                           .yolo = call->run->state.start->yolo};
    if (!request.caller)
        return op_return(error_new(ERR_FORBIDDEN, "Tasks are started only for a user who asks for one"), NULL,
                         then);
    if (!front)
        return op_return(error_new(ERR_UNAVAILABLE, "the front door is not in this agent's process"), NULL,
                         then);
    if (tool_call_is(call, "list_swarm_tasks"))
        return op_return(NULL, tasks_of(front, request.caller), then);
    Error *err = check_task(front, request.caller, request.name);
    if (err)
        return op_return(err, NULL, then);
    Starting *starting = op_new(&type, then);
    starting->call = call;
    starting->front = front;
    EACH_ITEM(jget(call->arguments, "from"), id)
        text_list_add(&request.from, json_string_value(id));
    admission_start(front, &request, &starting->state, THEN(starting, state_read));
    text_list_clear(&request.from);
    return &starting->op;
}

static void offer_tools(Toolset *toolset) {
    toolset_offer_defined(toolset, task_tools, toolset->type->name);
}

static const ToolsetType task_dispatch = {
    .name = "task_dispatch", .open = offer_tools, .call_start = call_start};
TABLE_ROW(toolset_types, task_dispatch);
