#pragma once

#include "agentd/run/state.h"
#include "agentd/toolbox/toolset.h"

/* Puts {message, schema?} to whoever watches the top run and waits, across restarts if the tool is run again.
 * Gives their answer, any JSON value; ERR_FORBIDDEN if they decline. */
Op *question_ask_start(const ToolCall *call, const json_t *question, Then then);

/* Settles one of the run's own questions with {approve, reason?, always?} or {answer}, on behalf of `by`. */
MUST_USE Error *question_settle(Run *run, const char *id, const json_t *reply, const char *by);

/* For a remote child, which cannot ask for itself. `key` names the question, and asking again does nothing.
 */
void question_ask_for(Run *run, const Child *child, const char *key, const char *message);
/* {answer?, reason?} once it is settled; else NULL. Borrowed. */
const json_t *question_answer(const Run *run, const char *key);
void question_withdraw(Run *run, const char *key);

/* For calls.c. `call` is a call's index in the latest reply. */

/* {question, answer?} if approval was asked for; else NULL. Borrowed. */
const json_t *question_approval(const Run *run, size_t call);
void question_ask_approval(Run *run, size_t call, const char *tool, const json_t *arguments);
/* `what`, with the reason in `answer` if there is one. */
MUST_USE Error *question_refusal(const json_t *answer, const char *what);
/* Closes the call's open questions. */
void questions_withdraw(Run *run, size_t call);
/* Gives one row if a person has approved this tool for the rest of the top run's thread. */
Op *question_grant_start(const Run *run, const char *tool, Then then);
/* What such approvals are tied to: the top run's agent, caller and thread. The caller owns it. */
json_t *question_scope(const Run *run);
