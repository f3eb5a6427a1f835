/* A refresh token may work only once, and a server that sees one again may revoke the sign-in. Invariants:
 *
 * - A sign-in has at most one Refresh, which no asker can cancel. Nothing else changes its tokens or
 *   replaces it meanwhile: others wait.
 * - No access token is given out while a change is unsaved. If the disk refuses one, it stays in memory, and
 *   the next asker tries again.
 * - `is_refreshing` is saved before the refresh token is sent. That proves that the disk takes writes, and
 *   after a crash it explains a refusal. The token is then tried again, as the server may never have got it.
 * - Tokens are erased only when the server says that they will never work again.
 * - Only an asker starts a refresh, so there is no timer. */
#include "agentd/front/oauth/refresher.h"

#include "agentd/store/logins.h"
#include "lib/base/log.h"
#include "lib/base/sequence.h"
#include "lib/net/url.h"
#include "lib/oauth/challenge.h"
#include "lib/oauth/token.h"
#include "lib/oauth/token_request.h"

enum { FINISH_MS = 4000, AFTER_FAULT_MS = 5000 };

#define FINAL_REFUSALS "invalid_grant invalid_client unauthorized_client invalid_scope invalid_target"

struct Refresher {
    FrontDoor *front;
    Logins logins;
    bool is_loaded;
    uint64_t changes, saved_changes;
    LIST_HEAD(, Refresh) refreshes;
    LIST_HEAD(, Waiter) waiters;
};

/* What the sequences of this file start with. */
typedef struct {
    Sequence sequence;
    Refresher *refresher;
    uint64_t saving; /* the count of changes that its latest save holds */
} Job;

typedef struct Refresh {
    Job job;
    LIST_ENTRY(Refresh) link;
    char *url;
    HttpRoute route;
    bool was_cut_short; /* the same token was sent before, and no answer came */
    Error *fault;
} Refresh;

typedef struct Waiter {
    Op op;
    LIST_ENTRY(Waiter) link;
    const Refresh *refresh; /* NULL once it has ended */
} Waiter;

Refresher *refresher_new(FrontDoor *front) {
    Refresher *refresher = xalloc(sizeof *refresher);
    refresher->front = front;
    return refresher;
}

void refresher_free(Refresher *refresher) {
    logins_clear(&refresher->logins);
    free(refresher);
}

static const char *admin_token(const Refresher *refresher) {
    EACH_OF(refresher->front->spec->callers, caller)
        if (caller->kind == GRANT_USER)
            return caller->token;
    return "";
}

static void register_secrets(const Refresher *refresher) {
    EACH_OF(refresher->logins.all, login)
        login_register_secrets(login);
}

static void note_change(Refresher *refresher, Login *login) {
    login->generation++;
    refresher->changes++;
}

static Op *load(void *self) {
    const Refresher *refresher = ((Job *)self)->refresher;
    return refresher->is_loaded ? NULL : store_logins_load_start(refresher->front->store, NEXT(self));
}

/* The spec outlasts a later `login` or `logout`, so it replaces only older sign-ins. Ids sort by age. */
static void take_from_spec(Refresher *refresher) {
    AUTO_LOGINS given = {0};
    error_free(logins_unseal(refresher->front->spec->logins ?: "", admin_token(refresher), &given));
    EACH_OF(given.all, login) {
        const Login *own = logins_find(&refresher->logins, login->url);
        if (!own || strcmp(own->id, login->id) <= 0)
            logins_put(&refresher->logins, login);
    }
    refresher->changes += given.all.count;
}

static Op *take_loaded(void *self) {
    Job *job = self;
    Refresher *refresher = job->refresher;
    if (refresher->is_loaded)
        return NULL;
    AUTO(Error) err =
        logins_unseal(json_string_value(job->sequence.last), admin_token(refresher), &refresher->logins);
    if (err)
        log_warn(NULL, "%s, so they are not used", err->message);
    take_from_spec(refresher);
    register_secrets(refresher);
    refresher->is_loaded = true;
    return NULL;
}

static Op *save(void *self) {
    Job *job = self;
    const Refresher *refresher = job->refresher;
    job->saving = refresher->changes;
    if (job->saving == refresher->saved_changes)
        return NULL;
    AUTO(char) sealed = logins_seal(&refresher->logins, admin_token(refresher));
    return store_logins_save_start(refresher->front->store, sealed, NEXT(self));
}

static Op *note_saved(void *self) {
    const Job *job = self;
    job->refresher->saved_changes = MAX(job->refresher->saved_changes, job->saving);
    return NULL;
}

static Refresh *find_refresh(const Refresher *refresher, const char *url) {
    Refresh *refresh;
    LIST_FOREACH(refresh, &refresher->refreshes, link)
        if (text_is(refresh->url, url))
            break;
    return refresh;
}

static void waiter_clear(void *self) {
    LIST_REMOVE((Waiter *)self, link);
}

