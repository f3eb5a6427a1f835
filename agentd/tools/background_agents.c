/* Handoffs that the model does not wait for. They belong to the thread, so a later message can look at them.
 */
#include "agentd/run/child.h"
#include "agentd/run/registry.h"
#include "agentd/run/thread.h"
#include "agentd/store/runs.h"
#include "agentd/tools/delegation.h"

enum { MAX_RUNNING = 20, MAX_IN_ALL = 100, TASK_EXCERPT_BYTES = 120 };

/* Gives the tool's result, from the summaries of the thread's background agents. */
typedef Op *Action(const ToolCall *call, const json_t *tasks, Then then);

typedef struct {
    Op op;
    const ToolCall *call;
    Action *action;
} Query;

static const Child *live_child(const json_t *task, Run **parent) {
    *parent = map_get(registry_live_runs(), jstr(task, "parent"));
    return *parent ? map_get(&(*parent)->state.children_by_key, jstr(task, "task_id")) : NULL;
}

static Error *check_room(const json_t *tasks) {
    size_t running = 0;
    EACH_ITEM(tasks, task)
        running += jstr_is(task, "status", "running");
    if (running >= MAX_RUNNING)
        return error_new(ERR_BUSY, "%d background agents are running, which is the limit", MAX_RUNNING);
    if (json_array_size(tasks) >= MAX_IN_ALL)
        return error_new(ERR_BUSY, "this conversation has started its limit of %d background agents",
                         MAX_IN_ALL);
    return NULL;
}

static Op *start_task(const ToolCall *call, const json_t *tasks, Then then) {
    AUTO(json_t) message = delegation_task_message(call->arguments);
    Handoff handoff = {
        .key = call->id, .agent = jstr(call->arguments, "agent"), .message = message, .background = true};
    Child *child = map_get(&call->run->state.children_by_key, call->id);
    Error *err = NULL;
    if (!child)
        err = check_room(tasks) ?: child_start(call->run, &handoff, &child);
    if (err)
        return op_return(err, NULL, then);
    return op_return(
        NULL, json_textf("Started %s in the background.\ntask_id: %s", child->agent, child->trace_id), then);
}

static Op *list_tasks(const ToolCall *call, const json_t *tasks, Then then) {
    AUTO_BUF text = {0};
    EACH_ITEM(tasks, task) {
        buf_printf(&text, "task_id: %s, agent: %s, status: %s, task: ", jstr(task, "task_id"),
                   jstr(task, "agent"), jstr(task, "status"));
        text_add_excerpt(&text, jstr(task, "task"), TASK_EXCERPT_BYTES);
        buf_puts(&text, "\n");
    }
    return op_return(NULL, json_text(text.data ?: "No background agents have been started."), then);
}

static Error *find_task(const ToolCall *call, const json_t *tasks, const json_t **out) {
    const char *id = jstr(call->arguments, "task_id");
    EACH_ITEM(tasks, task)
        if (jstr_is(task, "task_id", id)) {
            *out = task;
            return NULL;
        }
    return error_new(ERR_NOT_FOUND, "this conversation has no background agent with the task_id %s", id);
}

static Op *view_task(const ToolCall *call, const json_t *tasks, Then then) {
    const json_t *task = NULL;
    Error *err = find_task(call, tasks, &task);
    if (err)
        return op_return(err, NULL, then);
    const char *error = jstr(task, "error");
    return op_return(NULL,
                     json_textf("agent: %s\nstatus: %s\n%s%s%s%s:\n%s", jstr(task, "agent"),
                                jstr(task, "status"), error ? "error: " : "", error ?: "", error ? "\n" : "",
                                jstr_is(task, "status", "completed") ? "result" : "output so far",
                                jstr(task, "output")),
                     then);
}

static Op *stop_task(const ToolCall *call, const json_t *tasks, Then then) {
    const json_t *task = NULL;
    Error *err = find_task(call, tasks, &task);
    if (err)
        return op_return(err, NULL, then);
    Run *parent;
    const Child *child = live_child(task, &parent);
    if (!child || child->ended)
        return op_return(NULL, json_textf("It had already ended, with the status %s.", jstr(task, "status")),
                         then);
    child_stop(parent, child, error_new(ERR_CANCELLED, "stopped by %s", config_agent_name()));
    return op_return(NULL, json_textf("Stopped %s.", child->agent), then);
}

static const TextList *agents_of(const Team *team) {
    return team->sub_agents.count ? &team->sub_agents : &team->collaborators;
}

static json_t *task_schema(const Team *team) {
    return json_pack("{s:s, s:{s:o, s:{s:s}, s:{s:s}}, s:[s, s]}", "type", "object", "properties", //
                     "agent", delegation_agent_schema(team, agents_of(team)), "task", "type",
                     "string", //
                     "expected_output", "type", "string", "required", "agent", "task");
}

static json_t *id_schema(const Team *team) {
    return json_pack("{s:s, s:{s:{s:s}}, s:[s]}", "type", "object", "properties", "task_id", "type", "string",
                     "required", "task_id");
}

static json_t *empty_schema(const Team *team) {
    return json_pack("{s:s, s:{}}", "type", "object", "properties");
}

static const struct {
    const char *name;
    bool only_looks;
    json_t *(*schema)(const Team *team);
    Action *action;
    const char *description;
} tools[] = {
    {"run_background_agent", false, task_schema, start_task,
     "Gives a task to a sub-agent and returns its task_id at once. The agent sees nothing of this "
     "conversation."},
    {"list_background_agents", true, empty_schema, list_tasks,
     "Lists the background agents and their status."},
    {"view_background_agent", true, id_schema, view_task,
     "Shows a background agent's status, and its result or its output so far."},
    {"stop_background_agent", false, id_schema, stop_task, "Stops a background agent."},
};

static void background_open(Toolset *toolset) {
    const Team *team = toolset->own_options;
    ToolList offered = {0};
    for (size_t i = 0; i < COUNT(tools) && agents_of(team)->count; i++)
        tool_list_add(&offered, tool_new((Tool){.name = tools[i].name,
                                                .description = tools[i].description,
                                                .parameters = tools[i].schema(team),
                                                .effect = EFFECT_DELEGATES,
                                                .is_ordered = !tools[i].only_looks,
                                                .polls = tools[i].only_looks}));
    toolset_offer(toolset, offered);
}

static void tasks_read(Error *err, json_t *summaries, void *user) {
    Query *query = user;
    AUTO(json_t) tasks = summaries;
    EACH_ITEM(tasks, task) {
        Run *parent;
        const Child *child = live_child(task, &parent);
        if (child)
            json_object_update_new(task, child_summary(parent, child));
    }
    if (err || op_stopped(&query->op))
        op_finish(&query->op, err, NULL);
    else
        query->action(query->call, tasks, THEN(query, op_forward));
}

static Op *background_call_start(const ToolCall *call, Then then) {
    static const OpType type = {.size = sizeof(Query)};
    Query *query = op_new(&type, then);
    query->call = call;
    for (size_t i = 0; i < COUNT(tools); i++)
        if (tool_call_is(call, tools[i].name))
            query->action = tools[i].action;
    store_background_list_start(call->toolset->store, thread_key(call->run), THEN(query, tasks_read));
    return &query->op;
}

static const ToolsetType background_agents = {.name = "background_agents",
                                              .open = background_open,
                                              .call_start = background_call_start,
                                              .own_options = &team_table};
TABLE_ROW(toolset_types, background_agents);
