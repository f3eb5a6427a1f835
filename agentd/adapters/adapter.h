/* What the doors for other protocols share. Their routes have `is_adapter`, so the front door sees every
 * request, even one for another agent: only it can settle a question wherever in the tree that was asked. */
#pragma once

#include "agentd/api/route.h"
#include "agentd/run/run.h"

/* Whether the request's address leaves the agent open, as a plain one at the front door does. */
bool adapter_offers_choice(const Request *request);
/* The agent that the request is for. Borrowed. */
const char *adapter_agent(const Request *request);
/* Where there is a choice, makes that `name` (NULL: this agent). Fails with ERR_NOT_FOUND if the request's
 * agent does not exist, and with ERR_FORBIDDEN if it is not the caller's to use. */
MUST_USE Error *adapter_choose_agent(Request *request, const char *name);
/* Gives [{name, description?}]: the agents that the caller can reach at the request's address. */
Op *adapter_agents_start(Request *request, Then then);

/* `answers` maps a question's id to a body for POST /questions/{id}. Settles each, on whichever agent has it;
 * one that is settled already is no error. Does nothing off the front door, where that has been done. */
Op *adapter_settle_start(Request *request, const json_t *answers, Then then);

typedef struct {
    const json_t *answers; /* optional; settled first */
    const char *trace_id;  /* the run to go on with, once it has heard of the answers */
    const json_t *body;    /* or else the one to start, as for POST /invoke */
    const char *key;       /* its idempotency key; by default the Idempotency-Key header */
} AdapterRequest;
/* Sets `*out`, which the caller releases, to the request's run. A request for another agent is relayed
 * instead:
 * `*out` stays NULL, and the Op fails or lasts as long as the exchange. */
Op *adapter_enter_start(Request *request, const AdapterRequest *wanted_run, Run **out, Then then);

/* For a protocol in which hanging up means stop: cancels the run (or NULL) if it is still at work. */
void adapter_abandon(const Request *request, Run *run);

/* What a question asks of a person, with nothing in it hidden. The caller frees it. */
MUST_USE char *adapter_question_text(const json_t *question);
/* That, and how to settle it, in Markdown, for a client that cannot carry the answer itself. */
void adapter_explain_question(Buf *out, const json_t *question);
/* Why a run object that is not `completed` is no answer. */
MAKES_ERROR Error *adapter_failure(const json_t *run);
