#include "agentd/egress/ports.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include "agentd/egress/entrance_listener.h"
#include "agentd/toolhost/network.h"
#include "agentd/toolhost/toolhost.h"
#include "agentd/toolhost/wire.h"
#include "lib/base/log.h"
#include "lib/base/sequence.h"
#include "lib/net/http_server.h"

enum { VISITS_LIMIT = 256, CONNECT_LIMIT_MS = 30000 };

typedef struct {
    Op op;
    Egress *egress;
    int64_t number;
    Listener listener;
    size_t visits;
} Port;

typedef struct {
    Sequence sequence;
    Port *port;
    int client, channel;
} Visit;

static void visit_clear(void *self) {
    Visit *visit = self;
    fd_close(&visit->client);
    socket_discard(&visit->channel);
    visit->port->visits--;
}

static Op *connect_inside(void *self) {
    Visit *visit = self;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return sequence_end(self, error_errno("call the tool host"), NULL);
    visit->channel = pair[0];
    AUTO(json_t) params = json_pack("{s:I}", "port", (json_int_t)visit->port->number);
    return op_limit(toolhost_pipe_start(METHOD_CONNECT_LOOPBACK, params, -1, pair[1], NEXT(self)),
                    CONNECT_LIMIT_MS, error_new(ERR_TIMEOUT, "the server does not accept"));
}

static Op *join(void *self) {
    Visit *visit = self;
    WirePacket packet = {0};
    wire_receive_fds(visit->channel, &packet);
    socket_discard(&visit->channel);
    if (packet.count != 1 || socket_protocol(packet.fds[0]) != IPPROTO_TCP) {
        for (size_t i = 0; i < packet.count; i++)
            socket_discard(&packet.fds[i]);
        return NULL;
    }
    int ends[] = {visit->client, packet.fds[0]};
    visit->client = -1;
    for (size_t i = 0; i < COUNT(ends); i++)
        setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return tunnel_start(&visit->port->egress->tunnels, ends[0], &(HttpSocket){.fd = ends[1]}, NEXT(self));
}

static void client_connected(int fd, void *user) {
    static Step *const steps[] = {connect_inside, join, NULL};
    Port *port = user;
    if (port->visits >= VISITS_LIMIT) {
        close(fd);
        return;
    }
    Visit *visit = sequence_new(sizeof *visit, visit_clear, (Then){.parent = &port->op});
    port->visits++;
    visit->port = port;
    visit->client = fd;
    visit->channel = -1;
    sequence_run(visit, steps);
}

static void port_clear(void *self) {
    listener_close(&((Port *)self)->listener);
}

void ports_publish(Egress *egress) {
    static const OpType type = {.size = sizeof(Port), .clear = port_clear};
    EACH_OF(egress_policy(egress)->ports, published) {
        if (!published->listen)
            continue;
        Port *port = op_new(&type, (Then){.parent = egress->work});
        port->egress = egress;
        port->number = published->port;
        int fd = -1;
        AUTO(Error) err =
            http_listen(published->listen, &fd) ?: listener_open(&port->listener, fd, client_connected, port);
        if (err)
            log_error(NULL, "publish port %d: %s", (int)published->port, err->message);
    }
}
