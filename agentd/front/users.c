#include "agentd/front/users.h"

#include "agentd/api/router.h"
#include "agentd/store/journal.h"

static json_t *by_name, *by_credential;

/* Takes `user`. */
static void remember(json_t *user) {
    json_object_del(by_credential, jstr_or(jget(by_name, jstr(user, "name")), "credential", ""));
    if (jstr(user, "credential"))
        json_object_set(by_credential, jstr(user, "credential"), user);
    jset(by_name, jstr(user, "name"), user);
}

static void loaded(Error *err, json_t *rows, void *op) {
    by_name = json_object();
    by_credential = json_object();
    EACH_ITEM(rows, row)
        remember(json_incref(jget(row, "user")));
    json_decref(rows);
    op_finish(op, error_wrap(err, "read the users"), NULL);
}

Op *users_load_start(Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then);
    journal_query_start((Then){op, loaded, op}, "SELECT body AS user_json FROM users ORDER BY rowid", "");
    return op;
}

const json_t *users_all(void) {
    return by_name;
}

const json_t *users_by_credential(const char *credential) {
    return router_is_front() ? jget(by_credential, credential) : NULL;
}

static const json_t *account_of(const char *caller) {
    return jget(by_name, text_after(caller, "user:") ?: "");
}

bool users_is_admin(const char *caller) {
    return text_is(caller, "user:" BUILT_IN_ADMIN) || jstr_is(account_of(caller), "role", "admin");
}

bool users_may_use(const char *caller, const char *agent) {
    return users_is_admin(caller) || json_array_has(jget(account_of(caller), "agents"), agent);
}

Op *users_save_start(json_t *user, Then then) {
    /* Queued as a write, which outlasts a full disk, so that the journal comes to agree with memory. */
    journal_write("INSERT INTO users VALUES (?1, ?2) ON CONFLICT DO UPDATE SET body = ?2", "sj",
                  jstr(user, "name"), user);
    remember(user);
    return journal_query_start(then, "DELETE FROM users WHERE 0", "");
}
