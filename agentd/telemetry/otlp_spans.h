/* A run in OTLP's JSON form, with the GenAI conventions. The caller owns the results. */
#pragma once

#include "agentd/run/spans.h"
#include "lib/spec/spec.h"

/* `attributes` are the user's: name to text. */
json_t *otlp_resource(const Spec *spec, const json_t *attributes);
/* The same for every run of a trace, whichever agent asks. */
bool otlp_is_sampled(const RunState *state, double ratio);
/* The span of an ended run, and of one of its model calls or tools. Messages, arguments and results only with
 * `content`. */
json_t *otlp_span_of_run(const RunState *state, bool content);
json_t *otlp_span_of_step(const RunState *state, const RunSpan *step, bool content);
