/* Old: the journal without a handle. */
#include "agentd/store/journal.h"

#include "agentd/store/damage.h"
#include "agentd/store/internal.h"

#define S store_current()
uint64_t db_queue_vwrite(DbQueue *queue, const char *sql, const char *types, va_list values);
Op *db_queue_vquery_start(DbQueue *queue, Decoder decoder, Then then, const char *sql, const char *types,
                          va_list values);

Error *journal_open(const char *dir, Callback *on_change) {
    Store *store = NULL;
    return store_open(&(StoreOptions){.state_dir = dir, .on_change = on_change}, &store);
}
void journal_close(void) {
    store_close(S);
}
uint64_t journal_write(const char *sql, const char *types, ...) {
    va_list values;
    va_start(values, types);
    uint64_t ticket = db_queue_vwrite(S->journal, sql, types, values);
    va_end(values);
    return ticket;
}
Op *journal_query_start(Then then, const char *sql, const char *types, ...) {
    va_list values;
    va_start(values, types);
    Op *op = db_queue_vquery_start(S->journal, as_rows, then, sql, types, values);
    va_end(values);
    return op;
}
void journal_hurry(void) {
    store_flush(S);
}
uint64_t journal_synced(void) {
    return store_synced(S);
}
Op *journal_call_start(Error *(*call)(struct Database *), Then then) {
    return db_queue_call_start(S->journal, call, then);
}
void journal_hold(bool held) {
    db_queue_hold(S->journal, held);
}
const Error *journal_fault(void) {
    return store_fault(S);
}
json_t *journal_sizes(void) {
    StoreStatus status = store_status(S);
    return json_pack("{s:I, s:I, s:I}", "journal_bytes", (json_int_t)status.bytes, "disk_free_bytes",
                     (json_int_t)status.disk_free_bytes, "disk_bytes", (json_int_t)status.disk_bytes);
}
const Error *journal_damage(void) {
    return store_damage(S);
}
bool journal_is_new(void) {
    return store_status(S).is_new;
}
void journal_end_start_up(void) {
    store_end_start_up(S);
}
Error *journal_set_aside(void) {
    return store_set_aside(S);
}
