/* A spec that has been put in force, with the tools that were opened for it. A run keeps the one that it
 * began with, so several may be alive at once; the last release closes the tools. */
#pragma once

#include "agentd/toolbox/toolbox.h"
#include "lib/base/id.h"
#include "lib/spec/spec.h"

typedef struct {
    Model *old, *renewed;
} RenewedModel;

typedef struct {
    struct Agent *agent;
    Spec *given;
    Settings *effective; /* the spec's, with the model that an administrator chose */
    Toolbox *toolbox;
    Id pinned_hash; /* names the journal's copy of the settings that a run keeps across restarts */
    ModelList chat_models;
    LIST_OF(RenewedModel) renewed_models;
    unsigned references;
} Config;

/* For agent_apply(). It takes over the toolsets that are unchanged from `agent->config`. */
Config *config_new(struct Agent *agent, const Spec *spec, const char *chosen_model);
Config *config_keep(Config *config);
/* Accepts NULL. */
void config_release(Config *config);
DEFINE_AUTO(Config, config_release)

/* The agent's model with this label, present, former or other; else NULL. Borrowed. */
const Model *config_model(const Config *config, const char *label);
/* `model` itself, or a copy if this config has the same model with other keys. Borrowed. */
const Model *config_model_with_own_keys(Config *config, const Model *model);
