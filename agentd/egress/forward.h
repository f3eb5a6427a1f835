/* The HTTP that the proxy reads: plain requests that name their URL, and all requests to a host that gets a
 * credential. Each is judged, has its placeholders swapped, and is sent on once. */
#pragma once

#include "agentd/egress/dial.h"

typedef struct Forwarder Forwarder;

/* Serves the requests of a client until its connection has closed. Nothing may have been read from `*fd`
 * but a CONNECT, and `fd` must stay valid until the end.
 *
 * Without a `dial`, the client speaks the proxy protocol. With one, which has its route and is borrowed until
 * the end, the client believes that it is connected there, and may speak TLS or plain HTTP.
 *
 * It takes the descriptor and sets `*fd` to -1, unless the client speaks something else, such as SSH, or
 * waits for the server to speak. Then it succeeds with `*fd` untouched, for a tunnel. */
Op *egress_forward_start(Egress *egress, int *fd, const Origin *origin, const Dial *dial, Then then);

/* Once all of those have ended. Accepts NULL. */
void forwarder_free(Forwarder *forwarder);
