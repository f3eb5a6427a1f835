/* Memory decides who may do what, so a change holds at once, even while the disk refuses it; the store keeps
 * the write and tries again. An Account in the maps is never changed, only replaced. */
#include "agentd/front/accounts.h"

#include "agentd/store/accounts.h"
#include "lib/spec/principal.h"

Account *account_copy(const Account *account) {
    Account *copy = xalloc(sizeof *copy);
    *copy = *account;
    copy->name = xstrdup(account->name);
    json_incref(copy->agents);
    return copy;
}

void account_free(Account *account) {
    if (!account)
        return;
    free(account->name);
    json_decref(account->agents);
    free(account);
}

static Account *account_from_json(const json_t *body) {
    Account *account = xalloc(sizeof *account);
    *account = (Account){.name = xstrdup(jstr_or(body, "name", "")),
                         .is_admin = jstr_is(body, "role", "admin"),
                         .agents = json_incref(jget(body, "agents")) ?: json_array(),
                         .created_ms = jint(body, "created_ms")};
    stpncpy(account->credential.text, jstr_or(body, "credential", ""), sizeof(Id) - 1);
    return account;
}

static json_t *account_to_json(const Account *account) {
    return json_pack("{s:s, s:O, s:I, s:s, s:s*}", "role", account->is_admin ? "admin" : "user", //
                     "agents", account->agents, "created_ms", (json_int_t)account->created_ms,   //
                     "name", account->name,                                                      //
                     "credential", account_is_removed(account) ? NULL : account->credential.text);
}

Accounts *accounts_new(void) {
    return xalloc(sizeof(Accounts));
}

void accounts_free(Accounts *accounts) {
    EACH_ENTRY(Account, &accounts->by_name, account)
        account_free(account);
    map_clear(&accounts->by_name);
    map_clear(&accounts->by_credential);
    free(accounts);
}

/* Takes `account`. */
static void remember(Accounts *accounts, Account *account) {
    AUTO(Account) replaced = map_get(&accounts->by_name, account->name);
    if (replaced)
        map_remove(&accounts->by_credential, replaced->credential.text);
    if (!account_is_removed(account))
        map_put(&accounts->by_credential, account->credential.text, account);
    map_put(&accounts->by_name, account->name, account);
}

typedef struct {
    Op op;
    Accounts *accounts;
} Loading;

static void loaded(Error *err, json_t *rows, void *self) {
    Loading *loading = self;
    EACH_ITEM(rows, row)
        remember(loading->accounts, account_from_json(row));
    json_decref(rows);
    op_finish(&loading->op, error_wrap(err, "read the users"), NULL);
}

Op *accounts_load_start(FrontDoor *front, Then then) {
    static const OpType type = {.size = sizeof(Loading)};
    Loading *loading = op_new(&type, then);
    loading->accounts = front->accounts;
    store_users_load_start(front->store, THEN(loading, loaded));
    return &loading->op;
}

Op *accounts_save_start(FrontDoor *front, Account *account, Then then) {
    AUTO(json_t) body = account_to_json(account);
    remember(front->accounts, account);
    store_user_save(front->store, account->name, body);
    return store_front_sync_start(front->store, then);
}

const Account *accounts_find(const FrontDoor *front, const char *name) {
    return name ? map_get(&front->accounts->by_name, name) : NULL;
}

bool accounts_identify(const FrontDoor *front, const char *credential, Caller *caller) {
    if (caller_of_built_in_admin(front->spec, credential, caller))
        return true;
    const Account *account = map_get(&front->accounts->by_credential, credential);
    if (account)
        *caller = caller_of_account(account->name, account->is_admin, account->agents, account->credential);
    return account;
}

/* NULL for a caller who is no person. */
static const char *user_name_of(const char *caller) {
    Principal principal = principal_of(caller);
    return principal.kind == PRINCIPAL_USER ? principal.name : NULL;
}

bool accounts_is_admin(const FrontDoor *front, const char *caller) {
    const char *name = user_name_of(caller);
    const Account *account = accounts_find(front, name);
    return text_is(name, BUILT_IN_ADMIN) || (account && account->is_admin);
}

bool accounts_may_use(const FrontDoor *front, const char *caller, const char *agent) {
    const Account *account = accounts_find(front, user_name_of(caller));
    return accounts_is_admin(front, caller) || (account && json_array_has(account->agents, agent));
}