/* Ends as the refresh does. */
static Op *wait_start(const Refresh *refresh, Then then) {
    static const OpType type = {.size = sizeof(Waiter), .clear = waiter_clear};
    Waiter *waiter = op_new(&type, then);
    waiter->refresh = refresh;
    LIST_INSERT_HEAD(&refresh->job.refresher->waiters, waiter, link);
    return &waiter->op;
}

static Login *login_of(const Refresh *refresh) {
    return logins_find(&refresh->job.refresher->logins, refresh->url);
}

static Op *mark(void *self) {
    Refresh *refresh = self;
    Login *login = login_of(refresh);
    refresh->was_cut_short = login->is_refreshing;
    login->is_refreshing = true;
    note_change(refresh->job.refresher, login);
    return NULL;
}

static Op *send_refresh_token(void *self) {
    const Refresh *refresh = self;
    const Login *login = login_of(refresh);
    AUTO_BUF form = {0};
    form_add(&form, "grant_type", "refresh_token");
    form_add(&form, "refresh_token", login->refresh_token);
    form_add(&form, "resource", login->resource);
    int port = url_loopback_port(login->token_endpoint);
    if (port && http_loopback_is_private() && !http_has_relay(port)) {
        Error *err =
            error_new(ERR_UNAVAILABLE, "add \"localhost:%d\" to network.allow, for the token endpoint", port);
        return op_return(error_code(err, "unreachable"), NULL, NEXT_ANYWAY(self));
    }
    /* Loopback may lack TLS, without which nothing shows that the asker's route leads to the right server. */
    return oauth_post_start(login, login->token_endpoint, &form, port ? NULL : &refresh->route,
                            NEXT_ANYWAY(self));
}

static void end_login(Login *login, const Error *refusal, bool was_cut_short) {
    text_set(&login->access_token, NULL);
    text_set(&login->refresh_token, NULL);
    free(login->ended);
    login->ended =
        xformat("%sthe authorization server has ended the sign-in (%s)",
                was_cut_short ? "a refresh of its token was cut short, and " : "", refusal->message);
}

static Op *take_reply(void *self) {
    Refresh *refresh = self;
    Login *login = login_of(refresh);
    const json_t *response = refresh->job.sequence.last;
    AUTO(json_t) body = NULL;
    AUTO(Error) err = MOVE(refresh->job.sequence.failure) ?: oauth_reply_read(response, &body) ?: login_take_tokens(login, body, clock_unix_ms());
    bool is_final = err && words_have(FINAL_REFUSALS, err->code);
    bool is_unanswered = !response && !text_is(err->code, "unreachable");
    login->is_refreshing = err && !is_final && (is_unanswered || refresh->was_cut_short);
    if (is_final)
        end_login(login, err, refresh->was_cut_short);
    else
        refresh->fault = MOVE(err);
    login_register_secrets(login);
    note_change(refresh->job.refresher, login);
    return NULL;
}

static Op *report(void *self) {
    return sequence_end(self, MOVE(((Refresh *)self)->fault), NULL);
}

static void refresh_clear(void *self) {
    Refresh *refresh = self;
    const Error *err = refresh->job.sequence.op.error;
    const Login *login = login_of(refresh);
    if (err || login->ended)
        log_warn(NULL, "MCP server %s: %s", login->name ?: "", err ? err->message : login->ended);
    Waiter *waiter;
    LIST_FOREACH(waiter, &refresh->job.refresher->waiters, link)
        if (waiter->refresh == refresh) {
            waiter->refresh = NULL;
            op_finish(&waiter->op, error_copy(err), NULL);
        }
    LIST_REMOVE(refresh, link);
    error_free(refresh->fault);
    free(refresh->url);
}

static Refresh *refresh_begin(Refresher *refresher, const TokenRequest *request) {
    static Step *const steps[] = {mark,       save,   note_saved, send_refresh_token, take_reply, save,
                                  note_saved, report, NULL};
    Refresh *refresh = sequence_new(sizeof *refresh, refresh_clear, DETACHED);
    refresh->job.refresher = refresher;
    refresh->job.sequence.doing = xstrdup("refresh its token");
    refresh->url = xstrdup(request->url);
    refresh->route = (HttpRoute){.kind = request->route_kind, .port = url_port(request->endpoint)};
    snprintf(refresh->route.addresses, sizeof refresh->route.addresses, "%s", request->route_addresses ?: "");
    LIST_INSERT_HEAD(&refresher->refreshes, refresh, link);
    sequence_run(refresh, steps);
    return refresh;
}

Op *refresher_finish_start(FrontDoor *front, Then then) {
    Op *all = op_all(false, then);
    Refresh *refresh;
    LIST_FOREACH(refresh, &front->refresher->refreshes, link) {
        op_limit(&refresh->job.sequence.op, FINISH_MS, error_new(ERR_TIMEOUT, "stopped during a refresh"));
        wait_start(refresh, op_all_slot(all));
    }
    return all;
}

typedef struct {
    Job job;
    TokenRequest request;
    bool has_waited; /* for a refresh, whose outcome is then its own */
    Error *fault;    /* of that refresh */
} Ask;

