#include "agentd/tools/mcp/access.h"

#include "agentd/run/agent.h"
#include "lib/base/backoff.h"
#include "lib/base/redact.h"
#include "lib/base/sequence.h"
#include "lib/net/url.h"
#include "lib/oauth/challenge.h"
#include "lib/oauth/metadata.h"
#include "lib/oauth/token.h"
#include "lib/oauth/token_request.h"
#include "lib/spec/peer.h"

enum {
    UPDATE_LIMIT_MS = 3000, /* a server that needs no token must not wait long for the front door */
    AFTER_FAULT_MS = 30000,
    FRONT_DOOR_WAIT_MS = 20000,
    /* A token may be replaced for another agent just as this one gets it, so a second one is tried. */
    MAX_RENEWALS = 2,
};

NetworkAccess mcp_access_network(const McpAccess *access) {
    const Connector *connector = access->connector;
    return (NetworkAccess){.agent = connector->toolset.agent,
                           .owner = network_owner_token(connector->toolset.network_owner),
                           .is_given = true,
                           .allow_private_ips = connector_options(connector)->allow_private_ips};
}

void mcp_access_forget(McpAccess *access) {
    free(MOVE(access->token));
    access->is_known = false;
    access->changes++;
}

bool mcp_access_is_current(const McpAccess *access) {
    return !access->login_url ||
           (access->is_known && (!access->ask_again_ms || clock_monotonic_ms() < access->ask_again_ms));
}

/* Asks the front door until it has answered. Gives the reason if the sign-in has ended. */
typedef struct {
    Sequence sequence;
    McpAccess *access;
    TokenRequest request;
    TokenAnswer answer;
    HttpRoute route;
    unsigned changes, retries;
    uint64_t give_up_ms;
} Fetch;

/* Where the agentfile gives a server on loopback, its authorization server may have any port there. */
static bool is_open_loopback(const Fetch *fetch) {
    const EgressPolicy *policy = &fetch->access->connector->toolset.agent->spec->egress;
    Destination endpoint;
    AUTO(Error) bad = destination_of_url(fetch->request.endpoint, &endpoint);
    return !bad && url_loopback_port(fetch->request.url) && url_loopback_port(fetch->request.endpoint) &&
           egress_policy_judge(policy, &endpoint) != EGRESS_DENIED;
}

static Op *find_route(void *self) {
    Fetch *fetch = self;
    if (!fetch->answer.endpoint)
        return NULL;
    text_set(&fetch->request.endpoint, fetch->answer.endpoint);
    if (is_open_loopback(fetch))
        return NULL;
    NetworkAccess network = mcp_access_network(fetch->access);
    network.is_given = oauth_is_beside(fetch->request.endpoint, fetch->request.url);
    return network_route_start(&network, fetch->request.endpoint, &fetch->route, NEXT_ANYWAY(self));
}

static Op *ask_front_door(void *self) {
    Fetch *fetch = self;
    if (fetch->sequence.failure)
        return sequence_end(self, error_wrap(MOVE(fetch->sequence.failure), "refresh its token"), NULL);
    rows_clear(&token_answer_table, &fetch->answer);
    fetch->changes = fetch->access->changes;
    fetch->request.route_kind = fetch->route.kind;
    text_set(&fetch->request.route_addresses, fetch->route.addresses);
    const Agent *agent = fetch->access->connector->toolset.agent;
    AUTO(json_t) body = rows_write(&token_request_table, &fetch->request);
    if (agent->front)
        return agent->access_token_start(agent->front, body, NEXT_ANYWAY(self));
    if (!agent->spec->front)
        return op_return(NULL, json_object(), NEXT(self));
    HttpRequest request = {
        .url = "/logins/token", .json = body, .timeout_ms = OAUTH_REPLY_MS + FRONT_DOOR_WAIT_MS};
    AUTO(char) url = peer_prepare_request(agent->spec->front, &request);
    return http_json_start(&request, NEXT_ANYWAY(self));
}

static Op *retry_while_down(void *self) {
    static const Backoff backoff = {.first_ms = 50, .longest_ms = 1000, .jitter_percent = 30};
    Fetch *fetch = self;
    if (error_is(fetch->sequence.failure, ERR_UNAVAILABLE) && clock_monotonic_ms() < fetch->give_up_ms)
        return sequence_repeat(self, op_sleep(backoff_ms(&backoff, fetch->retries++), NEXT(self)));
    Error *err =
        MOVE(fetch->sequence.failure) ?: rows_read(&token_answer_table, fetch->sequence.last, &fetch->answer);
    return sequence_check(self, error_wrap(err, "get its token from the front door"));
}

static Op *take_answer(void *self) {
    Fetch *fetch = self;
    McpAccess *access = fetch->access;
    const TokenAnswer *answer = &fetch->answer;
    if (answer->endpoint || fetch->changes != access->changes)
        return sequence_repeat(self, op_return(NULL, NULL, NEXT(self)));
    if (answer->fault)
        return sequence_end(self, error_new(ERR_UNAVAILABLE, "%s", answer->fault), NULL);
    redact_add_rotating(access->login_url, answer->access_token);
    text_set(&access->token, answer->access_token);
    access->is_known = true;
    access->ask_again_ms = answer->fresh_ms ? clock_monotonic_ms() + (uint64_t)answer->fresh_ms : 0;
    return sequence_end(self, NULL, json_text(answer->ended));
}

