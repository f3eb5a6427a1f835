/* GET /me, and /users. */
#include <ctype.h>

#include "agentd/api/openapi.h"
#include "agentd/front/accounts.h"

/* A user's agents travel in a header. */
enum { MAX_NAME_BYTES = 64, MAX_AGENTS_BYTES = 6000 };

static const char *role_name(bool is_admin) {
    return is_admin ? "admin" : "user";
}

static Op *me_start(Request *request, Then then) {
    const Caller *caller = &request->caller;
    const FrontDoor *front = request->front;
    return op_return(NULL,
                     json_pack("{s:s, s:s, s:o, s:s?, s:s}", "name", caller_short_name(caller), "role",
                               role_name(caller->is_admin), "agents", front_door_usable_agents(front, caller),
                               "swarm", front->spec->swarm, "entry", front_door_first_agent(front)),
                     then);
}

static json_t *shown(const Account *account) {
    return json_pack("{s:s, s:s, s:O, s:s}", "name", account->name, "role", role_name(account->is_admin),
                     "agents", account->agents, "created_at", time_text(account->created_ms).text);
}

static Op *list_start(Request *request, Then then) {
    json_t *users = json_pack("[{s:s, s:s, s:[], s:n, s:b}]", "name", BUILT_IN_ADMIN, "role", "admin",
                              "agents", "created_at", "builtin", true);
    EACH_ENTRY(Account, &request->front->accounts->by_name, account)
        if (!account_is_removed(account))
            json_array_append_new(users, shown(account));
    return op_return(NULL, json_pack("{s:o}", "users", users), then);
}

