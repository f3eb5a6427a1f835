/* A conversation as a model sees it. It only grows, except that a compaction replaces its start.
 *
 * The caller keeps calls and results paired. All else is made valid when a request is written: user messages
 * in a row or after results, empty texts, and replies from another agent or provider. */
#pragma once

#include "agentd/model/message.h"

typedef struct History History;

History *history_new(void);
/* A history of one user message. Takes `text`. */
History *history_of_question(json_t *text);
/* Accepts NULL. */
void history_free(History *history);
/* Keeps a reference. */
void history_add(History *history, const Message *message);
/* Roughly the memory that it holds. */
size_t history_bytes(const History *history);
