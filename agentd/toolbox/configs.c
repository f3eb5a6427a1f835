#include "agentd/toolbox/configs.h"

#include "agentd/toolbox/overflow.h"

static json_t *with_team(const json_t *config, const json_t *spec) {
    static const char *const relations[] = {"collaborators", "sub_agents", "handoffs"};
    json_t *whole = json_copy((json_t *)config), *descriptions = json_object();
    for (size_t i = 0; i < COUNT(relations); i++)
        json_object_set_new(whole, relations[i],
                            json_share(jget(jget(spec, "settings"), relations[i])) ?: json_array());
    EACH_MEMBER(jget(spec, "peers"), name, peer)
        json_object_set_new(descriptions, name, json_string(jstr_or(peer, "description", "")));
    json_object_set_new(whole, "descriptions", descriptions);
    return whole;
}

/* These only say that the agent delegates, which its peers say already. */
static bool describes_delegation(const json_t *config) {
    return jstr_is(config, "type", "transfer_task") || jstr_is(config, "type", "handoff");
}

static json_t *delegation_config(const json_t *spec) {
    AUTO(json_t) delegation = json_pack("{s:s}", "type", "delegation");
    EACH_ITEM(jget(jget(spec, "settings"), "toolsets"), config) {
        if (!describes_delegation(config))
            continue;
        if (jget(config, "model"))
            json_object_set(delegation, "model", jget(config, "model"));
        if (jstr(config, "instruction"))
            json_object_set_new(delegation, "instruction",
                                json_textf("%s\n\n%s", jstr_or(delegation, "instruction", STOCK_INSTRUCTION),
                                           jstr(config, "instruction")));
    }
    return with_team(delegation, spec);
}

json_t *toolset_configs(const json_t *spec) {
    json_t *configs = json_array();
    if (json_object_size(jget(spec, "peers")))
        json_array_append_new(configs, delegation_config(spec));
    EACH_ITEM(jget(jget(spec, "settings"), "toolsets"), config)
        if (jstr_is(config, "type", "background_agents"))
            json_array_append_new(configs, with_team(config, spec));
        else if (!describes_delegation(config))
            json_array_append(configs, config);
    bool defers = false;
    EACH_ITEM(configs, config)
        defers = defers || jget(config, "defer");
    if (defers)
        json_array_insert_new(configs, 0, json_pack("{s:s}", "type", "deferred"));
    if (json_array_size(configs) && !overflow_goes_to_file(spec))
        json_array_append_new(configs, json_pack("{s:s}", "type", "saved_results"));
    return configs;
}
