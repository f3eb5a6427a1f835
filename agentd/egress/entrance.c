/* Invariants:
 *
 * - A link takes no call until its tool host has made its offer and has been sent the current settings. The
 *   link keeps its packets in order, so no program starts without them.
 * - An offer is taken once for each time that a link opens, and is checked: a tool may have taken the tool
 *   host over.
 * - The settings hold nothing secret.
 */
#include "agentd/egress/entrance.h"

#include <stdio.h>
#include <sys/mman.h>

#include "agentd/egress/entrance_listener.h"
#include "agentd/toolhost/link.h"
#include "agentd/toolhost/network_names.h"
#include "agentd/toolhost/wire.h"
#include "lib/base/file.h"
#include "lib/base/log.h"

enum { RESEND_MS = 100 };

typedef struct Entrance {
    LIST_ENTRY(Entrance) entry;
    Egress *egress;
    ToolHostLink *link;
    bool has_offered;
    Listener listener;
    Timer resend;
} Entrance;

struct Entrances {
    Egress *egress;
    LIST_HEAD(, Entrance) all;
};

static void add_host_ports(json_t *ports, const EgressRules *rules) {
    EACH_OF(*rules, rule) {
        Destination host = {0};
        snprintf(host.host, sizeof host.host, "%s", rule->host);
        if (destination_is_loopback(&host) ||
            egress_rule_covers(rule, &(Destination){"127.0.0.1", (int)rule->port}))
            json_array_append_new(ports, json_integer(rule->port));
    }
}

static json_t *object_of(const TextMap *map) {
    json_t *object = json_object();
    EACH_OF(*map, item)
        jset(object, item->name, json_text(item->text));
    return object;
}

static json_t *settings_of(Egress *egress) {
    const EgressPolicy *policy = egress_policy(egress);
    const char *users = egress->spec->network.ca_pem, *mirrors = policy->mirror_authorities;
    json_t *ports = json_array();
    add_host_ports(ports, &policy->allow);
    EACH_OF(policy->credentials, credential)
        add_host_ports(ports, &credential->hosts);
    return json_pack("{s:o, s:o, s:o, s:b, s:o}", "variables", object_of(&policy->variables), "files",
                     object_of(&policy->files), "authorities",
                     json_textf("%s\n%s\n%s", egress_authority_pem(egress), users ?: "", mirrors ?: ""),
                     "needs_trust", policy->credentials.count || users || mirrors, "host_ports", ports);
}

/* In a file, as a bundle of certificates may not fit in a packet. */
static void send_settings(void *user) {
    Entrance *entrance = user;
    AUTO(json_t) settings = settings_of(entrance->egress);
    AUTO(char) text = json_compact(settings);
    AUTO_FD file = memfd_create("settings", MFD_CLOEXEC);
    bool is_sent = pwrite(file, text, strlen(text), 0) == (ssize_t)strlen(text) &&
                   wire_send_fds(link_fd(entrance->link), LINK_SETTINGS, &file, 1) >= 0;
    link_hold(entrance->link, !is_sent);
    if (is_sent)
        timer_clear(&entrance->resend);
    else
        timer_set(&entrance->resend, RESEND_MS, send_settings, entrance);
}

static void tool_connected(int fd, void *user) {
    const Entrance *entrance = user;
    Origin origin = {0};
    snprintf(origin.sidecar, sizeof origin.sidecar, "%s", link_name(entrance->link) ?: "");
    egress_serve(entrance->egress, fd, &origin);
}

/* A sandbox may not use a low port of its own network, but the user who made it may. After a restart of the
 * daemon, the socket is bound already. */
static Error *bind_name_server(int fd) {
    struct sockaddr_in address = {AF_INET, htons(NAME_SERVER_PORT), {htonl(INADDR_LOOPBACK)}, {0}};
    if (socket_protocol(fd) != IPPROTO_UDP)
        return error_new(ERR_INVALID, "its name server has no UDP socket");
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 && errno != EINVAL)
        return error_errno("give its name server port %d", NAME_SERVER_PORT);
    return NULL;
}

/* Takes what it uses of `fds`. */
static Error *take_offer(Entrance *entrance, int *fds) {
    int listener = fds[WIRE_PROXY];
    fds[WIRE_PROXY] = -1;
    Error *err = listener_open(&entrance->listener, listener, tool_connected, entrance);
    if (!err)
        send_settings(entrance);
    return err ?: bind_name_server(fds[WIRE_NAME_SERVER]);
}

static Entrance *entrance_of(const Entrances *entrances, const ToolHostLink *link) {
    Entrance *entrance = LIST_FIRST(&entrances->all);
    while (entrance->link != link)
        entrance = LIST_NEXT(entrance, entry);
    return entrance;
}

static void link_opened(ToolHostLink *link, void *user) {
    Entrances *entrances = user;
    Entrance *entrance = xalloc(sizeof *entrance);
    *entrance = (Entrance){.egress = entrances->egress, .link = link};
    LIST_INSERT_HEAD(&entrances->all, entrance, entry);
    link_hold(link, true);
}

static void packet_arrived(ToolHostLink *link, void *user) {
    Entrance *entrance = entrance_of(user, link);
    WirePacket packet;
    if (wire_receive_fds(link_fd(link), &packet) <= 0)
        return;
    if (packet.kind == LINK_OFFER && !entrance->has_offered) {
        entrance->has_offered = true;
        link_hold(link, false);
        AUTO(Error) err = packet.count == WIRE_OFFERED ? take_offer(entrance, packet.fds) : NULL;
        if (err)
            log_error(NULL, "open the network of %s: %s", link_name(link) ?: "the tool host", err->message);
    }
    for (size_t i = 0; i < packet.count; i++)
        socket_discard(&packet.fds[i]);
}

static void entrance_free(Entrance *entrance) {
    LIST_REMOVE(entrance, entry);
    listener_close(&entrance->listener);
    timer_clear(&entrance->resend);
    free(entrance);
}

static void link_closed(ToolHostLink *link, void *user) {
    entrance_free(entrance_of(user, link));
}

Entrances *entrances_new(Egress *egress) {
    Entrances *entrances = xalloc(sizeof *entrances);
    entrances->egress = egress;
    link_observe(&(LinkObserver){link_opened, packet_arrived, link_closed, entrances});
    return entrances;
}

void entrances_apply(Entrances *entrances) {
    Entrance *entrance;
    LIST_FOREACH(entrance, &entrances->all, entry)
        if (entrance->listener.accepted)
            send_settings(entrance);
}

void entrances_free(Entrances *entrances) {
    link_observe(NULL);
    for (Entrance *entrance = LIST_FIRST(&entrances->all), *next; entrance; entrance = next) {
        next = LIST_NEXT(entrance, entry);
        entrance_free(entrance);
    }
    free(entrances);
}
