#include "agentd/front/sessions.h"

#include <sys/stat.h>
#include <systemd/sd-id128.h>

#include "agentd/api/audit.h"
#include "agentd/api/openapi.h"
#include "agentd/api/router.h"
#include "agentd/store/journal.h"

enum { LINK_MS = 5 * 60 * 1000, SESSION_MS = 7 * 24 * 3600 * 1000, MOST_PER_PERSON = 32 };

DESCRIBE_ROUTES(sessions, "agentd/front/sessions.api.json");

/* A secret's hash to {credential, expires_ms}, the oldest first. Links are not saved. */
static json_t *links, *sessions;
static Id listener;

static const char *credential_in(const json_t *table, const char *hash) {
    const json_t *entry = jget(table, hash);
    return jint(entry, "expires_ms") > clock_unix_ms() ? jstr(entry, "credential") : NULL;
}

const char *sessions_credential(const char *token_hash) {
    return credential_in(sessions, token_hash);
}

uint64_t sessions_left_ms(const char *token_hash) {
    return (uint64_t)MAX(jint(jget(sessions, token_hash), "expires_ms") - clock_unix_ms(), 0);
}

/* `spared` may be NULL. */
static void forget(json_t *table, const char *hash, const Request *spared) {
    if (table == sessions) {
        journal_write("DELETE FROM sessions WHERE hash = ?", "s", hash);
        router_drop_requests(hash, spared);
    }
    json_object_del(table, hash);
}

/* Drops what has expired, and this person's oldest if they are at their limit. */
static void make_room(json_t *table, const char *credential) {
    AUTO(json_t) all = json_copy(table);
    const char *oldest = NULL;
    size_t theirs = 0;
    EACH_MEMBER(all, hash, entry) {
        if (!credential_in(all, hash))
            forget(table, hash, NULL);
        else if (jstr_is(entry, "credential", credential) && !theirs++)
            oldest = hash;
    }
    if (theirs >= MOST_PER_PERSON)
        forget(table, oldest, NULL);
}

/* Gives {KEY: the new secret, expires_at}. */
static json_t *issue(json_t *table, const char *credential, int64_t lifetime_ms, const char *key) {
    AUTO(char) secret = token_new();
    Id hash = id_hash_text(secret);
    int64_t expires_ms = clock_unix_ms() + lifetime_ms;
    make_room(table, credential);
    jset(table, hash.text,
         json_pack("{s:s, s:I}", "credential", credential, "expires_ms", (json_int_t)expires_ms));
    if (table == sessions)
        journal_write("INSERT INTO sessions VALUES (?, ?, ?, ?)", "ssis", hash.text, credential, expires_ms,
                      listener.text);
    return json_pack("{s:s, s:s}", key, secret, "expires_at", time_text(expires_ms).text);
}

static void loaded(Error *err, json_t *rows, void *op) {
    links = json_object();
    sessions = json_object();
    EACH_ITEM(rows, row)
        json_object_set(sessions, jstr(row, "hash"), row);
    json_decref(rows);
    op_finish(op, err, NULL);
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

Op *sessions_load_start(int listener_fd, Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then);
    listener = identify_listener(listener_fd);
    journal_write("DELETE FROM sessions WHERE listener != ?", "s", listener.text);
    journal_query_start((Then){op, loaded, op},
                        "SELECT * FROM sessions WHERE listener = ? ORDER BY expires_ms", "s", listener.text);
    return op;
}

static Op *link_start(Request *request, Then then) {
    if (*request->caller.session.text)
        return op_return(
            error_new(ERR_FORBIDDEN, "a session cannot open another; that takes a user's own token"), NULL,
            then);
    request->status = 201;
    return op_return(NULL, issue(links, request->caller.credential.text, LINK_MS, "code"), then);
}

static Op *open_start(Request *request, Then then) {
    Id hash = id_hash_text(exchange_header(request->exchange, "Sign-In-Code") ?: "");
    const char *credential = credential_in(links, hash.text);
    Error *err = credential
                     ? caller_of_credential(credential, &request->caller)
                     : error_remedy(error_new(ERR_UNAUTHENTICATED, "this link has been used, or is too old"),
                                    "swarmctl dashboard");
    forget(links, hash.text, NULL);
    if (err)
        return op_return(err, NULL, then);
    audit_note(request->caller.name, "session.open", NULL, NULL, NULL);
    request->status = 201;
    return op_return(NULL, issue(sessions, request->caller.credential.text, SESSION_MS, "token"), then);
}

static Op *close_start(Request *request, Then then) {
    if (!*request->caller.session.text)
        return op_return(error_new(ERR_INVALID, "this token is not a session's"), NULL, then);
    forget(sessions, request->caller.session.text, request);
    audit_note(request->caller.name, "session.close", NULL, NULL, NULL);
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
