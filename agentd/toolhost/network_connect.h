/* The way out for programs that know no proxy. The kernel holds each connect() of a tool until the tool host
 * has seen it. One that is meant for another host becomes a CONNECT to the proxy, and the program is given
 * that connection in place of its socket.
 *
 * This is a convenience and no part of the fence: a program that gets round it has only its loopback. */
#pragma once

#include "agentd/toolhost/network_names.h"

typedef struct {
    int proxy_port;
    const StandIns *stand_ins;
    /* [port] of the host's loopback that the policy may allow, where 0 is any. Borrowed; may be changed. */
    const json_t *host_ports;
    int notifications;
    Watch watch;
} Interceptor;

/* For this process and all that it starts, for good. Fill in the first members beforehand. */
MUST_USE Error *interceptor_start(Interceptor *interceptor);
/* connect() to this network's own loopback, of the socket's `family`, and not intercepted. */
int connect_own_loopback(int fd, int family, int port);
