#include "agentd/store/accounts.h"

#include "agentd/store/internal.h"

void store_user_save(Store *store, const char *name, const json_t *account) {
    db_queue_write(store->front, "INSERT INTO users VALUES (?1, ?2) ON CONFLICT DO UPDATE SET body = ?2",
                   "sj", name, account);
}

Op *store_users_load_start(Store *store, Then then) {
    return db_queue_query_start(store->front, as_values, then,
                                "SELECT body AS user_json FROM users ORDER BY rowid", "");
}

void store_session_add(Store *store, const char *listener, const StoredSession *session) {
    db_queue_write(store->front, "INSERT INTO sessions VALUES (?, ?, ?, ?)", "ssis", session->hash,
                   session->credential, session->expires_ms, listener);
}

void store_session_remove(Store *store, const char *hash) {
    db_queue_write(store->front, "DELETE FROM sessions WHERE hash = ?", "s", hash);
}

static json_t *decode_sessions(const json_t *rows, const Decoder *decoder) {
    EACH_ITEM(rows, row) {
        StoredSession session = {jstr(row, "hash"), jstr(row, "credential"), jint(row, "expires_ms")};
        ((StoredSessionVisit *)decoder->visit)(&session, decoder->target);
    }
    return NULL;
}

Op *store_sessions_load_start(Store *store, const char *listener, StoredSessionVisit *visit, Then then) {
    db_queue_write(store->front, "DELETE FROM sessions WHERE listener != ?", "s", listener);
    return db_queue_query_start(store->front, VISITOR(decode_sessions, visit, then), then,
                                "SELECT * FROM sessions WHERE listener = ? ORDER BY expires_ms", "s",
                                listener);
}
