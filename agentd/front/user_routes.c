/* GET /me, and /users. */
#include <ctype.h>

#include "agentd/api/audit.h"
#include "agentd/api/openapi.h"
#include "agentd/api/router.h"
#include "agentd/front/members.h"
#include "agentd/front/users.h"
#include "agentd/run/config.h"
#include "agentd/store/journal.h"

/* A user's agents travel in a header. */
enum { MAX_NAME_BYTES = 64, MAX_AGENTS_BYTES = 6000 };

static Op *me_start(Request *request, Then then) {
    const Caller *caller = &request->caller;
    return op_return(NULL,
                     json_pack("{s:s, s:s, s:o, s:O?, s:s}", "name", caller_short_name(caller), "role",
                               caller->is_admin ? "admin" : "user", "agents", members_usable_by(caller),
                               "swarm", jget(config_current()->spec, "swarm"), "entry", config_agent_name()),
                     then);
}

static json_t *shown(const json_t *user) {
    return json_pack("{s:O, s:O, s:O, s:s}", "name", jget(user, "name"), "role", jget(user, "role"), "agents",
                     jget(user, "agents"), "created_at", time_text(jint(user, "created_ms")).text);
}

static Op *list_start(Request *request, Then then) {
    json_t *users = json_pack("[{s:s, s:s, s:[], s:n, s:b}]", "name", BUILT_IN_ADMIN, "role", "admin",
                              "agents", "created_at", "builtin", true);
    EACH_MEMBER(users_all(), name, user)
        if (jstr(user, "credential"))
            json_array_append_new(users, shown(user));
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
static Error *find_user(const Request *request, bool even_removed, json_t **out) {
    AUTO(char) name = NULL;
    Error *err = read_name(request->params[0], strlen(request->params[0]), &name);
    if (err)
        return err;
    json_t *user = jget(users_all(), name);
    if (!user || (!even_removed && !jstr(user, "credential")))
        return error_remedy(error_new(ERR_NOT_FOUND, "there is no user %s", name), "swarmctl user list");
    *out = json_copy(user);
    return NULL;
}

/* An agent that has left the swarm may stay on the list of a user who had it. */
static Error *set_agents(json_t *user, const json_t *wanted) {
    AUTO(json_t) known = members_usable_by(&(Caller){.is_admin = true});
    AUTO(json_t) agents = json_array();
    EACH_ITEM(wanted, item) {
        const char *agent = json_string_value(item);
        if (!json_array_has(known, agent) && !json_array_has(jget(user, "agents"), agent)) {
            AUTO(char) names = text_list(known);
            return error_new(ERR_INVALID, "there is no agent \"%.100s\"; the agents are %s", agent ?: "",
                             names);
        }
        if (!json_array_has(agents, agent))
            json_array_append_new(agents, json_string(agent));
    }
    if (json_dumpb(agents, NULL, 0, JSON_COMPACT | JSON_ENSURE_ASCII) > MAX_AGENTS_BYTES)
        return error_new(ERR_INVALID, "the names of one user's agents may take up to %d bytes",
                         MAX_AGENTS_BYTES);
    jset(user, "agents", MOVE(agents));
    return NULL;
}

/* The agents after `agents` has replaced them, `assign` added to them and `unassign` taken from them. */
static Error *change_agents(json_t *user, const json_t *body) {
    AUTO(json_t) agents = json_array();
    AUTO(json_t) all = json_copy(jget(body, "agents") ?: jget(user, "agents"));
    json_array_extend(all, jget(body, "assign"));
    EACH_ITEM(jget(body, "unassign"), agent)
        if (!json_array_has(all, json_string_value(agent)))
            return error_new(ERR_INVALID, "the user is not assigned to \"%.100s\"",
                             json_string_value(agent) ?: "");
    EACH_ITEM(all, agent)
        if (!json_array_has(jget(body, "unassign"), json_string_value(agent)))
            json_array_append(agents, agent);
    return set_agents(user, agents);
}

static Error *set_rights(json_t *user, const json_t *body) {
    EACH_MEMBER(body, key, value) {
        bool is_list = text_is(key, "agents") || text_is(key, "assign") || text_is(key, "unassign");
        if (is_list && !json_is_array(value))
            return error_new(ERR_INVALID, "\"%s\" must be a list of agents' names", key);
        if (!is_list && !text_is(key, "name") && !text_is(key, "role"))
            return error_new(ERR_INVALID, "a user has a \"name\", a \"role\" and \"agents\", not \"%.100s\"",
                             key);
    }
    if (jget(body, "role") && !jstr_is(body, "role", "admin") && !jstr_is(body, "role", "user"))
        return error_new(ERR_INVALID, "the role must be \"admin\" or \"user\"");
    jset(user, "role", json_incref(jget(body, "role")));
    return change_agents(user, body);
}

static bool loses_something(const json_t *before, const json_t *after) {
    if (!json_equal(jget(before, "credential"), jget(after, "credential")))
        return true;
    if (jstr_is(after, "role", "admin"))
        return false;
    EACH_ITEM(jget(before, "agents"), agent)
        if (!json_array_has(jget(after, "agents"), json_string_value(agent)))
            return true;
    return jstr_is(before, "role", "admin");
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

static Op *save(Request *request, const char *action, json_t *user, bool new_token, Then then) {
    static const OpType type = {.size = sizeof(Change), .clear = change_clear};
    Change *change = op_new(&type, then);
    change->reply = shown(user);
    if (new_token) {
        AUTO(char) token = token_new();
        jset(change->reply, "token", json_string(token));
        jset(user, "credential", json_string(id_hash_text(token).text));
    }
    const json_t *before = jget(users_all(), jstr(user, "name"));
    if (jstr(before, "credential") && loses_something(before, user))
        router_drop_requests(jstr(before, "credential"), request);
    audit_note(request->caller.name, action, NULL, jstr(user, "name"),
               jstr(user, "credential")
                   ? json_pack("{s:O, s:O}", "role", jget(user, "role"), "agents", jget(user, "agents"))
                   : NULL);
    users_save_start(json_incref(user), THEN(change, saved));
    return &change->op;
}

/* A name's runs and threads go with it, so it is never given to someone else by accident. */
static Error *check_name_is_free(const char *name) {
    const json_t *user = jget(users_all(), name);
    if (!user)
        return NULL;
    if (jstr(user, "credential"))
        return error_remedy(error_new(ERR_CONFLICT, "there is a user %s already", name),
                            "swarmctl user assign, or swarmctl user token %s for a new token", name);
    return error_remedy(error_new(ERR_CONFLICT, "%s was removed, and their runs are still theirs", name),
                        "another name, or swarmctl user token %s if this is the same person", name);
}

static Op *add_start(Request *request, Then then) {
    const json_t *wanted = jget(request->body, "name");
    AUTO(char) name = NULL;
    AUTO(json_t) user =
        json_pack("{s:s, s:[], s:I}", "role", "user", "agents", "created_ms", (json_int_t)clock_unix_ms());
    Error *err = read_name(json_string_value(wanted), json_string_length(wanted), &name)
                     ?: check_name_is_free(name) ?: set_rights(user, request->body) ?: error_copy(journal_fault());
    if (err)
        return op_return(err, NULL, then);
    jset(user, "name", json_string(name));
    request->status = 201;
    return save(request, "user.add", user, true, then);
}

static Op *change_start(Request *request, Then then) {
    AUTO(json_t) user = NULL;
    Error *err = find_user(request, false, &user) ?: set_rights(user, request->body);
    if (!err && jget(request->body, "name") &&
        strcasecmp(jstr_or(request->body, "name", ""), jstr(user, "name")) != 0)
        err = error_new(ERR_INVALID, "a user's name cannot be changed");
    return err ? op_return(err, NULL, then) : save(request, "user.change", user, false, then);
}

static Op *token_start(Request *request, Then then) {
    AUTO(json_t) user = NULL;
    Error *err = find_user(request, true, &user);
    return err ? op_return(err, NULL, then) : save(request, "user.token", user, true, then);
}

static Op *remove_start(Request *request, Then then) {
    AUTO(json_t) user = NULL;
    Error *err = find_user(request, false, &user);
    if (err)
        return op_return(err, NULL, then);
    json_object_del(user, "credential");
    jset(user, "role", json_string("user"));
    jset(user, "agents", json_array());
    return save(request, "user.remove", user, false, then);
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
