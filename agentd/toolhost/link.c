/* Invariants:
 *
 * - The links are the process's, as are the tool hosts: a spec that has other ones comes with a new daemon.
 * - A link is open from the tool host's LINK_READY until either side hangs up. The observer sees both ends.
 * - A link that is down is tried only until `reach_by_ms`, so an idle agent sets no timer for long.
 * - A tool may have taken the tool host over, so nothing that arrives is trusted.
 */
#include "agentd/toolhost/link.h"

#include <fcntl.h>

#include "agentd/toolhost/config.h"
#include "agentd/toolhost/wire.h"
#include "lib/base/backoff.h"
#include "lib/base/log.h"
#include "lib/base/sequence.h"

enum { READY_POLL_MS = 5 };

struct ToolHostLink {
    LIST_ENTRY(ToolHostLink) entry;
    char *name, *socket;
    int fd;
    bool is_open, is_held;
    Watch watch;
    Timer retry;
    unsigned retries;
    uint64_t down_since_ms, reach_by_ms;
};

static struct {
    LIST_HEAD(, ToolHostLink) all;
    LinkObserver observer;
    Op *closing;
} links;

#define EACH_LINK(link) for (ToolHostLink *link = LIST_FIRST(&links.all); link; link = LIST_NEXT(link, entry))

/* A symbolic link at the socket's path could lead to another tool host, so none is followed. */
static int connect_to(const char *path) {
    AUTO_FD node = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (node < 0)
        return -1;
    struct sockaddr_un address;
    AUTO(char) name = xformat("/proc/self/fd/%d", node);
    error_free(wire_address(name, &address));
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        fd_close(&fd);
    return fd;
}

static void disconnect(ToolHostLink *link) {
    if (link->is_open && links.observer.closed)
        links.observer.closed(link, links.observer.user);
    link->is_open = link->is_held = false;
    watch_clear(&link->watch);
    timer_clear(&link->retry);
    fd_close(&link->fd);
}

static void try_to_connect(void *user);

static void try_later(ToolHostLink *link) {
    static const Backoff backoff = {.first_ms = 2, .longest_ms = 40, .jitter_percent = 25};
    if (clock_monotonic_ms() < link->reach_by_ms)
        timer_set(&link->retry, backoff_ms(&backoff, link->retries++), try_to_connect, link);
}

static void finish_closing_if_done(void) {
    EACH_LINK(link)
    if (link->is_open)
        return;
    op_finish(links.closing, NULL, NULL);
}

static const char *title_of(const ToolHostLink *link) {
    return link->name ? "a sidecar" : "the tool host";
}

static void hung_up(ToolHostLink *link) {
    bool was_open = link->is_open;
    disconnect(link);
    if (links.closing) {
        finish_closing_if_done();
        return;
    }
    if (was_open) {
        log_warn(NULL, "%s has stopped; calls wait for the next one", title_of(link));
        link->down_since_ms = clock_monotonic_ms();
        link->reach_by_ms = link->down_since_ms + LINK_REACH_MS;
        link->retries = 0;
    }
    try_later(link);
}

static void take_packet(ToolHostLink *link) {
    char packet[2 * KIB] = "";
    if (recv(link->fd, packet, sizeof packet - 1, MSG_DONTWAIT) <= 0)
        return;
    if (packet[0] == LINK_LOG)
        log_warn(NULL, "%s", packet + 1);
    if (packet[0] != LINK_READY || link->is_open)
        return;
    link->is_open = true;
    if (links.observer.opened)
        links.observer.opened(link, links.observer.user);
}

static void packet_arrived(uint32_t events, void *user) {
    ToolHostLink *link = user;
    char kind;
    ssize_t got = recv(link->fd, &kind, 1, MSG_DONTWAIT | MSG_PEEK);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got <= 0)
        hung_up(link);
    else if (kind != LINK_READY && kind != LINK_LOG && link->is_open && links.observer.readable)
        links.observer.readable(link, links.observer.user);
    else
        take_packet(link);
}

static void try_to_connect(void *user) {
    ToolHostLink *link = user;
    timer_clear(&link->retry);
    link->fd = connect_to(link->socket);
    if (link->fd < 0)
        try_later(link);
    else
        watch_set(&link->watch, link->fd, EPOLLIN, packet_arrived, link);
}

bool link_reach(ToolHostLink *link) {
    if (link->is_open || links.closing)
        return link->is_open && !link->is_held;
    link->reach_by_ms = clock_monotonic_ms() + LINK_REACH_MS;
    if (link->fd < 0)
        try_to_connect(link);
    return false;
}

ToolHostLink *link_find(const char *socket) {
    EACH_LINK(link)
    if (socket ? text_is(link->socket, socket) : !link->name)
        return link;
    return NULL;
}

int link_fd(const ToolHostLink *link) {
    return link->fd;
}

const char *link_name(const ToolHostLink *link) {
    return link->name;
}

void link_hold(ToolHostLink *link, bool hold) {
    link->is_held = hold;
}

void link_observe(const LinkObserver *observer) {
    links.observer = observer ? *observer : (LinkObserver){0};
    EACH_LINK(link)
    if (link->is_open && links.observer.opened)
        links.observer.opened(link, links.observer.user);
}

static void add_link(const char *name, const char *socket) {
    if (link_find(socket))
        return;
    ToolHostLink *link = xalloc(sizeof *link);
    *link = (ToolHostLink){.name = xstrdup(name), .socket = xstrdup(socket), .fd = -1};
    link->down_since_ms = clock_monotonic_ms();
    LIST_INSERT_HEAD(&links.all, link, entry);
    link_reach(link);
}

void links_apply(const Spec *spec) {
    const ToolHostSpec *host = spec->tool_host;
    if (!host)
        return;
    toolhost_describe(host->json);
    add_link(NULL, host->socket);
    EACH_OF(host->sidecars, sidecar)
        add_link(sidecar->name, sidecar->text);
}

typedef struct {
    Sequence sequence;
    uint64_t until_ms;
} Wait;

static Op *wait_while_any_is_down(void *self) {
    bool are_ready = true;
    EACH_LINK(link)
    are_ready &= link->is_open && !link->is_held;
    if (are_ready || clock_monotonic_ms() >= ((Wait *)self)->until_ms)
        return NULL;
    return sequence_repeat(self, op_sleep(READY_POLL_MS, NEXT(self)));
}

Op *links_ready_start(Then then) {
    static Step *const steps[] = {wait_while_any_is_down, NULL};
    Wait *wait = sequence_new(sizeof *wait, NULL, then);
    wait->until_ms = clock_monotonic_ms() + LINK_REACH_MS;
    EACH_LINK(link)
    link_reach(link);
    return sequence_run(wait, steps);
}

Error *links_check(void) {
    EACH_LINK(link)
    if (!link->is_open && clock_monotonic_ms() - link->down_since_ms >= LINK_REACH_MS)
        return error_remedy(error_new(ERR_UNAVAILABLE, "%s does not answer", title_of(link)), "swarmctl up");
    return NULL;
}

static void closing_clear(void *self) {
    for (ToolHostLink *link; (link = LIST_FIRST(&links.all));) {
        disconnect(link);
        LIST_REMOVE(link, entry);
        free(link->name);
        free(link->socket);
        free(link);
    }
    links.closing = NULL;
}

Op *links_close_start(Then then) {
    static const OpType type = {.size = sizeof(Op), .clear = closing_clear};
    links.closing = op_new(&type, then);
    EACH_LINK(link)
    if (!link->is_open || shutdown(link->fd, SHUT_WR) < 0)
        disconnect(link);
    finish_closing_if_done();
    return links.closing;
}
