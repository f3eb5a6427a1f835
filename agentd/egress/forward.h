/* The HTTP that the proxy reads: plain requests that name their URL, and all requests to a host that gets a
 * credential. Each is judged, has its placeholders swapped, and is sent on once. */
#pragma once

#include "agentd/egress/egress.h"

typedef struct Forwarder Forwarder;

/* Serves the requests of a client until its connection has closed. Nothing may have been read from `*fd`
 * but a CONNECT, and `fd` must stay valid until the end.
 *
 * Without a `destination`, the client speaks the proxy protocol. With one, the client believes that it is
 * connected to it, and may speak TLS or plain HTTP.
 *
 * It takes the descriptor and sets `*fd` to -1, unless the client speaks something else, such as SSH, or
 * waits for the server to speak. Then it succeeds with `*fd` untouched, for a tunnel. */
Op *egress_forward_start(Egress *egress, int *fd, const Origin *origin, const Destination *destination,
                         Then then);

/* Once all of those have ended. Accepts NULL. */
void forwarder_free(Forwarder *forwarder);
