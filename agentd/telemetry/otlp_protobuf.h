#pragma once

#include "lib/base/base.h"

/* Appends an ExportTraceServiceRequest, given in its JSON form, as protobuf. It knows only the fields that
 * agentd sends. */
void otlp_protobuf_write(Buf *out, const json_t *request);
