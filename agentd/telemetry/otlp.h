/* Sends each run's spans to the OpenTelemetry collector in the agent's spec, in batches, from a bounded
 * queue. */
#pragma once

#include "agentd/run/run.h"
#include "agentd/telemetry/metrics.h"

/* The owner sets the first two members, and zeroes the rest. */
typedef struct {
    const Agent *agent;
    Metrics *metrics;
    Buf queue; /* spans as JSON, a line each, which takes a tenth of the memory that objects do */
    size_t batch_bytes, batch_spans; /* those at its start that are on their way */
    LIST_HEAD(, RunExport) exports;  /* runs whose spans are still being read */
    Op *transfer, *closing;
    Timer timer;
    unsigned failed_attempts; /* at that batch */
    bool is_failing, is_closed;
} OtlpExporter;

/* For a run that has just ended. */
void otlp_export_run(OtlpExporter *exporter, Run *run);
/* Tries once to send what is left, and sends nothing afterwards. */
Op *otlp_close_start(OtlpExporter *exporter, Then then);
void otlp_clear(OtlpExporter *exporter);
