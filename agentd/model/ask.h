/* Gets a turn from one model: fits the history to it, and tries again for as long as that may help. */
#pragma once

#include "agentd/model/draft.h"

/* What the models that a turn asks have in common. */
typedef struct {
    ModelTurn turn;       /* with a `system` and a `fallback`, and `tools` only if there are some */
    void *user;           /* for the turn's callbacks */
    int64_t attempts;     /* that have failed so far */
    ModelOutcome outcome; /* `lost` is what `on_retry` has not been told yet */
    bool has_fallback_left;
} TurnProgress;

/* Leaves a reply or a compaction in the outcome of `progress`, which is borrowed until done. */
Op *ask_start(TurnProgress *progress, const Model *model, Then then);
/* Calls `on_retry`. */
void turn_progress_report_retry(TurnProgress *progress, const Model *model, const Error *err,
                                int64_t delay_ms);
