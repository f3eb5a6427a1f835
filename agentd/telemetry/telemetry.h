/* What an operator's tools are told of an agent: metrics, exported spans, and the form of the log. */
#pragma once

#include "agentd/telemetry/otlp.h"

typedef struct Telemetry {
    Metrics metrics;
    OtlpExporter exporter;
} Telemetry;

/* Follows the agent's spec. The first call sets `agent->telemetry`, and has it observe the agent's runs. */
void telemetry_configure(Agent *agent);
/* These two accept an agent that has no telemetry. The first tries once to export the spans that are left. */
Op *telemetry_close_start(Agent *agent, Then then);
void telemetry_free(Agent *agent);
