/* A model call beside the conversation: one question, no tools. It is journaled, shown and budgeted as a turn
 * is, but is no iteration. A run makes one at a time. */
#pragma once

#include "agentd/run/run.h"

typedef struct {
    const char *purpose; /* marks its `usage` event */
    const char *key;     /* optional; with the purpose, unique in the run and the same after a crash */
    const Model *model;
    const char *system, *text;
    bool is_optional; /* the run goes on without an answer, so a model other than its own is not waited for
                         long */
} SideQuestion;

/* Both are redacted. */
typedef struct {
    char *text;  /* perhaps empty */
    char *fault; /* why the text is missing or cut short, or NULL */
} SideAnswer;

/* Fills the zeroed `*answer`, from the journal if the question was asked before. It fails only when the run
 * is being stopped, as by a used-up budget or a provider's policy. Clear the answer either way. */
Op *side_call_ask_start(Run *run, const SideQuestion *question, SideAnswer *answer, Then then);
void side_answer_clear(SideAnswer *answer);
/* The JSON object in an answer, whatever surrounds it, or NULL. The caller owns it. */
json_t *side_answer_object(const SideAnswer *answer);

/* These help to write a question. */

/* Adds the latest things said in the run's thread, before its own message. */
void side_call_add_earlier(Buf *out, const Run *run);
/* Adds those, and then the run's message. */
void side_call_add_request(Buf *out, const Run *run);
/* Adds a line for each tool that the run has. */
void side_call_add_tools(Buf *out, Run *run);
/* Adds `text`, less its middle if it is longer than `limit` bytes. */
void side_call_add_shortened(Buf *out, const char *text, size_t limit);
