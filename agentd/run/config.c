#include "agentd/run/config.h"

#include "agentd/model/rate.h"
#include "agentd/run/registry.h"
#include "agentd/store/run_table.h"
#include "lib/base/redact.h"
#include "lib/net/http_client.h"

/* These go to the journal, so none may hold a key. */
static const char *const pinned_keys[] = {"prompt", "limits",   "output", "history",
                                          "plan",   "thinking", "verify", "routing"};

static Config *current;
static char agent_name[256];
static unsigned open_toolboxes;
static Op *closing;

static void learn_secrets(const json_t *spec) {
    EACH_ITEM(jget(spec, "secrets"), secret)
        redact_add_secret(json_string_value(secret));
    EACH_ITEM(jget(spec, "callers"), caller)
        redact_add_secret(jstr(caller, "token"));
    EACH_MEMBER(jget(spec, "peers"), name, peer)
        redact_add_secret(jstr(peer, "token"));
    EACH_MEMBER(jget(spec, "agents"), name, agent)
        redact_add_secret(jstr(agent, "token"));
    redact_add_secret(jstr(jget(spec, "front"), "token"));
}

static Id pin_settings(const json_t *settings) {
    AUTO(json_t) pinned = json_object();
    for (size_t i = 0; i < COUNT(pinned_keys); i++)
        json_object_set(pinned, pinned_keys[i], jget(settings, pinned_keys[i]) ?: json_null());
    AUTO(char) text = json_compact(pinned);
    Id hash = id_hash_text(text);
    run_table_add_settings(hash.text, pinned);
    return hash;
}

json_t *config_settings_as_pinned(const Config *config, const json_t *pinned) {
    json_t *settings = json_copy((json_t *)config->settings);
    json_object_update(settings, (json_t *)pinned);
    return settings;
}

void config_apply(const json_t *spec) {
    learn_secrets(spec);
    http_set_network(jget(spec, "network"));
    *stpncpy(agent_name, jstr(spec, "name"), sizeof agent_name - 1) = '\0';
    Config *previous = current;
    current = xalloc(sizeof *current);
    current->spec = json_share(spec);
    current->settings = jget(spec, "settings");
    current->pinned = pin_settings(current->settings);
    current->references = 1;
    current->toolbox = toolbox_new(spec, previous ? previous->toolbox : NULL);
    open_toolboxes++;
    config_release(previous);
    rate_set_limit(jget(current->settings, "rate_limit"));
    EACH_ENTRY(Run, registry_live_runs(), run) /* so that calls that wait are judged again */
        run_changed(run);
}

const json_t *config_policy(const char *key) {
    return current ? jget(current->settings, key) : NULL;
}

Config *config_current(void) {
    return current;
}

const char *config_agent_name(void) {
    return agent_name;
}

Config *config_keep(Config *config) {
    config->references++;
    return config;
}

static void toolbox_closed(Error *err, json_t *result, void *user) {
    Config *config = user;
    error_free(err);
    json_decref(result);
    json_decref(config->spec);
    free(config);
    if (!--open_toolboxes && closing)
        op_finish(closing, NULL, NULL);
}

void config_release(Config *config) {
    if (config && !--config->references)
        toolbox_close_start(config->toolbox, (Then){NULL, toolbox_closed, config});
}

static void closing_clear(void *self) {
    closing = NULL;
}

Op *config_close_start(Then then) {
    static const OpType type = {.size = sizeof(Op), .clear = closing_clear};
    closing = op_new(&type, then);
    config_release(MOVE(current));
    return closing;
}

const json_t *config_find_model(const Config *config, const char *label) {
    const json_t *own = jget(config->settings, "model");
    if (jstr_is(own, "label", label))
        return own;
    const json_t *lists[] = {jget(config->settings, "model_choices"), jget(config->spec, "former_models")};
    for (size_t i = 0; i < COUNT(lists); i++)
        EACH_ITEM(lists[i], model)
            if (jstr_is(model, "label", label))
                return model;
    EACH_ITEM(jget(config->settings, "toolsets"), toolset)
        if (jstr_is(jget(toolset, "model"), "label", label))
            return jget(toolset, "model");
    EACH_MEMBER(jget(config->settings, "other_models"), name, model)
        if (jstr_is(model, "label", label))
            return model;
    return NULL;
}

json_t *config_model_with_current_keys(const json_t *model) {
    const json_t *now = current ? config_find_model(current, jstr(model, "label")) : NULL;
    if (!now || now == model || !json_equal(jget(now, "base_url"), jget(model, "base_url")))
        return json_share(model);
    if (text_is(jstr_or(now, "api_key", ""), jstr_or(model, "api_key", "")) && !jget(now, "aws"))
        return json_share(model);
    json_t *renewed = json_copy((json_t *)model);
    jset(renewed, "api_key", json_incref(jget(now, "api_key")));
    jset(renewed, "aws", json_incref(jget(now, "aws")));
    return renewed;
}
