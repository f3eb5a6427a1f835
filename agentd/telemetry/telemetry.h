/* What an operator's tools are told: metrics, exported spans, and the form of the log. */
#pragma once

#include "agentd/run/run.h"

/* The spec's `telemetry`, or NULL. */
void telemetry_configure(const json_t *telemetry);
/* Sees each new record, once it is applied. */
void telemetry_take(const Run *run, const json_t *record);
