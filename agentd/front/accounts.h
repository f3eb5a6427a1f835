/* People's accounts, which the front door keeps in its store and in memory. */
#pragma once

#include "agentd/front/front_door.h"
#include "lib/base/map.h"

/* A removed one has no credential and no rights, and keeps its name taken. */
typedef struct {
    char *name;
    bool is_admin;
    json_t *agents; /* an array of names, which is replaced and never changed */
    Id credential;  /* the hash of its token */
    int64_t created_ms;
} Account;

typedef struct Accounts {
    Map by_name, by_credential;
} Accounts;

/* The caller frees the copy. */
Account *account_copy(const Account *account);
void account_free(Account *account);
DEFINE_AUTO(Account, account_free)

static inline bool account_is_removed(const Account *account) {
    return !*account->credential.text;
}

Accounts *accounts_new(void);
void accounts_free(Accounts *accounts);
Op *accounts_load_start(FrontDoor *front, Then then);
/* Adds or replaces the account, which is taken, at once; done when that is on disk. */
Op *accounts_save_start(FrontDoor *front, Account *account, Then then);

/* Borrowed until the next change, or NULL. */
const Account *accounts_find(const FrontDoor *front, const char *name);
/* Fills in the person whose own token has this hash, with their present rights; false once it is revoked. */
bool accounts_identify(const FrontDoor *front, const char *credential, Caller *caller);
/* Whether `caller`, a name such as "user:alice", is at present an administrator; or else assigned to the
 * agent. */
bool accounts_is_admin(const FrontDoor *front, const char *caller);
bool accounts_may_use(const FrontDoor *front, const char *caller, const char *agent);
