/* HTTP bodies to and from pipes, whose back-pressure keeps a body of any size out of memory. Each function
 * takes the descriptors that it is given. */
#pragma once

#include "lib/net/http_client.h"
#include "lib/net/http_server.h"

/* The two ends, reading first. */
MUST_USE Error *body_pipe_open(int ends[2]);

/* Writes the request's body to `fd`; see exchange_defer_body(). It also ends if the reader does. */
Op *body_receive_start(Exchange *exchange, int fd, Then then);

/* Starts what writes to `fd`, which it takes. */
typedef Op *BodyWriter(void *user, int fd, Then then);
/* Replies with what `writer` writes. If that fails before its first byte, so does this, with no reply yet;
 * later, the reply is broken off. `file_name` (or NULL) makes it a download. */
Op *body_send_start(Exchange *exchange, const char *content_type, const char *file_name, BodyWriter *writer,
                    void *user, Then then);

/* http_json_start() with the request's body from `source`, or the reply's to `sink`; the other is -1. */
Op *body_request_start(const HttpRequest *request, int source, int sink, Then then);
