#include "agentd/run/config.h"

#include "agentd/run/agent.h"
#include "agentd/store/runs.h"
#include "lib/spec/rows.h"

static Id save_pinned_settings(Store *store, const Settings *settings) {
    AUTO(json_t) pinned = rows_write(&pinned_settings_table, settings);
    AUTO(char) text = json_compact(pinned);
    Id hash = id_hash_text(text);
    store_settings_add(store, hash.text, pinned);
    return hash;
}

static Settings *settings_with_model(const Settings *settings, const Model *model) {
    if (!model)
        return settings_keep(settings);
    Settings changed = *settings;
    changed.model = (Model *)model;
    changed.model_choices = (ModelList){0};
    return rows_copy_shared(&settings_table, &changed);
}

Config *config_new(Agent *agent, const Spec *spec, const char *chosen_model) {
    Config *config = xalloc(sizeof *config);
    config->agent = agent;
    config->references = 1;
    config->given = spec_keep(spec);
    config->chat_models = spec_chat_models(spec);
    config->effective =
        settings_with_model(spec->settings, model_list_find(&config->chat_models, chosen_model));
    config->pinned_hash = save_pinned_settings(agent->store, config->effective);
    config->toolbox = toolbox_open(agent, agent->store, spec, agent->config ? agent->config->toolbox : NULL);
    agent->open_configs++;
    return config;
}

Config *config_keep(Config *config) {
    config->references++;
    return config;
}

static void toolbox_closed(Error *err, json_t *result, void *user) {
    Config *config = user;
    Agent *agent = config->agent;
    error_free(err);
    json_decref(result);
    EACH_OF(config->renewed_models, pair) {
        model_release(pair->old);
        model_release(pair->renewed);
    }
    free(config->renewed_models.items);
    free(config->chat_models.items);
    settings_release(config->effective);
    spec_release(config->given);
    free(config);
    if (!--agent->open_configs && agent->closing)
        op_finish(agent->closing, NULL, NULL);
}

void config_release(Config *config) {
    if (config && !--config->references)
        toolbox_close_start(config->toolbox, (Then){NULL, toolbox_closed, config});
}

const Model *config_model(const Config *config, const char *label) {
    const Model *model = model_list_find(&config->chat_models, label);
    EACH_OF(config->effective->other_models, other)
        if (!model && text_is(other->model->label, label))
            model = other->model;
    return model;
}

const Model *config_model_with_own_keys(Config *config, const Model *model) {
    const Model *own = config_model(config, model->label);
    if (!own || own == model || !text_is(own->base_url, model->base_url) || model_has_keys_of(model, own))
        return model;
    EACH_OF(config->renewed_models, pair)
        if (pair->old == model)
            return pair->renewed;
    RenewedModel *pair = LIST_ADD(config->renewed_models);
    *pair = (RenewedModel){model_keep(model), model_with_keys_of(model, own)};
    return pair->renewed;
}
