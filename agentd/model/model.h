/* Old: use turn.h and client.h. */
#pragma once

#include "agentd/model/turn.h"

typedef struct {
    const char *agent;
    const json_t *settings, *model;
    const char *system;
    History *history;
    void (*on_retry)(const json_t *retry, void *user);
} OldModelTurn;
Op *old_model_turn_start(const OldModelTurn *turn, Then then);
void old_history_add(History *history, const json_t *message);
#ifndef KEEP_NEW_NAMES
#define ModelTurn OldModelTurn
#define model_turn_start old_model_turn_start
#define history_add old_history_add
#define review_after_thoughts text_after_thoughts
#endif
