/* One turn of a model, on any provider: fitting the history, rate limit, retries, fallback, checking the
 * output. */
#pragma once

#include "agentd/model/history.h"

typedef enum { DELTA_TEXT, DELTA_REASONING } DeltaKind;

/* Borrowed until the turn is done. Callbacks get the Then's `user`. */
typedef struct {
    const char *agent, *trace_id;
    const json_t *settings; /* the agent's: see docs/spec.md */
    const json_t *model;    /* the one to ask first */
    const char *system;
    const json_t *tools; /* [{name, description, parameters}]; an array is never changed once offered */
    History *history;
    /* Valid UTF-8. The deltas of the last attempt add up to the reply's `text` and `reasoning`. */
    void (*on_delta)(DeltaKind kind, const char *text, size_t length, void *user);
    /* An attempt failed and another follows; its deltas are void. {model, attempt, delay_ms, error, usage?}
     */
    void (*on_retry)(const json_t *retry, void *user);
} ModelTurn;

/* Gives the message to journal and add to the history: a reply, or a compaction. Either has
 *   usage    {model, input_tokens, output_tokens, cached_tokens, cost_usd, budget_usd}
 *            `input_tokens` includes cached ones. `cost_usd` is null if the price is unknown, and
 *            `budget_usd` is what a cost limit counts
 *   again?   true: ask for another turn at once (after a compaction, a pause, or to repair the output)
 * and a reply has
 *   text, reasoning?
 *   calls?   ids are unique in the history and `arguments` is an object; one with a `fault` must not run
 *   result?  the run's answer, where it is not `text`
 *   error?   {code, message}: the run fails, with `text` as its result (cut off, refused, invalid output)
 * Whatever else is in it, such as the provider's own JSON, is the model layer's business.
 *
 * An error may come together with a result, {usage}: what the last, broken stream cost. */
Op *model_turn_start(const ModelTurn *turn, Then then);

/* Appends model traffic to `fd`, which is taken; -1 records nothing. */
void model_record_to(int fd);
/* Releases caches, at exit. */
void model_close(void);
