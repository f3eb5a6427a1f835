#include "lib/net/unauthenticated.h"

#include <sys/socket.h>

/* A request has this long, and as long again for each further PROGRESS_BYTES of its body. */
enum { REQUEST_TIMEOUT_MS = 10000, PROGRESS_BYTES = 64 * KIB };

struct Unauthenticated {
    TAILQ_ENTRY(Unauthenticated) link;
    int fd;
    bool is_listed;
    uint64_t due_ms;
    size_t buffered;
};

static struct {
    TAILQ_HEAD(, Unauthenticated) list; /* in the order of their deadlines */
    size_t count, buffered;
    Timer timer;
} clients = {.list = TAILQ_HEAD_INITIALIZER(clients.list)};

static void unlist(Unauthenticated *client) {
    if (!client->is_listed)
        return;
    client->is_listed = false;
    TAILQ_REMOVE(&clients.list, client, link);
    clients.buffered -= client->buffered;
    if (!--clients.count)
        timer_clear(&clients.timer);
}

static void drop(Unauthenticated *client) {
    shutdown(client->fd, SHUT_RDWR);
    unlist(client);
}

static void drop_overdue(void *user) {
    uint64_t now_ms = clock_monotonic_ms();
    Unauthenticated *first;
    while ((first = TAILQ_FIRST(&clients.list)) && first->due_ms <= now_ms)
        drop(first);
    if (first)
        timer_set(&clients.timer, first->due_ms - now_ms, drop_overdue, NULL);
}

static void put_last(Unauthenticated *client) {
    client->due_ms = clock_monotonic_ms() + REQUEST_TIMEOUT_MS;
    TAILQ_INSERT_TAIL(&clients.list, client, link);
}

static void renew(Unauthenticated *client) {
    TAILQ_REMOVE(&clients.list, client, link);
    put_last(client);
}

Unauthenticated *unauthenticated_new(int fd, size_t max_count) {
    Unauthenticated *client = xalloc(sizeof *client);
    *client = (Unauthenticated){.fd = fd, .is_listed = true};
    put_last(client);
    if (!clients.count++)
        timer_set(&clients.timer, REQUEST_TIMEOUT_MS, drop_overdue, NULL);
    if (clients.count > max_count)
        drop(TAILQ_FIRST(&clients.list));
    return client;
}

void unauthenticated_free(Unauthenticated *client) {
    unlist(client);
    free(client);
}

void unauthenticated_exempt(Unauthenticated *client) {
    unlist(client);
}

static Unauthenticated *largest_buffer(Unauthenticated *largest) {
    Unauthenticated *client;
    TAILQ_FOREACH(client, &clients.list, link)
        if (client->buffered > largest->buffered)
            largest = client;
    return largest;
}

void unauthenticated_count_bytes(Unauthenticated *client, size_t bytes, size_t budget) {
    if (!client->is_listed)
        return;
    if (client->buffered % PROGRESS_BYTES + bytes >= PROGRESS_BYTES)
        renew(client);
    client->buffered += bytes;
    clients.buffered += bytes;
    if (clients.buffered > budget)
        drop(largest_buffer(client));
}

void unauthenticated_end_request(Unauthenticated *client) {
    if (!client->is_listed)
        return;
    clients.buffered -= client->buffered;
    client->buffered = 0;
    renew(client);
}
