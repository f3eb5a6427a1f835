/* Old: use run_reply.h. */
#pragma once
#include "agentd/api/run_reply.h"
#define answer_with_run_start request_with_run_start
#define answer_object_start run_reply_object_start
#define answer_events_start run_reply_events_start
#define answer_cancel request_cancel_run
#define answer_question request_settle_question
