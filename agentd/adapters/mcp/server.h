/* The MCP door, in both eras: each agent is a tool. server.c reads the messages, call.c runs a tool,
 * and question.c puts a run's questions to the client's user. Nothing is kept for a session: its id says
 * all. */
#pragma once

#include "agentd/api/route.h"
#include "lib/net/mcp.h"

/* Of the message in a request's body. */
bool mcp_is_modern(const Request *request);
/* Whether the client can put a form to its user. */
bool mcp_can_ask(const Request *request);
/* The response to it. These take `result`; the caller owns what they return. */
json_t *mcp_result(const Request *request, json_t *result);
json_t *mcp_error(const Request *request, int number, const char *message);

/* Gives the response to `tools/call`, or streams it. */
Op *mcp_serve_call_start(Request *request, Then then);
/* Cancels the run of the call with this id in the request's session, if it is on this agent. */
void mcp_cancel_call(const Request *request, const json_t *id);

/* Sets `*key`, which the caller frees, to the name under which the answer is to come back. The caller owns
 * the params for `elicitation/create`. */
json_t *mcp_question_form(const json_t *question, char **key);
/* Adds the client's `response` under that key to `answers`, as adapter_settle_start() takes them. */
void mcp_question_add_answer(json_t *answers, const char *key, const json_t *response);
