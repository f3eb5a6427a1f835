/* Sends each run's spans to an OpenTelemetry collector, in batches, from a bounded queue. */
#pragma once

#include "agentd/run/state.h"

/* The spec's `telemetry.otlp`; NULL sends nothing. */
void otlp_configure(const json_t *settings);
/* For a run that has just ended. */
void otlp_export_run(const RunState *state);
/* Tries once to send what is left. */
Op *otlp_close_start(Then then);
