/* `agent add`, `agent remove` and `agent model`: changes to a running swarm, kept on top of its file. */
#include "swarmctl/agentfile/agentfile.h"
#include "swarmctl/swarm/chosen_models.h"
#include "swarmctl/swarm/swarm.h"
#include "swarmctl/terminal/output.h"

static bool take_out(json_t *names, const char *name) {
    EACH_ITEM(names, item)
        if (text_is(json_string_value(item), name))
            return json_array_remove(names, item_index) == 0;
    return false;
}

static Error *check_member(const Pool *pool, const char *name) {
    const PoolAgent *agent = pool_agent(pool, name);
    if (agent && agent->retiring)
        return error_new(ERR_INVALID, "%s has been removed, and is only finishing its runs", name);
    return swarm_check_agent(pool, name);
}

static Error *read_definition(const json_t *args, const Pool *pool, json_t **out) {
    static const char *const keys[] = {"model", "instruction", "description"};
    AUTO(json_t) agent = NULL;
    Error *err = jstr(args, "from") ? yaml_file_load(jstr(args, "from"), &agent) : NULL;
    if (err || (agent && !json_is_object(agent)))
        return err
                   ?: error_new(ERR_INVALID, "%s must hold one agent's keys, such as `instruction:`",
                                jstr(args, "from"));
    agent = agent ?: json_object();
    for (size_t i = 0; i < COUNT(keys); i++)
        if (jget(args, keys[i]))
            json_object_set_new(agent, keys[i], json_text(jstr(args, keys[i])));
    if (!jget(agent, "model") && !jget(agent, "runtime"))
        jset(agent, "model", json_text(pool_entry_model(pool)));
    *out = MOVE(agent);
    return NULL;
}

static Error *add(const json_t *args, const Pool *pool, json_t *changes) {
    const char *name = verb_operand(args, 0);
    const PoolAgent *present = pool_agent(pool, name);
    bool defined = jget(args, "definition");
    if (json_array_has(jget(changes, "removed"), name) && !defined) {
        take_out(jget(changes, "removed"), name);
        return NULL;
    }
    if (json_array_has(jget(changes, "removed"), name))
        return error_remedy(error_new(ERR_INVALID, "the file defines %s, which was removed", name),
                            "choose another name, or bring it back with swarmctl agent add %s", name);
    if (present && !present->retiring)
        return error_new(ERR_INVALID, "%s already has an agent %s", pool->swarm, name);
    if (!jget(args, "instruction") && !jget(args, "from"))
        return error_new(ERR_INVALID, "say what %s is to do, with --instruction or --from", name);
    AUTO(json_t) parents = json_share(jget(args, "to")) ?: json_pack("[s]", pool->entry);
    json_t *agent = jget(args, "definition");
    Error *err = NULL;
    EACH_ITEM(parents, parent)
        err = err ?: check_member(pool, json_string_value(parent));
    if (!err && json_object_set_new(jget(changes, "added"), name,
                                    json_pack("{s:O, s:O}", "agent", agent, "parents", parents)))
        return error_new(ERR_INVALID, "an agent's name must be UTF-8");
    return err;
}

static Error *remove_agent(const json_t *args, const Pool *pool, json_t *changes) {
    const char *name = verb_operand(args, 0);
    Error *err = check_member(pool, name);
    if (err || text_is(pool->entry, name))
        return err
                   ?: error_remedy(
                          error_new(ERR_INVALID, "%s is the entry agent, which cannot be removed", name),
                          "swarmctl down");
    if (json_object_del(jget(changes, "added"), name))
        json_array_append_new(jget(changes, "removed"), json_string(name));
    json_object_del(jget(changes, "models"), name);
    EACH_MEMBER(jget(changes, "added"), other, added)
        take_out(jget(added, "parents"), name);
    return NULL;
}

static Error *set_model(const json_t *args, const Pool *pool, json_t *changes) {
    const char *name = verb_operand(args, 0);
    json_object_set_new(jget(changes, "models"), name, json_text(verb_operand(args, 1)));
    return check_member(pool, name);
}

static Error *apply(const json_t *args, SwarmEdit *edit) {
    AUTO_UP_RESULT result = {0};
    AUTO_TEXTS overrides = {0};
    if (edit == set_model)
        *LIST_ADD(overrides) = xformat("%s=", verb_operand(args, 0));
    Error *err = swarm_change(args, edit, &result) ?: chosen_models_review(result.pool, false, &overrides);
    if (err)
        return err;
    output_progress("The file is as it was. Each up keeps this change, until swarmctl up --reset.");
    swarm_report(args, &result);
    return NULL;
}

/* The definition is read first, while a relative --from still means what the user meant. */
static Error *run_add(const json_t *given) {
    AUTO(json_t) args = json_copy((json_t *)given);
    AUTO(Pool) pool = NULL;
    json_t *definition = NULL;
    bool defines = jget(args, "from") || jget(args, "instruction") || jget(args, "model") ||
                   jget(args, "description") || jget(args, "to");
    Error *err = NULL;
    if (defines)
        err = swarm_find(args, &pool) ?: read_definition(args, pool, &definition);
    json_object_set_new(args, "definition", definition);
    return err ?: apply(args, add);
}

static Error *run_remove(const json_t *args) {
    return apply(args, remove_agent);
}

static Error *run_model(const json_t *args) {
    return apply(args, set_model);
}

static const Flag add_flags[] = {
    {"instruction", 'i', "TEXT", "Its system prompt", false},
    {"description", 'd', "TEXT", "What it is for, as its callers are told", false},
    {"model", 0, "PROVIDER/MODEL", "Its model (default: the entry agent's)", false},
    {"from", 0, "FILE", "A YAML file of its keys, as under its name in an agentfile", false},
    {"to", 0, "AGENT", "Who may hand it work (default: the entry agent)", true},
    TRUST_FLAG,
    {0},
};

static const Verb add_verb = {
    .name = "agent add",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .help = "Add a specialist to the running swarm",
    .details = "With no option, it brings back an agent of the file that agent remove took out.",
    .group = GROUP_SWARM,
    .flags = {add_flags},
    .run = run_add,
};
TABLE_ROW(verbs, add_verb);

static const Flag change_flags[] = {TRUST_FLAG, {0}};

static const Verb remove_verb = {
    .name = "agent remove",
    .operands = "AGENT",
    .min_operands = 1,
    .max_operands = 1,
    .help = "Take an agent out of the running swarm, once its runs have ended",
    .group = GROUP_SWARM,
    .flags = {change_flags},
    .run = run_remove,
};
TABLE_ROW(verbs, remove_verb);

static const Verb model_verb = {
    .name = "agent model",
    .operands = "AGENT PROVIDER/MODEL",
    .min_operands = 2,
    .max_operands = 2,
    .help = "Change one running agent's model, for its new threads",
    .group = GROUP_SWARM,
    .flags = {change_flags},
    .run = run_model,
};
TABLE_ROW(verbs, model_verb);
