#pragma once

#include "agentd/api/route.h"
#include "agentd/run/run.h"
#include "agentd/run/text_sink.h"

/* Writes what the request's query asks for of the run's tree. For `is_part`, see TraceOptions. */
Op *trace_for_request_start(const Request *request, Run *run, bool is_part, TextSink *sink, Then then);