static Op *give(Ask *ask, TokenAnswer answer) {
    return sequence_end(ask, NULL, rows_write(&token_answer_table, &answer));
}

static bool has_passed(int64_t unix_ms) {
    return unix_ms && clock_unix_ms() >= unix_ms;
}

static bool is_rejected(const Ask *ask, const Login *login) {
    return text_is(ask->request.rejected, id_hash_text(login->access_token).text);
}

static Op *add_wanted_scope(void *self) {
    Ask *ask = self;
    Login *login = logins_find(&ask->job.refresher->logins, ask->request.url);
    if (!login || !ask->request.scope)
        return NULL;
    AUTO(char) before = xstrdup(login->scope);
    scopes_add(&login->scope, ask->request.scope);
    if (!text_is(before, login->scope))
        note_change(ask->job.refresher, login);
    return NULL;
}

static Op *refresh_if_due(void *self) {
    Ask *ask = self;
    Refresher *refresher = ask->job.refresher;
    const Login *login = logins_find(&refresher->logins, ask->request.url);
    const Refresh *refresh = find_refresh(refresher, ask->request.url);
    bool is_due = login && login->access_token && login->refresh_token &&
                  (is_rejected(ask, login) || has_passed(login->refresh_at_ms));
    if (ask->request.scope || (!refresh && !is_due))
        return NULL;
    if (!refresh && !text_is(ask->request.endpoint, login->token_endpoint))
        return give(ask, (TokenAnswer){.endpoint = login->token_endpoint});
    ask->has_waited = true;
    return wait_start(refresh ?: refresh_begin(refresher, &ask->request), NEXT_ANYWAY(self));
}

static Op *keep_fault(void *self) {
    Ask *ask = self;
    ask->fault = MOVE(ask->job.sequence.failure);
    return NULL;
}

static Op *answer(void *self) {
    Ask *ask = self;
    const Login *login = logins_find(&ask->job.refresher->logins, ask->request.url);
    if (!login || !login->access_token)
        return give(ask, (TokenAnswer){.ended = login ? login->ended : NULL});
    bool is_just_issued = ask->has_waited && !ask->fault;
    bool is_usable = is_just_issued || (!is_rejected(ask, login) && !has_passed(login->expires_at_ms));
    if (!is_usable && ask->fault)
        return give(ask, (TokenAnswer){.fault = ask->fault->message});
    if (!is_usable && !login->refresh_token)
        return give(ask, (TokenAnswer){.ended = "its token has expired, and came with no way to refresh it"});
    int64_t until_ms = login->refresh_token ? login->refresh_at_ms : login->expires_at_ms;
    int64_t fresh_ms = until_ms ? MAX(until_ms - clock_unix_ms(), 1) : 0;
    return give(ask, (TokenAnswer){.access_token = login->access_token,
                                   .fresh_ms = ask->fault ? AFTER_FAULT_MS : fresh_ms});
}

static void ask_clear(void *self) {
    Ask *ask = self;
    rows_clear(&token_request_table, &ask->request);
    error_free(ask->fault);
}

Op *refresher_token_start(FrontDoor *front, const json_t *request, Then then) {
    static Step *const steps[] = {
        load, take_loaded, add_wanted_scope, refresh_if_due, keep_fault, save, note_saved, answer, NULL};
    Ask *ask = sequence_new(sizeof *ask, ask_clear, then);
    ask->job.refresher = front->refresher;
    return sequence_check(ask, rows_read(&token_request_table, request, &ask->request))
               ?: sequence_run(ask, steps);
}

typedef struct {
    Job job;
    Logins given;
    char *before;
} Merge;

static Op *wait_for_refreshes(void *self) {
    const Merge *merge = self;
    EACH_OF(merge->given.all, login) {
        const Refresh *refresh = find_refresh(merge->job.refresher, login->url);
        if (refresh)
            return sequence_repeat(self, wait_start(refresh, NEXT_ANYWAY(self)));
    }
    return NULL;
}

static Op *take_given(void *self) {
    Merge *merge = self;
    Refresher *refresher = merge->job.refresher;
    merge->before = logins_seal(&refresher->logins, admin_token(refresher));
    logins_put_all(&refresher->logins, &merge->given);
    refresher->changes += merge->given.all.count;
    register_secrets(refresher);
    return NULL;
}

static Op *give_former(void *self) {
    return sequence_end(self, NULL, json_pack("{s:s}", "sealed", ((Merge *)self)->before));
}

static void merge_clear(void *self) {
    Merge *merge = self;
    logins_clear(&merge->given);
    free(merge->before);
}

Op *refresher_merge_start(FrontDoor *front, const char *sealed, Then then) {
    static Step *const steps[] = {load, take_loaded, wait_for_refreshes, take_given,
                                  save, note_saved,  give_former,        NULL};
    Merge *merge = sequence_new(sizeof *merge, merge_clear, then);
    merge->job.refresher = front->refresher;
    return sequence_check(merge, logins_unseal(sealed, admin_token(front->refresher), &merge->given))
               ?: sequence_run(merge, steps);
}
