/* The front door's accounts, and the dashboard's sessions. */
#pragma once

#include "agentd/store/store.h"

/* Adds or replaces it. An account is never removed, only revoked. `account` is a document whose `credential`,
 * if it has one, is its token's hash: a restore looks there. */
void store_user_save(Store *store, const char *name, const json_t *account);
/* Gives an array of the documents, oldest first. */
Op *store_users_load_start(Store *store, Then then);

typedef struct {
    const char *hash;       /* of its token */
    const char *credential; /* the hash of the token that it stands for */
    int64_t expires_ms;
} StoredSession;
typedef void StoredSessionVisit(const StoredSession *session, void *user);

/* `listener` identifies the socket that it was opened on. */
void store_session_add(Store *store, const char *listener, const StoredSession *session);
void store_session_remove(Store *store, const char *hash);
/* Removes the sessions of other listeners, and visits the rest, the first to expire first. */
Op *store_sessions_load_start(Store *store, const char *listener, StoredSessionVisit *visit, Then then);
