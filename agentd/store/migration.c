/* The two files share no transaction, so the steps are ordered, and a kill between any two loses nothing:
 *   1. One transaction of the front store copies the rows and adds its `origin` row. A store that has
 *      that row is never filled again, so nothing that was revoked or deleted since can come back.
 *   2. One transaction of the journal erases its copies, if it is the origin.
 *   3. A marker beside the journal says that its front door's tables are no longer the truth.
 * The daemon serves nothing until 1 is done. It may run without 2 and 3, which a later start then does.
 *
 * If the first agent changes before any of this, swarmctl leaves the former one's state in the front store's
 * folder, and step 1 reads that in place of this agent's journal. */
#include "agentd/store/migration.h"

#include "agentd/store/database_files.h"
#include "agentd/store/items.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/base/log.h"
#include "lib/spec/journal.h"

#define MOVED_MARKER "front.moved"
#define SHARED_ITEMS "items WHERE store != 'results' AND store NOT GLOB '" OWN_LIST_PREFIX "*'"

/* A run's id may be made a while before the run is added, so copies are not written in quite the order of
 * ids. */
enum { DISORDER_MS = 60000 };

static const char insert_audit[] = "INSERT OR IGNORE INTO audit VALUES (?, ?, ?, ?, ?, ?, ?)";

/* The order of rows is kept, since lists are shown in it. */
static const struct {
    const char *select, *insert;
} other_tables[] = {
    {"SELECT * FROM sessions", "INSERT OR IGNORE INTO sessions VALUES (?, ?, ?, ?)"},
    {"SELECT * FROM tasks ORDER BY rowid", "INSERT OR IGNORE INTO tasks VALUES (?, ?)"},
    {"SELECT * FROM task_runs", "INSERT OR IGNORE INTO task_runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"},
    {"SELECT * FROM " SHARED_ITEMS " ORDER BY rowid", "INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?)"},
};

/* Takes `err`. What can be read of a damaged table is better than none of the others. */
static Error *unless_damage(Error *err) {
    if (!database_is_damage(err))
        return err;
    log_error(NULL, "not all of the front door's tables could be moved: %s", err->message);
    error_free(err);
    return NULL;
}

static Error *copy_run_starts(Database *front, Database *journal, const char *agent, int64_t since_ms) {
    return database_copy(front, insert_audit, journal,
                         SELECT_RUN_STARTS("?", "runs", "records") " AND trace_id > printf('%012x', ?)", "si",
                         agent, since_ms);
}

static Error *copy_tables(Database *front, Database *journal, const char *agent) {
    Error *err = database_copy(front, "INSERT OR IGNORE INTO users VALUES (?, ?)", journal,
                               "SELECT * FROM users ORDER BY rowid", "");
    for (size_t i = 0; !err && i < COUNT(other_tables); i++)
        err =
            unless_damage(database_copy(front, other_tables[i].insert, journal, other_tables[i].select, ""));
    err = err
              ?: unless_damage(database_copy(front, insert_audit, journal,
                                             "SELECT id, who, action, iif(action = 'run.start', ?, agent), "
                                             "target, detail, count FROM audit",
                                             "s", agent));
    return err ?: unless_damage(copy_run_starts(front, journal, agent, 0));
}

/* Step 1. With no `journal`, the store begins empty. */
static Error *fill(Database *front, Database *journal, const char *agent) {
    Error *err = database_begin(front);
    if (!err && journal)
        err = copy_tables(front, journal, agent);
    err = err ?: database_query(front, NULL, "INSERT INTO origin VALUES (?)", "s", journal ? agent : "") ?: database_commit(front);
    database_roll_back(front);
    return err;
}

static Error *fill_from_former(const Migration *migration, const char *former_dir) {
    AUTO(char) name_path = path_join(former_dir, FRONT_STORE_FORMER_NAME);
    AUTO(char) journal_path = path_join(former_dir, JOURNAL_FILE);
    AUTO_BUF name = {0};
    AUTO(Database) journal = NULL;
    return file_read(name_path, KIB, &name) ?: database_open(&journal_schema, journal_path, false, &journal) ?: fill(migration->front, journal, buf_text(&name));
}

