/* getaddrinfo() blocks and cannot be cancelled, so each call has a thread. Invariants:
 *
 * - A thread shares nothing with the loop. It owns its Query, and sends its answer over a socket.
 * - All who want a name share one Lookup. It keeps its thread's place until the answer comes, even if they
 *   have all left, so there are never more than MAX_THREADS. Others wait their turn.
 * - The short wait for an optional answer counts from the thread's start: slow names cannot make another go
 *   unanswered. */
#include "agentd/egress/resolver.h"

#include <netdb.h>
#include <pthread.h>
#include <sys/socket.h>

#include "lib/base/map.h"
#include "lib/net/destination.h"

enum {
    MAX_THREADS = 16,
    MAX_ADDRESSES = 64,
    MAX_KEPT = 256,
    STACK_BYTES = 512 * KIB,
    OPTIONAL_WAIT_MS = 2000,
    KEEP_ANSWER_MS = 2000, /* enough for a burst of connections */
    KEEP_SILENCE_MS = 60000,
};

typedef struct {
    char name[HOST_MAX + 1];
    int fd;
} Query;

typedef struct {
    int code, count;
    char addresses[MAX_ADDRESSES][INET6_ADDRSTRLEN];
} Answer;

typedef enum { QUEUED, RUNNING, ANSWERED, STATE_COUNT } State;

typedef struct Lookup {
    Resolver *resolver;
    char *name;
    State state;
    TAILQ_ENTRY(Lookup) link;
    LIST_HEAD(, Waiter) waiters;
    int fd;
    Watch watch;
    Timer patience;
    bool is_slow;
    json_t *addresses; /* or: */
    Error *failure;
    uint64_t answered_ms;
} Lookup;

typedef struct Waiter {
    Op op;
    Lookup *lookup; /* while it waits */
    LIST_ENTRY(Waiter) link;
    bool is_optional;
} Waiter;

struct Resolver {
    Map by_name;
    TAILQ_HEAD(, Lookup) lookups[STATE_COUNT]; /* the oldest first */
    size_t counts[STATE_COUNT];
};

static void *answer_query(void *taken) {
    Query *query = taken;
    struct addrinfo *found = NULL;
    Answer answer = {
        .code = getaddrinfo(query->name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found)};
    for (const struct addrinfo *at = found; at && answer.count < MAX_ADDRESSES; at = at->ai_next)
        answer.count += !getnameinfo(at->ai_addr, at->ai_addrlen, answer.addresses[answer.count],
                                     INET6_ADDRSTRLEN, NULL, 0, NI_NUMERICHOST);
    if (found)
        freeaddrinfo(found);
    int fd = query->fd;
    free(query);
    send(fd, &answer, sizeof answer, MSG_NOSIGNAL);
    close(fd);
    return NULL;
}

static void enter_state(Lookup *lookup, State state) {
    lookup->state = state;
    TAILQ_INSERT_TAIL(&lookup->resolver->lookups[state], lookup, link);
    lookup->resolver->counts[state]++;
}

static void leave_state(Lookup *lookup) {
    TAILQ_REMOVE(&lookup->resolver->lookups[lookup->state], lookup, link);
    lookup->resolver->counts[lookup->state]--;
    watch_clear(&lookup->watch);
    timer_clear(&lookup->patience);
    fd_close(&lookup->fd);
}

static void lookup_free(Lookup *lookup) {
    leave_state(lookup);
    map_remove(&lookup->resolver->by_name, lookup->name);
    json_decref(lookup->addresses);
    error_free(lookup->failure);
    free(lookup->name);
    free(lookup);
}

static Error *not_found(const Lookup *lookup, const char *cause) {
    return error_code(error_new(ERR_UNAVAILABLE, "cannot find the address of %s: %s", lookup->name, cause),
                      "unreachable");
}

/* Ends the waits that need go on no longer. */
static void tell_waiters(Lookup *lookup) {
    for (Waiter *waiter = LIST_FIRST(&lookup->waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, link);
        if (lookup->addresses)
            op_finish(&waiter->op, NULL, json_incref(lookup->addresses));
        else if (lookup->failure)
            op_finish(&waiter->op, error_copy(lookup->failure), NULL);
        else if (lookup->is_slow && waiter->is_optional)
            op_finish(&waiter->op, not_found(lookup, "the name server is silent"), NULL);
        else
            continue;
        LIST_REMOVE(waiter, link);
        waiter->lookup = NULL;
    }
}

static void settle(Lookup *lookup) {
    Resolver *resolver = lookup->resolver;
    leave_state(lookup);
    if (resolver->counts[ANSWERED] == MAX_KEPT)
        lookup_free(TAILQ_FIRST(&resolver->lookups[ANSWERED]));
    enter_state(lookup, ANSWERED);
    lookup->answered_ms = clock_monotonic_ms();
    tell_waiters(lookup);
}

