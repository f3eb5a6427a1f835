#include "agentd/store/hosts.h"

#include "agentd/store/internal.h"

void store_hosts_add(Store *store, const HostCounts *counts) {
    AUTO(json_t) rows = json_array();
    EACH_OF(*counts, row)
        json_array_append_new(rows, json_pack("[s, I, s, I, I, I]", row->host, (json_int_t)row->port,
                                              row->verdict, (json_int_t)row->count, (json_int_t)row->first_ms,
                                              (json_int_t)row->last_ms));
    db_queue_write(store->journal,
                   "INSERT INTO hosts SELECT value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4,"
                   " value ->> 5 FROM json_each(?) WHERE true"
                   " ON CONFLICT DO UPDATE SET count = count + excluded.count, last_ms = excluded.last_ms",
                   "j", rows);
    db_queue_write(
        store->journal,
        "DELETE FROM hosts WHERE count <= 0 OR (host, port, verdict) IN (SELECT host, port, verdict"
        " FROM hosts WHERE count > 0 ORDER BY last_ms DESC LIMIT -1 OFFSET ?)",
        "i", (int64_t)STORED_HOSTS_LIMIT);
}

static json_t *decode_counts(const json_t *rows, const Decoder *decoder) {
    EACH_ITEM(rows, row) {
        HostCount count = {.host = jstr(row, "host"),
                           .verdict = jstr(row, "verdict"),
                           .port = jint(row, "port"),
                           .count = jint(row, "count"),
                           .first_ms = jint(row, "first_ms"),
                           .last_ms = jint(row, "last_ms")};
        ((HostCountVisit *)decoder->visit)(&count, decoder->target);
    }
    return NULL;
}

Op *store_hosts_list_start(Store *store, HostCountVisit *visit, Then then) {
    return db_queue_read_start(store->journal, VISITOR(decode_counts, visit, then), then,
                               "SELECT * FROM hosts WHERE count > 0 ORDER BY host, port, verdict", "");
}
