/* user add, remove, assign, token and list. */
#include "lib/net/url.h"
#include "swarmctl/client/client.h"
#include "swarmctl/terminal/output.h"

/* One request about the user that the first operand names. */
static Error *call(const Client *client, const char *method, const char *action, const json_t *body,
                   json_t **reply) {
    AUTO(char) name = url_escape(verb_operand(client->args, 0));
    AUTO(char) path = xformat("/users/%s%s", name, action);
    HttpRequest request = {.method = method, .url = path, .json = body};
    return AWAIT(reply, swarm_request_start(client->pool, NULL, &request, AWAITED));
}

/* The operands after the name, and each --agent; any of them may be a list with commas. */
static json_t *agents_given(const json_t *args) {
    AUTO(json_t) words = json_copy(jget(args, "operands"));
    json_array_remove(words, 0);
    json_array_extend(words, jget(args, "agent"));
    json_t *agents = json_array();
    EACH_ITEM(words, word)
        for (const char *at = json_string_value(word); *(at += strspn(at, ", ")); at += strcspn(at, ", "))
            json_array_append_new(agents, json_textn(at, strcspn(at, ", ")));
    return agents;
}

static json_t *rights_text(const json_t *user) {
    AUTO(char) agents = text_list(jget(user, "agents"));
    if (jstr_is(user, "role", "admin"))
        return json_string("every agent");
    return json_string(*agents ? agents : "no agent");
}

static void report(const Client *client, json_t *user) {
    if (jbool(client->args, "json")) {
        jset(user, "url", jget(user, "token") ? json_text(client->pool->url) : NULL);
        output_json(user);
        return;
    }
    AUTO(json_t) rights = rights_text(user);
    output(jget(user, "token") ? stderr : stdout, PLAIN, "%s%s may use %s\n", jstr(user, "name"),
           jstr_is(user, "role", "admin") ? ", an administrator," : "", json_string_value(rights));
    if (!jget(user, "token"))
        return;
    output_progress("This token is shown only now. They set it as AGENTFILE_TOKEN, with AGENTFILE_URL=%s",
                    client->pool->url);
    output(stdout, PLAIN, "%s\n", jstr(user, "token"));
}

static Error *add(const json_t *args) {
    AUTO_CLIENT client = {0};
    AUTO(json_t) user = NULL;
    AUTO(json_t) body = json_pack("{s:o, s:s, s:o}", "name", json_text(verb_operand(args, 0)), "role",
                                  jbool(args, "admin") ? "admin" : jstr_or(args, "role", "user"), "agents",
                                  agents_given(args));
    Error *err = client_find(&client, args) ?: client_call(&client, NULL, body, &user, "/users");
    if (!err)
        report(&client, user);
    return err;
}

static Error *renew(const json_t *args) {
    AUTO_CLIENT client = {0};
    AUTO(json_t) user = NULL;
    Error *err = client_find(&client, args) ?: call(&client, "POST", "/token", NULL, &user);
    if (!err)
        report(&client, user);
    return err;
}

static Error *remove_user(const json_t *args) {
    AUTO_CLIENT client = {0};
    AUTO(json_t) user = NULL;
    Error *err = client_find(&client, args) ?: call(&client, "DELETE", "", NULL, &user);
    if (!err && jbool(args, "json"))
        output_json(user);
    else if (!err)
        output(stdout, PLAIN, "removed %s; their token no longer works\n", jstr(user, "name"));
    return err;
}

static Error *assign(const json_t *args) {
    AUTO_CLIENT client = {0};
    AUTO(json_t) user = NULL;
    AUTO(json_t) agents = agents_given(args);
    if (!json_array_size(agents) && !jget(args, "role"))
        return error_remedy(error_new(ERR_INVALID, "user assign needs agents' names, or --role"),
                            "swarmctl user assign %s AGENT…", verb_operand(args, 0));
    AUTO(json_t) body = json_pack("{s:O*, s:O}", "role", jget(args, "role"),
                                  jbool(args, "remove") ? "unassign" : "assign", agents);
    Error *err = client_find(&client, args) ?: call(&client, "PATCH", "", body, &user);
    if (!err)
        report(&client, user);
    return err;
}

static Error *list(const json_t *args) {
    AUTO_CLIENT client = {0};
    AUTO(json_t) reply = NULL;
    Error *err = client_find(&client, args) ?: client_call(&client, NULL, NULL, &reply, "/users");
    if (err)
        return err;
    AUTO(json_t) rows = json_pack("[[s, s, s, s]]", "USER", "ROLE", "AGENTS", "ADDED");
    EACH_ITEM(jget(reply, "users"), user)
        json_array_append_new(rows, json_pack("[s?, s?, o, o]", jstr(user, "name"), jstr(user, "role"),
                                              rights_text(user),
                                              json_textf("%.10s", jstr_or(user, "created_at", "built in"))));
    if (jbool(args, "json"))
        output_json(reply);
    else
        output_table(rows);
    return NULL;
}

static const Flag rights_flags[] = {
    {"agent", 'a', "AGENT", "The same as an AGENT operand", true},
    {"role", 0, "ROLE", "admin or user", false},
    {0},
};
static const Flag add_flags[] = {{"admin", 0, NULL, "The same as --role admin", false}, {0}};
static const Flag assign_flags[] = {{"remove", 0, NULL, "Take these agents away instead", false}, {0}};

#define USER_VERB(function, ...)                                                                             \
    static const Verb function##_verb = {__VA_ARGS__, .group = GROUP_ADMIN, .run = function};                \
    TABLE_ROW(verbs, function##_verb)

USER_VERB(add, "user add", "USER [AGENT…]", 1, SIZE_MAX, "Add a user, and print their token",
          .flags = {rights_flags, add_flags});
USER_VERB(assign, "user assign", "USER [AGENT…]", 1, SIZE_MAX, "Give a user more agents or fewer, or a role",
          .flags = {rights_flags, assign_flags});
USER_VERB(renew, "user token", "USER", 1, 1, "Revoke a user's token, and print a new one");
USER_VERB(remove_user, "user remove", "USER", 1, 1, "Remove a user; their token stops working at once");
USER_VERB(list, "user list", .help = "List the users, with their roles and agents");