static Error *fill_once(const Migration *migration) {
    AUTO(char) former_dir = path_join(migration->front_dir, FRONT_STORE_FORMER);
    /* An administrator has given up a damaged store, and with it whatever it was to be filled from. */
    if (marker_exists(migration->front_dir, FRONT_STORE_SET_ASIDE))
        return fill(migration->front, NULL, NULL);
    /* swarmctl writes the name last, so a copy without it is unfinished. */
    if (marker_exists(former_dir, FRONT_STORE_FORMER_NAME))
        return fill_from_former(migration, former_dir);
    if (!migration->journal)
        return database_damaged(&journal_schema, "the accounts in it cannot be read");
    return fill(migration->front, migration->journal, migration->agent);
}

/* Steps 2 and 3. */
static Error *leave_journal(const Migration *migration, bool is_origin) {
    Error *err = NULL;
    if (is_origin)
        err = database_run_script(migration->journal,
                                  "BEGIN; DELETE FROM users; DELETE FROM sessions; DELETE FROM tasks;"
                                  "DELETE FROM task_runs; DELETE FROM " SHARED_ITEMS "; COMMIT");
    database_roll_back(migration->journal);
    return err ?: marker_create(migration->state_dir, MOVED_MARKER);
}

/* Copies the run starts that this agent had not yet copied when it crashed. Other agents may have been the
 * first since then, so only its own entries say how far it had come. */
static Error *catch_up(const Migration *migration) {
    AUTO(json_t) rows = NULL;
    Database *front = migration->front;
    Error *err = database_query(
        front, &rows,
        "SELECT id FROM audit WHERE action = 'run.start' AND agent = ? ORDER BY id DESC LIMIT 1", "s",
        migration->agent);
    const char *newest = jstr(json_array_get(rows, 0), "id");
    int64_t since_ms = newest ? MAX(MIN(id_time_ms(newest), clock_unix_ms()) - DISORDER_MS, 0) : 0;
    err = err ?: database_begin(front) ?: copy_run_starts(front, migration->journal, migration->agent, since_ms) ?: database_commit(front);
    database_roll_back(front);
    return err;
}

static Error *read_origin(Database *front, json_t **rows) {
    json_decref(MOVE(*rows));
    return database_query(front, rows, "SELECT agent FROM origin", "");
}

Error *migration_prepare(const Migration *migration) {
    AUTO(char) former_dir = path_join(migration->front_dir, FRONT_STORE_FORMER);
    bool has_moved =
        marker_exists(migration->state_dir, MOVED_MARKER) || marker_exists(former_dir, MOVED_MARKER);
    bool is_expected = has_moved && !marker_exists(migration->front_dir, FRONT_STORE_SET_ASIDE);
    if (!is_expected || database_files_exist(&front_schema, migration->front_dir))
        return NULL;
    return dir_create(migration->front_dir, 0700)
               ?: marker_create(migration->front_dir, front_schema.created_marker);
}

Error *migration_run(const Migration *migration) {
    AUTO(json_t) origin = NULL;
    Error *err = read_origin(migration->front, &origin);
    if (!err && !json_array_size(origin))
        err = fill_once(migration) ?: read_origin(migration->front, &origin);
    if (err)
        return database_is_damage(err) ? err
                                       : error_wrap(err, "move the accounts and Tasks to the front store");

    /* The rest may fail, as on a full disk, and is then left to a later start. */
    AUTO(char) former_dir = path_join(migration->front_dir, FRONT_STORE_FORMER);
    error_free(dir_remove(former_dir));
    if (!migration->journal)
        return NULL;
    if (!marker_exists(migration->state_dir, MOVED_MARKER))
        error_free(leave_journal(migration, jstr_is(json_array_get(origin, 0), "agent", migration->agent)));
    error_free(catch_up(migration));
    return NULL;
}

bool migration_has_rows(Database *journal) {
    AUTO(json_t) rows = NULL;
    error_free(
        database_query(journal, &rows,
                       "SELECT 1 FROM users UNION ALL SELECT 1 FROM tasks UNION ALL SELECT 1 FROM task_runs"
                       " UNION ALL SELECT 1 FROM " SHARED_ITEMS " LIMIT 1",
                       ""));
    return json_array_size(rows) > 0;
}
