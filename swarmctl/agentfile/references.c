/* Checks the names that a file uses outside its agents' own settings. */
#include "swarmctl/agentfile/loader.h"

static void check_task(Loader *loader, const json_t *task) {
    const json_t *removed = jget(jget(loader->options, "changes"), "removed");
    if (jget(task, "agent") && !json_array_has(removed, jstr(task, "agent")))
        roster_need(loader, jget(task, "agent"));
    EACH_ITEM(jget(task, "materials_from"), name)
        definition_need(loader, "tasks", name);
    EACH_ITEM(jget(task, "steps"), step)
        if (!jget(step, "run") == !jget(step, "prompt"))
            report_key(loader, PROBLEM_ERROR, step, "a step needs exactly one of run and prompt");
}

static void check_server(Loader *loader, const json_t *server) {
    const json_t *ref = jget(server, "ref");
    mcp_check_source(loader, server);
    if (jget(server, "type") && !jstr_is(server, "type", "mcp"))
        report_value(loader, PROBLEM_ERROR, jget(server, "type"),
                     "an entry under mcps can only have type mcp");
    if (ref && !text_after(json_string_value(ref), "docker:"))
        report_value(loader, PROBLEM_ERROR, ref, "under mcps, a ref must be docker:NAME");
}

void references_check(Loader *loader) {
    EACH_MEMBER(jget(loader->file, "tasks"), name, task)
        check_task(loader, task);
    EACH_MEMBER(jget(loader->file, "mcps"), name, server)
        check_server(loader, server);
    /* Last, and forgotten afterwards: looking a model up must not make it count as used. */
    json_t *used = json_copy(loader->used);
    EACH_MEMBER(jget(loader->file, "models"), name, model) {
        json_decref(model_choices_named(loader, name));
        EACH_ITEM(jget(model, "routing"), route)
            json_decref(model_choices(loader, jget(route, "model")));
    }
    json_decref(loader->used);
    loader->used = used;
}
