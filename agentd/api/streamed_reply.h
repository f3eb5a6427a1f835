/* A JSON reply of any size, written no faster than its client reads. A short one is an ordinary reply. An
 * error is the reply if none of it has been sent, and else breaks the connection. */
#pragma once

#include "agentd/api/route.h"
#include "agentd/run/text_sink.h"

typedef struct {
    TextSink *sink;
    Then then; /* for the Op that writes to the sink */
} ReplyWriter;

/* Start that Op before returning to the loop. The result ends with the exchange. */
Op *streamed_reply_start(Request *request, ReplyWriter *writer, Then then);