static json_t *addresses_of(const Answer *answer) {
    json_t *addresses = json_array();
    for (int i = 0; i < answer->count; i++) {
        Destination canonical;
        AUTO(Error) unreadable = destination_parse(answer->addresses[i], 0, &canonical);
        if (!unreadable)
            json_array_append_new(addresses, json_text(canonical.host));
    }
    return addresses;
}

static void run_queued(Resolver *resolver);

static void answer_arrived(uint32_t events, void *user) {
    Lookup *lookup = user;
    Answer answer = {.code = EAI_FAIL};
    recv(lookup->fd, &answer, sizeof answer, 0);
    AUTO(json_t) addresses = addresses_of(&answer);
    if (json_array_size(addresses))
        lookup->addresses = MOVE(addresses);
    else
        lookup->failure = not_found(lookup, gai_strerror(answer.code ?: EAI_NONAME));
    settle(lookup);
    run_queued(lookup->resolver);
}

static void patience_ended(void *user) {
    Lookup *lookup = user;
    lookup->is_slow = true;
    tell_waiters(lookup);
}

static Error *start_thread(Lookup *lookup) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno("look up %s", lookup->name);
    lookup->fd = pair[0];
    Query *query = xalloc(sizeof *query);
    query->fd = pair[1];
    snprintf(query->name, sizeof query->name, "%s", lookup->name);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int fault = pthread_create(&(pthread_t){0}, &attributes, answer_query, query);
    pthread_attr_destroy(&attributes);
    if (fault) {
        close(query->fd);
        free(query);
        return error_new(ERR_FAILED, "look up %s: start a thread: %s", lookup->name, strerror(fault));
    }
    watch_set(&lookup->watch, lookup->fd, EPOLLIN, answer_arrived, lookup);
    timer_set(&lookup->patience, OPTIONAL_WAIT_MS, patience_ended, lookup);
    return NULL;
}

static void run_queued(Resolver *resolver) {
    Lookup *lookup;
    while (resolver->counts[RUNNING] < MAX_THREADS && (lookup = TAILQ_FIRST(&resolver->lookups[QUEUED]))) {
        leave_state(lookup);
        enter_state(lookup, RUNNING);
        lookup->failure = start_thread(lookup);
        if (lookup->failure)
            settle(lookup);
    }
}

static bool is_outdated(const Lookup *lookup, bool is_optional) {
    if (lookup->state != ANSWERED)
        return false;
    uint64_t age_ms = clock_monotonic_ms() - lookup->answered_ms;
    if (lookup->addresses)
        return age_ms >= KEEP_ANSWER_MS;
    return !is_optional || !lookup->is_slow || age_ms >= KEEP_SILENCE_MS;
}

static Lookup *lookup_for(Resolver *resolver, const char *name, bool is_optional) {
    Lookup *lookup = map_get(&resolver->by_name, name);
    if (lookup && !is_outdated(lookup, is_optional))
        return lookup;
    if (lookup)
        lookup_free(lookup);
    lookup = xalloc(sizeof *lookup);
    *lookup = (Lookup){.resolver = resolver, .name = xstrdup(name), .fd = -1};
    map_put(&resolver->by_name, name, lookup);
    enter_state(lookup, QUEUED);
    return lookup;
}

static void waiter_clear(void *self) {
    Waiter *waiter = self;
    if (!waiter->lookup)
        return;
    LIST_REMOVE(waiter, link);
    if (waiter->lookup->state == QUEUED && LIST_EMPTY(&waiter->lookup->waiters))
        lookup_free(waiter->lookup);
}

Op *resolver_start(Resolver *resolver, const char *name, bool is_optional, Then then) {
    static const OpType type = {.size = sizeof(Waiter), .clear = waiter_clear};
    Waiter *waiter = op_new(&type, then);
    waiter->is_optional = is_optional;
    waiter->lookup = lookup_for(resolver, name, is_optional);
    LIST_INSERT_HEAD(&waiter->lookup->waiters, waiter, link);
    tell_waiters(waiter->lookup);
    run_queued(resolver);
    return &waiter->op;
}

Resolver *resolver_new(void) {
    Resolver *resolver = xalloc(sizeof *resolver);
    for (int state = 0; state < STATE_COUNT; state++)
        TAILQ_INIT(&resolver->lookups[state]);
    return resolver;
}

void resolver_free(Resolver *resolver) {
    for (int state = 0; state < STATE_COUNT; state++)
        for (Lookup *lookup = TAILQ_FIRST(&resolver->lookups[state]), *next; lookup; lookup = next) {
            next = TAILQ_NEXT(lookup, link);
            lookup_free(lookup);
        }
    map_clear(&resolver->by_name);
    free(resolver);
}
