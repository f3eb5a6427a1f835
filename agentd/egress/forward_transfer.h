/* Sends a tool's request to its server, once, and streams the reply back through a filter. */
#pragma once

#include "agentd/egress/forward_head.h"
#include "agentd/egress/turns.h"
#include "lib/net/http_client.h"
#include "lib/net/http_server.h"

/* `head` and `filter` are borrowed until it is done. If it fails before its reply has begun, the exchange is
 * still to be answered; later, the reply is broken off. Otherwise it ends with the exchange. */
Op *forward_transfer_start(Exchange *exchange, const ForwardHead *head, const HttpRoute *route,
                           ReplyFilter *filter, Turns *turns, Then then);
