/* The start of what a proxy's client sends. */
#pragma once

#include "agentd/egress/egress.h"

enum { REQUEST_HEAD_LIMIT = 16 * KIB };

typedef struct {
    enum { HEAD_INCOMPLETE, HEAD_CONNECT, HEAD_OTHER_METHOD } kind;
    /* The rest is for HEAD_CONNECT. */
    size_t length; /* with the empty line that ends it */
    Destination destination;
    char token[ORIGIN_TOKEN_LENGTH + 1];
    bool is_transparent; /* `Transparent: 1`: the tool host sent it, for a program that knows no proxy */
} RequestHead;

/* `data` is all that has arrived. Fails with ERR_INVALID or ERR_TOO_LARGE, and never quotes the text. */
MUST_USE Error *request_head_parse(const char *data, size_t length, RequestHead *out);
/* Copies the user name of a Proxy-Authorization header's value, if it is a call's token. */
void request_head_read_token(const char *authorization, char token[ORIGIN_TOKEN_LENGTH + 1]);
