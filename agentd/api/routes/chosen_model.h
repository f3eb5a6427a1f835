/* A model that an administrator chose over the file's. It is kept in the journal and laid over each spec, so
 * it outlasts restarts, `up` and `down`. */
#pragma once

#include "agentd/api/route.h"

/* `model` is a label, or NULL for no choice. */
typedef struct {
    char *model, *by, *at;
} ModelChoice;

/* Fills in the router's `model_choice`. */
Op *chosen_model_load_start(Router *router, Then then);
void chosen_model_clear(ModelChoice *choice);
/* {instead_of, in_force, model, by, at}, or NULL. The caller owns it. */
json_t *chosen_model_status(const Router *router);
/* The labels of the models that the agent has a key for. The caller owns the array. */
json_t *chosen_model_options(const Agent *agent);
