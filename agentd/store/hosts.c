#include "agentd/store/hosts.h"

#include "agentd/store/internal.h"

/* The first counts make the table, so a journal may lack it. */
static const char create_table[] =
    "CREATE TABLE IF NOT EXISTS hosts (host TEXT, port INTEGER, verdict TEXT, count INTEGER NOT NULL,"
    " first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL, PRIMARY KEY (host, port, verdict)) WITHOUT ROWID";

static Error *find_table(Database *db, int64_t *exists) {
    return database_integer(db, exists, "SELECT 1 FROM sqlite_schema WHERE name = 'hosts'", "");
}

void store_hosts_add(Store *store, const HostCounts *counts) {
    AUTO(json_t) rows = json_array();
    EACH_OF(*counts, row)
        json_array_append_new(rows, json_pack("[s, I, s, I, I, I]", row->host, (json_int_t)row->port,
                                              row->verdict, (json_int_t)row->count, (json_int_t)row->first_ms,
                                              (json_int_t)row->last_ms));
    db_queue_write(store->journal, create_table, "");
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

static Error *read_counts(Database *db, void *nothing, json_t **rows) {
    int64_t exists = 0;
    Error *err = find_table(db, &exists);
    if (!exists)
        return err;
    return database_query(db, rows, "SELECT * FROM hosts WHERE count > 0 ORDER BY host, port, verdict", "");
}

Op *store_hosts_list_start(Store *store, HostCountVisit *visit, Then then) {
    static const DbWork work = {read_counts, free};
    return db_queue_read_work_start(store->journal, &work, NULL, VISITOR(decode_counts, visit, then), then);
}

Error *hosts_prune(Database *db, int64_t before_ms) {
    int64_t exists = 0;
    Error *err = find_table(db, &exists);
    return exists ? database_query(db, NULL, "DELETE FROM hosts WHERE last_ms < ?", "i", before_ms) : err;
}
