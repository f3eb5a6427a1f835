#include "agentd/run/helper.h"

#include "lib/spec/rows.h"
enum { DEFAULT_MAX_TURNS = 5, DEFAULT_MAX_TOKENS = 4096 };

static const char prompt[] = "You are a helper with one task. Do it, and answer with the result alone: your "
                             "answer goes to another agent, and nobody can be asked.";

static void add_model(Map *models, Model *model) {
    if (!map_get(models, model->model))
        map_put(models, model->model, model);
}

/* By their providers' names for them, the agent's own first. The caller clears the map. */
static Map models_by_name(const Settings *settings) {
    Map models = {0};
    add_model(&models, settings->model);
    EACH_OF(settings->model_choices, model)
    add_model(&models, *model);
    EACH_OF(settings->fallback.models, model)
    add_model(&models, *model);
    EACH_OF(settings->other_models, other)
    add_model(&models, other->model);
    return models;
}

Error *helper_check_model_name(const Settings *settings, const char *name) {
    __attribute__((cleanup(map_clear))) Map models = models_by_name(settings);
    if (text_is_blank(name) || map_get(&models, name))
        return NULL;
    AUTO(char) names = text_list(models.table);
    return error_new(ERR_INVALID, "a helper cannot have the model \"%.100s\"; it can have %s", name, names);
}

/* A limit of 0 is none. */
static int64_t at_most(int64_t limit, int64_t wanted) {
    return limit ? MIN(limit, wanted) : wanted;
}

static Model *helper_model(const Settings *own, const json_t *helper) {
    __attribute__((cleanup(map_clear))) Map models = models_by_name(own);
    const Model *named = map_get(&models, jstr(helper, "model")), *model = named ?: own->model;
    /* Thinking is paid out of the same tokens, and a provider refuses a limit below its budget. */
    if (model->thinking || model->thinks_unasked)
        return model_keep(model);
    Model *capped = rows_copy_shared(&model_table, model);
    capped->max_tokens = at_most(model->max_tokens, jint_or(helper, "max_tokens", DEFAULT_MAX_TOKENS));
    return capped;
}

Settings *helper_settings(const Settings *own, const json_t *helper) {
    if (!helper)
        return settings_keep(own);
    AUTO(Model) model = helper_model(own, helper);
    Settings narrow = *own;
    narrow.prompt = (PromptSettings){.head = (char *)prompt, .add_date = own->prompt.add_date};
    narrow.model = model;
    narrow.model_choices = (ModelList){0};
    narrow.limits.max_iterations =
        at_most(own->limits.max_iterations, jint_or(helper, "max_turns", DEFAULT_MAX_TURNS));
    narrow.output = NULL;
    narrow.plan = NULL;
    narrow.thinking = NULL;
    narrow.verify = NULL;
    narrow.routing = (TextMap){0};
    return rows_copy_shared(&settings_table, &narrow);
}

const json_t *helper_only_tools(const Run *run) {
    static json_t *no_tools;
    const json_t *helper = run->state.start->helper;
    if (!helper || jget(helper, "tools"))
        return jget(helper, "tools");
    return no_tools = no_tools ?: json_array();
}

/* Old */
static json_t *models_of(const json_t *settings) {
    AUTO(json_t) all = json_pack("[O]", jget(settings, "model"));
    json_array_extend(all, jget(settings, "model_choices"));
    json_array_extend(all, jget(jget(settings, "fallback"), "models"));
    EACH_MEMBER(jget(settings, "other_models"), name, model)
        json_array_append(all, model);
    json_t *named = json_object();
    EACH_ITEM(all, model)
        if (!jget(named, jstr(model, "model")))
            jset(named, jstr_or(model, "model", ""), json_incref(model));
    return named;
}

Error *helper_check_model(const json_t *settings, const char *name) {
    AUTO(json_t) models = models_of(settings);
    if (text_is_blank(name) || jget(models, name))
        return NULL;
    AUTO(char) names = text_list(models);
    return error_new(ERR_INVALID, "a helper cannot have the model \"%.100s\"; it can have %s", name, names);
}

/* A copy of `object` in which `key` is `wanted`, unless it was lower. */
static json_t *capped(const json_t *object, const char *key, int64_t wanted) {
    json_t *copy = json_copy((json_t *)object);
    jset(copy, key, json_integer(MIN(jint(object, key) ?: wanted, wanted)));
    return copy;
}

static json_t *model_for(const json_t *settings, const json_t *helper) {
    AUTO(json_t) models = models_of(settings);
    const json_t *model = jget(models, jstr(helper, "model")) ?: jget(settings, "model");
    /* Thinking is paid out of the same tokens, and a provider refuses a limit below its budget. */
    return jget(model, "thinking") || jbool(model, "thinks_unasked")
               ? json_share(model)
               : capped(model, "max_tokens", jint_or(helper, "max_tokens", DEFAULT_MAX_TOKENS));
}

json_t *helper_narrow(json_t *settings, const json_t *accepted) {
    static const char *const dropped[] = {"output", "plan", "thinking", "verify", "routing", "model_choices"};
    const json_t *helper = jget(accepted, "helper");
    if (!helper)
        return settings;
    AUTO(json_t) own = settings;
    json_t *narrow = json_copy(own);
    for (size_t i = 0; i < COUNT(dropped); i++)
        json_object_del(narrow, dropped[i]);
    jset(narrow, "prompt",
         json_pack("{s:s, s:O*}", "head", prompt, "add_date", jget(jget(own, "prompt"), "add_date")));
    jset(narrow, "only_tools", json_share(jget(helper, "tools")) ?: json_array());
    jset(narrow, "model", model_for(own, helper));
    jset(narrow, "limits",
         capped(jget(own, "limits"), "max_iterations", jint_or(helper, "max_turns", DEFAULT_MAX_TURNS)));
    return narrow;
}
