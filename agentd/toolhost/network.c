#include "agentd/toolhost/network.h"

#include <limits.h>
#include <unistd.h>

#include "agentd/toolhost/link.h"
#include "agentd/toolhost/network_connect.h"
#include "agentd/toolhost/network_files.h"
#include "agentd/toolhost/toolhost.h"
#include "agentd/toolhost/wire.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

/* Above the range from which Linux takes ports for clients, where hardly any server listens. */
enum { FIRST_PROXY_PORT = 61128 };
/* Servers print 0.0.0.0 as their address. Not [::1] as well, which makes httpx fail on every request. */
#define OWN_HOSTS "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8"
#define SETTINGS_LIMIT (64 * MIB)

/* The process's, like the filter that it installs. The listener outlives each daemon, so that no tool can
 * take its port. */
static struct {
    bool is_open;
    int sockets[WIRE_OFFERED];
    Watch queries;
    StandIns stand_ins;
    Interceptor interceptor;
    json_t *settings, *variables;
} network;

static void query_arrived(uint32_t events, void *user) {
    uint8_t query[DNS_MESSAGE_MAX], reply[DNS_MESSAGE_MAX];
    struct sockaddr_in client;
    socklen_t size = sizeof client;
    int fd = network.sockets[WIRE_NAME_SERVER];
    ssize_t got = recvfrom(fd, query, sizeof query, MSG_DONTWAIT, (struct sockaddr *)&client, &size);
    size_t length = got > 0 ? stand_ins_answer(&network.stand_ins, query, (size_t)got, reply) : 0;
    if (length)
        sendto(fd, reply, length, MSG_DONTWAIT, (struct sockaddr *)&client, size);
}

static Error *listen_for_proxy(int fd, int *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    for (*port = FIRST_PROXY_PORT; *port <= PORT_MAX; ++*port) {
        address.sin_port = htons(*port);
        if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
            return NULL;
        if (errno != EADDRINUSE)
            break;
    }
    return error_errno("listen on the tools' loopback");
}

Error *network_open(void) {
    network.sockets[WIRE_PROXY] = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    network.sockets[WIRE_NAME_SERVER] = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    Error *err = listen_for_proxy(network.sockets[WIRE_PROXY], &network.interceptor.proxy_port);
    if (err)
        return err;
    watch_set(&network.queries, network.sockets[WIRE_NAME_SERVER], EPOLLIN, query_arrived, NULL);
    network.interceptor.stand_ins = &network.stand_ins;
    AUTO(Error) unfiltered = interceptor_start(&network.interceptor);
    if (unfiltered)
        log_warn(NULL, "only programs that use the proxy variables can reach other hosts: %s",
                 unfiltered->message);
    network.is_open = true;
    return NULL;
}

void network_offer(int daemon) {
    wire_send_fds(daemon, LINK_OFFER, network.sockets, network.is_open ? WIRE_OFFERED : 0);
}

void network_read_settings(int fd) {
    AUTO_BUF text = {0};
    json_t *settings = NULL;
    AUTO(Error) err =
        fd_read_all(fd, "them", SETTINGS_LIMIT, &text) ?: json_parse(text.data, text.length, &settings);
    if (!err) {
        json_decref(network.settings);
        json_decref(network.variables);
        network.settings = settings;
        network.interceptor.host_ports = jget(settings, "host_ports");
        network.variables = json_copy(jget(settings, "variables")) ?: json_object();
        err = network_files_write(settings, network.variables);
    }
    if (err)
        log_warn(NULL, "apply the network's settings: %s", err->message);
}

/* The proxy's user says which call a connection belongs to. Git sends it unasked only if it is told how.
 * HTTP_PROXY is unset, since CGI and WSGI programs take it for a request's header. */
static void add_proxy_variables(json_t *env, const char *owner) {
    AUTO(json_t) proxy = json_textf("http://%s%s127.0.0.1:%d", owner ?: "", owner ? ":x@" : "",
                                    network.interceptor.proxy_port);
    char host_name[HOST_NAME_MAX + 1] = "";
    gethostname(host_name, sizeof host_name);
    AUTO(json_t) own = json_textf(OWN_HOSTS ",%s", host_name);
    AUTO(json_t) ours =
        json_pack("{s:O, s:n, s:O, s:O, s:O, s:O, s:n, s:n, s:s}", "http_proxy", proxy, "HTTP_PROXY",
                  "https_proxy", proxy, "HTTPS_PROXY", proxy, "no_proxy", own, "NO_PROXY", own, "all_proxy",
                  "ALL_PROXY", "GIT_HTTP_PROXY_AUTHMETHOD", "basic");
    json_object_update_missing(env, ours);
}

void network_add_variables(json_t *request) {
    if (!network.is_open)
        return;
    if (!jget(request, "env"))
        jset(request, "env", json_object());
    add_proxy_variables(jget(request, "env"), jstr(request, "owner"));
    json_object_update_missing(jget(request, "env"), network.variables);
}

/* A server that listens on `localhost` may have taken either family's address. */
static Error *connect_loopback(const json_t *params, json_t **result) {
    static const int families[] = {AF_INET, AF_INET6};
    int port = (int)jint(params, "port");
    for (size_t i = 0; i < COUNT(families); i++) {
        AUTO_FD fd = socket(families[i], SOCK_STREAM, 0);
        if (connect_own_loopback(fd, families[i], port) == 0)
            return wire_send_fds(STDOUT_FILENO, LINK_OFFER, &fd, 1) < 0 ? error_errno("pass it on") : NULL;
    }
    return error_new(ERR_UNAVAILABLE, "no tool listens on port %d", port);
}

static const HostMethod connect_loopback_method = {METHOD_CONNECT_LOOPBACK, connect_loopback};
TABLE_ROW(host_methods, connect_loopback_method);