static void fetch_clear(void *self) {
    Fetch *fetch = self;
    rows_clear(&token_request_table, &fetch->request);
    rows_clear(&token_answer_table, &fetch->answer);
}

static Op *fetch_start(McpAccess *access, const char *rejected, const char *scope, Then then) {
    static Step *const steps[] = {find_route, ask_front_door, retry_while_down, take_answer, NULL};
    Fetch *fetch = sequence_new(sizeof *fetch, fetch_clear, then);
    fetch->access = access;
    fetch->request = (TokenRequest){
        .url = xstrdup(access->login_url), .rejected = xstrdup(rejected), .scope = xstrdup(scope)};
    fetch->give_up_ms = clock_monotonic_ms() + FRONT_DOOR_WAIT_MS;
    return sequence_run(fetch, steps);
}

typedef struct {
    Sequence sequence;
    McpAccess *access;
    /* These are for a renewal. */
    McpAttempts attempts;
    Challenge challenge;
    bool wants_scope;
    Error *refusal; /* the server's own */
} Update;

static Op *fetch_briefly(void *self) {
    return op_limit(fetch_start(((Update *)self)->access, NULL, NULL, NEXT_ANYWAY(self)), UPDATE_LIMIT_MS,
                    error_new(ERR_TIMEOUT, "late"));
}

static Op *make_do(void *self) {
    const Update *update = self;
    if (update->sequence.failure) {
        update->access->is_known = true;
        update->access->ask_again_ms = clock_monotonic_ms() + AFTER_FAULT_MS;
    }
    return sequence_end(self, NULL, NULL);
}

Op *mcp_access_update_start(McpAccess *access, Then then) {
    static Step *const steps[] = {fetch_briefly, make_do, NULL};
    Update *update = sequence_new(sizeof *update, NULL, then);
    update->access = access;
    return sequence_run(update, steps);
}

static Challenge challenge_of(const json_t *response) {
    return challenge_parse(jstr(jget(response, "headers"), "www-authenticate"));
}

bool mcp_access_is_refusal(const McpAccess *access, const json_t *response) {
    int64_t status = access->login_url ? jint(response, "status") : 0;
    AUTO_CHALLENGE challenge = challenge_of(status == 403 ? response : NULL);
    return status == 401 || text_is(challenge.error, "insufficient_scope");
}

/* A name may hold anything, and a person will paste this into a shell. */
static char *login_command(const McpAccess *access) {
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    const TextList *names = &access->connector->toolset.config.servers;
    const char *name = names->count ? names->items[0] : "URL";
    if (!name[strspn(name, plain)] && *name != '-')
        return xformat("swarmctl login %s", name);
    Buf command = {0};
    buf_puts(&command, "swarmctl login -- '");
    for (const char *at = name; *at; at++)
        buf_add(&command, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    buf_puts(&command, "'");
    return buf_take(&command);
}

/* The command is in the message, since that is all that `status` and a model are shown. */
static Error *explain(const Update *update, const char *ended) {
    AUTO(char) command = login_command(update->access);
    bool had_token = *update->attempts.token.text;
    if (!update->challenge.is_bearer && !had_token && !ended)
        return error_new(ERR_UNAUTHENTICATED, "%s; give it a token in `remote.headers`, or run %s",
                         update->refusal->message, command);
    Error *err;
    if (update->wants_scope)
        err = error_new(ERR_FORBIDDEN, "needs a sign-in with more scopes (%s): run %s",
                        oauth_quote(update->challenge.scope ?: "it did not say which").text, command);
    else if (ended || update->access->token)
        err = error_new(ERR_UNAUTHENTICATED, "needs a new sign-in, as %s: run %s",
                        ended ?: "it refuses even a new token", command);
    else
        err = error_new(ERR_UNAUTHENTICATED, "needs a sign-in: run %s", command);
    return error_code(err, LOGIN_NEEDED);
}

static Op *fetch_another(void *self) {
    const Update *update = self;
    if (update->wants_scope)
        return fetch_start(update->access, NULL, update->challenge.scope, NEXT_ANYWAY(self));
    if (update->attempts.rejections > MAX_RENEWALS)
        return NULL;
    return fetch_start(update->access, update->attempts.token.text, NULL, NEXT_ANYWAY(self));
}

static Op *judge(void *self) {
    Update *update = self;
    const char *token = update->access->token;
    if (update->sequence.failure) /* the server has refused the request, so it did not run */
        return sequence_end(self, error_code(MOVE(update->sequence.failure), "no_token"), NULL);
    bool is_other = token && !text_is(id_hash_text(token).text, update->attempts.token.text);
    /* A refresh may give the same token again, which is then worth a try. */
    bool may_resend =
        update->attempts.rejections <= MAX_RENEWALS && (update->wants_scope ? is_other : !!token);
    return sequence_end(self, may_resend ? NULL : explain(update, json_string_value(update->sequence.last)),
                        NULL);
}

static void update_clear(void *self) {
    Update *update = self;
    challenge_clear(&update->challenge);
    error_free(update->refusal);
}

Op *mcp_access_renew_start(McpAccess *access, McpAttempts *attempts, const json_t *response, Then then) {
    static Step *const steps[] = {fetch_another, judge, NULL};
    Update *update = sequence_new(sizeof *update, update_clear, then);
    attempts->rejections++;
    update->access = access;
    update->attempts = *attempts;
    update->challenge = challenge_of(response);
    update->wants_scope = jint(response, "status") == 403;
    update->refusal = http_error(response);
    return sequence_run(update, steps);
}
