/* A conversation as a model sees it. It only grows, but for what a compaction folds away.
 *
 * Messages, in the neutral form:
 *   {role: "user", text}
 *   {role: "assistant", text, calls?: [{id, name, arguments, fault?}], …}   see model_turn_start()
 *   {role: "tool", results: [{id, name, text, failed}]}                     one for each call, in their order
 *   {role: "compaction", …}                                                 as model_turn_start() gave it
 *
 * The caller keeps calls and results paired. All else is made valid here: user messages in a row or after
 * results, empty texts, and assistant messages from another agent or provider, with only `text` and `calls`.
 */
#pragma once

#include "lib/base/base.h"

typedef struct History History;

History *history_new(void);
void history_free(History *history);
/* Keeps a reference; the message is not changed afterwards. */
void history_add(History *history, const json_t *message);
/* Roughly the memory that it holds. */
size_t history_bytes(const History *history);
