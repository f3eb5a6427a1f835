/* A run in OTLP's JSON form, with the GenAI conventions. The caller owns the results. */
#pragma once

#include "agentd/run/run.h"
#include "lib/spec/spec.h"

/* `attributes` are the user's: name to text. */
json_t *otlp_resource(const Spec *spec, const json_t *attributes);
/* The same for every run of a trace, whichever agent asks. */
bool otlp_is_sampled(const RunState *state, double ratio);
/* An ended run's own spans, without its children's. Messages, arguments and results only with `content`. */
json_t *otlp_spans_of_run(const Run *run, bool content);
