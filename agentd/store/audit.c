/* Invariants:
 * - An entry goes to the journal and to the front store, so that it is ordered with the writes to each.
 * - In the journal, a run's start is a view over the run, and costs no write. Its copy in the front store is
 *   written with no fsync; at the next start, migration.c copies those that were lost.
 * - A list merges the two files by id, so a copy that is late or missing does not show. */
#include "agentd/store/audit.h"

#include "agentd/store/internal.h"

void store_audit_add(Store *store, const AuditEntry *entry) {
    EACH_FILE(store, file)
        db_queue_write(file, "INSERT INTO audit VALUES (?, ?, ?, ?, ?, ?, 1)", "sssssj", entry->id,
                       entry->who, entry->action, entry->agent, entry->target, entry->detail);
}

void audit_copy_run_start(Store *store, const char *trace_id, const char *caller, bool yolo) {
    db_queue_write_unsynced(store->front,
                            "INSERT OR IGNORE INTO audit VALUES (?1, ?2, 'run.start', ?3, ?1, ?4, 1)", "ssss",
                            trace_id, caller, store->agent, yolo ? "{\"yolo\":true}" : NULL);
}

void store_audit_set_count(Store *store, const char *id, int64_t count) {
    EACH_FILE(store, file)
        db_queue_write(file, "UPDATE audit SET count = ? WHERE id = ?", "is", count, id);
}

typedef struct {
    Op op;
    int64_t limit;
    AuditEntryVisit *visit;
    void *user;
} Listing;

static void visit_row(const Listing *listing, const json_t *row) {
    AuditEntry entry = {jstr(row, "id"),     jstr(row, "who"),    jstr(row, "action"), jstr(row, "agent"),
                        jstr(row, "target"), jget(row, "detail"), jint(row, "count")};
    listing->visit(&entry, listing->user);
}

static void merge_pages(Error *err, json_t *taken, void *self) {
    Listing *listing = self;
    AUTO(json_t) pages = taken;
    size_t in_journal = 0, in_front = 0;
    for (int64_t left = listing->limit; left && !err && !op_stopped(&listing->op); left--) {
        const json_t *own = json_array_get(json_array_get(pages, 0), in_journal);
        const json_t *copy = json_array_get(json_array_get(pages, 1), in_front);
        if (!own && !copy)
            break;
        int order = strcmp(jstr_or(own, "id", ""), jstr_or(copy, "id", ""));
        visit_row(listing, own && order >= 0 ? own : copy);
        in_journal += order >= 0;
        in_front += order <= 0;
    }
    op_finish(&listing->op, err, NULL);
}

/* Each source is cut to the page by itself, so that it walks its index no further than it must. */
#define NEWEST_OF(source, agent)                                                                             \
    "SELECT * FROM (SELECT id, who, action, " agent " AS agent, target, detail AS detail_json, count"        \
    " FROM " source " WHERE id < ?1 AND (?2 IS NULL OR who IN (?2, 'user:' || lower(?2)))"                   \
    " AND (?3 IS NULL OR ?3 IN (action, substr(action, 1, instr(action, '.') - 1)))"                         \
    " AND (?4 IS NULL OR ?4 = " agent ") ORDER BY id DESC LIMIT ?5)"

static const char journal_page[] =
    NEWEST_OF("audit", "iif(action = 'run.start', coalesce(agent, ?6), agent)") //
    " UNION ALL " NEWEST_OF("run_starts", "?6") " ORDER BY id DESC LIMIT ?5";
static const char front_page[] = NEWEST_OF("audit", "agent");

Op *store_audit_list_start(Store *store, const AuditQuery *query, AuditEntryVisit *visit, Then then) {
    static const OpType type = {.size = sizeof(Listing)};
    Listing *listing = op_new(&type, then);
    listing->limit = query->limit;
    listing->visit = visit;
    listing->user = then.user;
    Op *all = op_all(true, THEN(listing, merge_pages));
    const char *before = query->before ?: AFTER_EVERY_ID;
    if (store->has_journal)
        db_queue_read_start(store->journal, as_rows, op_all_slot(all), journal_page, "ssssis", before,
                            query->who, query->action, query->agent, query->limit, store->agent);
    if (store_has_front(store) || !store->has_journal)
        db_queue_read_start(store->front, as_rows, op_all_slot(all), front_page, "ssssi", before, query->who,
                            query->action, query->agent, query->limit);
    return &listing->op;
}
