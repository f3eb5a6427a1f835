/* Invariants:
 * - Only the hash of a link's code or a session's token is kept.
 * - A ticket holds no rights. They are looked up by its credential at each use, so it dies with that token.
 * - A link works once, and a session cannot ask for one, so a session cannot prolong itself. */
#include "agentd/front/sessions.h"

#include <sys/stat.h>
#include <systemd/sd-id128.h>

#include "agentd/api/openapi.h"
#include "agentd/front/accounts.h"
#include "agentd/store/accounts.h"

enum { LINK_MS = 5 * 60 * 1000, SESSION_MS = 7 * 24 * 3600 * 1000, MOST_PER_PERSON = 32 };

DESCRIBE_ROUTES(sessions, "agentd/front/sessions.api.json");

/* What a link's code or a session's token stands for. */
typedef struct {
    Id credential;
    int64_t expires_ms;
} Ticket;

/* Both maps lead from a secret's hash to its Ticket, the oldest first. Links are not saved. */
struct Sessions {
    Map links, open;
    Id listener;
};

Sessions *sessions_new(void) {
    return xalloc(sizeof(Sessions));
}

static void clear_tickets(Map *tickets) {
    EACH_ENTRY(Ticket, tickets, ticket)
        free(ticket);
    map_clear(tickets);
}

void sessions_free(Sessions *sessions) {
    clear_tickets(&sessions->links);
    clear_tickets(&sessions->open);
    free(sessions);
}

static const Ticket *valid_ticket(const Map *tickets, const char *hash) {
    const Ticket *ticket = map_get(tickets, hash);
    return ticket && ticket->expires_ms > clock_unix_ms() ? ticket : NULL;
}

static void add_ticket(Map *tickets, const char *hash, const char *credential, int64_t expires_ms) {
    Ticket *ticket = xalloc(sizeof *ticket);
    stpncpy(ticket->credential.text, credential, sizeof(Id) - 1);
    ticket->expires_ms = expires_ms;
    map_put(tickets, hash, ticket);
}

bool sessions_identify(const FrontDoor *front, Id token_hash, Caller *caller) {
    const Ticket *ticket = valid_ticket(&front->sessions->open, token_hash.text);
    if (!ticket || !accounts_identify(front, ticket->credential.text, caller))
        return false;
    caller->session = token_hash;
    caller->session_ends_ms = ticket->expires_ms;
    return true;
}

/* A session's open requests end with it, except for the one that ends it. */
static void forget(const Request *request, Map *tickets, const char *hash) {
    if (tickets == &request->front->sessions->open) {
        store_session_remove(request->front->store, hash);
        router_drop_requests(request->router, hash, request);
    }
    free(map_get(tickets, hash));
    map_remove(tickets, hash);
}

/* Drops what has expired, and this person's oldest if they are at their limit. */
static void make_room(const Request *request, Map *tickets) {
    AUTO(json_t) hashes = json_copy(tickets->table);
    const char *oldest = NULL;
    size_t theirs = 0;
    EACH_MEMBER(hashes, hash, unused) {
        const Ticket *ticket = valid_ticket(tickets, hash);
        if (!ticket)
            forget(request, tickets, hash);
        else if (text_is(ticket->credential.text, request->caller.credential.text) && !theirs++)
            oldest = hash;
    }
    if (theirs >= MOST_PER_PERSON)
        forget(request, tickets, oldest);
}

/* Gives {KEY: a new secret for the request's caller, expires_at}. */
static json_t *issue(const Request *request, Map *tickets, int64_t lifetime_ms, const char *key) {
    Sessions *sessions = request->front->sessions;
    const char *credential = request->caller.credential.text;
    AUTO(char) secret = token_new();
    Id hash = id_hash_text(secret);
    int64_t expires_ms = clock_unix_ms() + lifetime_ms;
    make_room(request, tickets);
    add_ticket(tickets, hash.text, credential, expires_ms);
    if (tickets == &sessions->open)
        store_session_add(request->front->store, sessions->listener.text,
                          &(StoredSession){hash.text, credential, expires_ms});
    return json_pack("{s:s, s:s}", key, secret, "expires_at", time_text(expires_ms).text);
}

typedef struct {
    Op op;
    Sessions *sessions;
} Loading;

static void add_stored(const StoredSession *session, void *self) {
    add_ticket(&((Loading *)self)->sessions->open, session->hash, session->credential, session->expires_ms);
}

/* Once our socket has closed, another program may have had the port, and a browser will have given it the
 * session. So a session ends with the socket, unless TLS has kept such a program from passing for us. */
static Id identify_listener(int fd) {
    struct stat about;
    sd_id128_t boot;
    if (http_serves_tls())
        return (Id){"tls"};
    if (fstat(fd, &about) < 0 || sd_id128_get_boot(&boot) < 0)
        return id_new();
    return id_hash((uint64_t[]){boot.qwords[0], boot.qwords[1], about.st_ino}, 3 * sizeof(uint64_t));
}

Op *sessions_load_start(FrontDoor *front, int listener_fd, Then then) {
    static const OpType type = {.size = sizeof(Loading)};
    Loading *loading = op_new(&type, then);
    Sessions *sessions = loading->sessions = front->sessions;
    sessions->listener = identify_listener(listener_fd);
    store_sessions_load_start(front->store, sessions->listener.text, add_stored, THEN(loading, op_forward));
    return &loading->op;
}

static Op *link_start(Request *request, Then then) {
    if (*request->caller.session.text)
        return op_return(
            error_new(ERR_FORBIDDEN, "a session cannot open another; that takes a user's own token"), NULL,
            then);
    request->status = 201;
    return op_return(NULL, issue(request, &request->front->sessions->links, LINK_MS, "code"), then);
}

static Op *open_start(Request *request, Then then) {
    Id hash = id_hash_text(exchange_header(request->exchange, "Sign-In-Code") ?: "");
    Sessions *sessions = request->front->sessions;
    const Ticket *link = valid_ticket(&sessions->links, hash.text);
    Error *err = NULL;
    if (!link)
        err = error_remedy(error_new(ERR_UNAUTHENTICATED, "this link has been used, or is too old"),
                           "swarmctl dashboard");
    else if (!accounts_identify(request->front, link->credential.text, &request->caller))
        err = caller_unknown_token();
    forget(request, &sessions->links, hash.text);
    if (err)
        return op_return(err, NULL, then);
    request_audit(request, "session.open", NULL, NULL, NULL);
    request->status = 201;
    return op_return(NULL, issue(request, &sessions->open, SESSION_MS, "token"), then);
}

static Op *close_start(Request *request, Then then) {
    if (!*request->caller.session.text)
        return op_return(error_new(ERR_INVALID, "this token is not a session's"), NULL, then);
    forget(request, &request->front->sessions->open, request->caller.session.text);
    request_audit(request, "session.close", NULL, NULL, NULL);
    return op_return(NULL, json_object(), then);
}

static const Route link_route = {"POST", "/sign-in-links", ALLOW_ANY_USER, .front_only = true,
                                 .start = link_start};
static const Route open_route = {"POST",           "/sessions",        ALLOW_ANYONE, .front_only = true,
                                 .raw_body = true, .start = open_start};
static const Route close_route = {"DELETE", "/sessions/current", ALLOW_ANY_USER, .front_only = true,
                                  .start = close_start};
TABLE_ROW(routes, link_route);
TABLE_ROW(routes, open_route);
TABLE_ROW(routes, close_route);
