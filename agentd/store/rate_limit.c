#include "agentd/store/rate_limit.h"

#include "agentd/store/internal.h"

void store_last_request_save(Store *store, int64_t unix_ms) {
    db_queue_write(store->journal, "INSERT OR REPLACE INTO rate_limit VALUES (1, ?)", "i", unix_ms);
}

Op *store_last_request_load_start(Store *store, Then then) {
    return db_queue_query_start(store->journal, as_value, then, "SELECT sent_ms FROM rate_limit", "");
}