/* Names are kept in lower case, so that Alice and alice are one person. */
static Error *read_name(const char *text, size_t length, char **out) {
    AUTO(char) name = xstrdup(text ?: "");
    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (!isalnum((unsigned char)*name) || length > MAX_NAME_BYTES ||
        strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789._-+@") != length)
        return error_new(ERR_INVALID,
                         "a user's name is up to %d ASCII letters, digits and . _ - + @, and starts with a "
                         "letter or digit",
                         MAX_NAME_BYTES);
    if (text_is(name, BUILT_IN_ADMIN))
        return error_new(ERR_CONFLICT, "%s is built in: it is whoever has the swarm's own token", name);
    *out = MOVE(name);
    return NULL;
}

/* Gives a copy of the account that the path names. */
static Error *find_account(const Request *request, bool even_removed, Account **out) {
    AUTO(char) name = NULL;
    Error *err = read_name(request->params[0], strlen(request->params[0]), &name);
    if (err)
        return err;
    const Account *account = accounts_find(request->front, name);
    if (!account || (!even_removed && account_is_removed(account)))
        return error_remedy(error_new(ERR_NOT_FOUND, "there is no user %s", name), "swarmctl user list");
    *out = account_copy(account);
    return NULL;
}

/* The body of POST and PATCH, from which it borrows. What was not sent is NULL. */
typedef struct {
    const char *name, *role;
    size_t name_length;
    const json_t *agents, *assign, *unassign;
} AccountChange;

static AccountChange change_from_body(const json_t *body) {
    return (AccountChange){.name = jstr(body, "name"),
                           .name_length = json_string_length(jget(body, "name")),
                           .role = jstr(body, "role"),
                           .agents = jget(body, "agents"),
                           .assign = jget(body, "assign"),
                           .unassign = jget(body, "unassign")};
}

/* An agent that has left the swarm may stay on the list of a user who had it. */
static Error *set_agents(const FrontDoor *front, Account *account, const json_t *wanted) {
    AUTO(json_t) known = front_door_usable_agents(front, &(Caller){.is_admin = true});
    AUTO(json_t) agents = json_array();
    EACH_ITEM(wanted, item) {
        const char *agent = json_string_value(item);
        if (!json_array_has(known, agent) && !json_array_has(account->agents, agent)) {
            AUTO(char) names = text_list(known);
            return error_new(ERR_INVALID, "there is no agent \"%.100s\"; the agents are %s", agent, names);
        }
        if (!json_array_has(agents, agent))
            json_array_append_new(agents, json_string(agent));
    }
    if (json_dumpb(agents, NULL, 0, JSON_COMPACT | JSON_ENSURE_ASCII) > MAX_AGENTS_BYTES)
        return error_new(ERR_INVALID, "the names of one user's agents may take up to %d bytes",
                         MAX_AGENTS_BYTES);
    json_decref(account->agents);
    account->agents = MOVE(agents);
    return NULL;
}

/* `agents` replaces the account's agents, then `assign` adds to them and `unassign` takes from them. */
static Error *set_rights(const FrontDoor *front, Account *account, const AccountChange *change) {
    AUTO(json_t) all = json_copy((json_t *)(change->agents ?: account->agents));
    AUTO(json_t) kept = json_array();
    json_array_extend(all, (json_t *)change->assign);
    EACH_ITEM(change->unassign, agent)
        if (!json_array_has(all, json_string_value(agent)))
            return error_new(ERR_INVALID, "the user is not assigned to \"%.100s\"", json_string_value(agent));
    EACH_ITEM(all, agent)
        if (!json_array_has(change->unassign, json_string_value(agent)))
            json_array_append(kept, agent);
    if (change->role)
        account->is_admin = text_is(change->role, "admin");
    return set_agents(front, account, kept);
}

static bool loses_something(const Account *before, const Account *after) {
    if (!text_is(before->credential.text, after->credential.text))
        return true;
    if (after->is_admin)
        return false;
    EACH_ITEM(before->agents, agent)
        if (!json_array_has(after->agents, json_string_value(agent)))
            return true;
    return before->is_admin;
}

typedef struct {
    Op op;
    json_t *reply;
} Change;

static void saved(Error *err, json_t *rows, void *user) {
    Change *change = user;
    json_decref(rows);
    op_finish(&change->op, err, MOVE(change->reply));
}

static void change_clear(void *self) {
    json_decref(((Change *)self)->reply);
}

/* Takes `account`. */
static Op *save(Request *request, const char *action, Account *account, bool new_token, Then then) {
    static const OpType type = {.size = sizeof(Change), .clear = change_clear};
    Change *change = op_new(&type, then);
    change->reply = shown(account);
    if (new_token) {
        AUTO(char) token = token_new();
        jset(change->reply, "token", json_string(token));
        account->credential = id_hash_text(token);
    }
    const Account *before = accounts_find(request->front, account->name);
    if (before && !account_is_removed(before) && loses_something(before, account))
        router_drop_requests(request->router, before->credential.text, request);
    json_t *rights = NULL;
    if (!account_is_removed(account))
        rights = json_pack("{s:s, s:O}", "role", role_name(account->is_admin), "agents", account->agents);
    request_audit(request, action, NULL, account->name, rights);
    accounts_save_start(request->front, account, THEN(change, saved));
    return &change->op;
}

/* A name's runs and threads go with it, so it is never given to someone else by accident. */
static Error *check_name_is_free(const FrontDoor *front, const char *name) {
    const Account *account = accounts_find(front, name);
    if (!account)
        return NULL;
    if (!account_is_removed(account))
        return error_remedy(error_new(ERR_CONFLICT, "there is a user %s already", name),
                            "swarmctl user assign, or swarmctl user token %s for a new token", name);
    return error_remedy(error_new(ERR_CONFLICT, "%s was removed, and their runs are still theirs", name),
                        "another name, or swarmctl user token %s if this is the same person", name);
}

static Op *add_start(Request *request, Then then) {
    AccountChange change = change_from_body(request->body);
    AUTO(Account) account = xalloc(sizeof *account);
    *account = (Account){.agents = json_array(), .created_ms = clock_unix_ms()};
    Error *err = read_name(change.name, change.name_length, &account->name);
    err = err ?: check_name_is_free(request->front, account->name);
    err = err ?: set_rights(request->front, account, &change) ?: error_copy(store_front_fault(request->front->store));
    if (err)
        return op_return(err, NULL, then);
    request->status = 201;
    return save(request, "user.add", MOVE(account), true, then);
}

static Op *change_start(Request *request, Then then) {
    AccountChange change = change_from_body(request->body);
    AUTO(Account) account = NULL;
    Error *err = find_account(request, false, &account) ?: set_rights(request->front, account, &change);
    if (!err && change.name && strcasecmp(change.name, account->name) != 0)
        err = error_new(ERR_INVALID, "a user's name cannot be changed");
    return err ? op_return(err, NULL, then) : save(request, "user.change", MOVE(account), false, then);
}

static Op *token_start(Request *request, Then then) {
    Account *account = NULL;
    Error *err = find_account(request, true, &account);
    return err ? op_return(err, NULL, then) : save(request, "user.token", account, true, then);
}

static Op *remove_start(Request *request, Then then) {
    Account *account = NULL;
    Error *err = find_account(request, false, &account);
    if (err)
        return op_return(err, NULL, then);
    json_decref(account->agents);
    *account = (Account){.name = account->name, .agents = json_array(), .created_ms = account->created_ms};
    return save(request, "user.remove", account, false, then);
}

DESCRIBE_ROUTES(users, "agentd/front/users.api.json");

#define USER_ROUTE(name, method, path, access)                                                               \
    static const Route name##_route = {method, path, access, .front_only = true, .start = name##_start};     \
    TABLE_ROW(routes, name##_route)

USER_ROUTE(me, "GET", "/me", ALLOW_ANY_USER);
USER_ROUTE(list, "GET", "/users", ALLOW_ADMIN);
USER_ROUTE(add, "POST", "/users", ALLOW_ADMIN);
USER_ROUTE(change, "PATCH", "/users/{name}", ALLOW_ADMIN);
USER_ROUTE(remove, "DELETE", "/users/{name}", ALLOW_ADMIN);
USER_ROUTE(token, "POST", "/users/{name}/token", ALLOW_ADMIN);
