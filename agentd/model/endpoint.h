/* All of a model's requests that stays the same from turn to turn, made once and kept. */
#pragma once

#include "agentd/model/protocol.h"

typedef struct {
    Setup setup; /* as it was asked for; holds references, so that no address in it is reused */
    const Protocol *protocol;
    uint64_t serial; /* the same for endpoints of the same model */
    char *url;
    json_t *headers;
    Buf head; /* the start of the body, up to a comma */
    int64_t tool_tokens;
} Endpoint;

/* Borrowed until the next call. The model's protocol is one with a server. */
const Endpoint *endpoint_for(const Setup *setup);
void endpoints_close(void);
/* The headers that carry the model's key. The caller owns them. */
json_t *endpoint_key_headers(const json_t *model, const Protocol *protocol);
