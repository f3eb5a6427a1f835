/* Numbered lists of items in a journal: this agent's or, for a shared store, the entry agent's. */
#pragma once

#include "agentd/toolbox/toolset.h"

/* `request` is taken, and is one of
 *   {}                          gives every item, oldest first
 *   {add: [item]}               gives the new items, each with its `number`, which counts from 1
 *   {change: {NUMBER: fields}}  gives the items that were found. A null field is removed, and an item whose
 *                               `deleted` is the call's id is gone
 * Doing a call's request twice changes nothing. `private_name` names the store if the toolset shares none. */
Op *store_start(const ToolCall *call, const char *private_name, json_t *request, Then then);

/* The same in this agent's journal, for a request that also has `store` and `call`. */
Op *store_serve_start(const json_t *request, Then then);
