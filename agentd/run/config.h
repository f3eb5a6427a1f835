/* A spec in force, with its tools. A run keeps the one that it began with, for its prompt, model and limits
 * and the tools that its model is offered. What guards a call or the agent's spending is always the current
 * one's, as it would be after a restart. docs/durability.md has the table. */
#pragma once

#include "agentd/toolbox/toolbox.h"
#include "lib/base/id.h"

typedef struct {
    json_t *spec;
    const json_t *settings;
    Toolbox *toolbox;
    Id pinned; /* the journal's copy of the settings that a run keeps across restarts */
    unsigned references;
} Config;

/* Puts a checked spec in force. The journal must be open. */
void config_apply(const json_t *spec);
/* Borrowed until the loop's next turn. */
Config *config_current(void);
const char *config_agent_name(void);
/* One of the settings in force now, whichever a run began with. NULL if it is unset, or the daemon is
 * closing. Borrowed until the loop's next turn. */
const json_t *config_policy(const char *key);

Config *config_keep(Config *config);
void config_release(Config *config);
/* Done when every run has released its config and all tools are closed. */
Op *config_close_start(Then then);

/* `settings` with the part that was pinned for an earlier run put back. The caller owns it. */
json_t *config_settings_as_pinned(const Config *config, const json_t *pinned);
/* The model with today's keys, so that a run in progress outlasts a rotation. The caller owns it. */
json_t *config_model_with_current_keys(const json_t *model);
/* The agent's model with this label, present, former or other; else NULL. Borrowed. */
const json_t *config_find_model(const Config *config, const char *label);
