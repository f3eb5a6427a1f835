/* Gets a turn from one model: fits the history to it, and tries again for as long as that may help. */
#pragma once

#include "agentd/model/draft.h"

/* What the models that a turn asks have in common. */
typedef struct {
    ModelTurn turn;
    void *user;       /* for the turn's callbacks */
    int attempts;     /* so far */
    json_t *spent;    /* the usage of a failed attempt that no `on_retry` has reported, or NULL */
    bool has_another; /* a fallback model is left */
} Asking;

/* Gives a reply or a compaction. `asking` is borrowed until done. */
Op *ask_start(Asking *asking, const json_t *model, Then then);
/* Calls `on_retry`. */
void asking_report_retry(Asking *asking, const json_t *model, const Error *err, uint64_t delay_ms);
