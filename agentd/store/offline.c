#include "agentd/store/offline.h"

#include <sys/stat.h>

#include "agentd/store/database_files.h"
#include "agentd/store/migration.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/spec/journal.h"

static const Schema *const schemas[] = {[STORE_JOURNAL] = &journal_schema, [STORE_FRONT] = &front_schema};

/* A backup may come from anywhere, and SQLite would follow a link. */
static Error *check_regular(const Schema *schema, const char *dir) {
    AUTO(char) path = path_join(dir, schema->file);
    struct stat about;
    if (lstat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return database_damaged(schema, "it is not a regular file");
    return NULL;
}

static Error *open_existing(StoreFile file, const char *dir, Database **out) {
    AUTO(char) path = path_join(dir, schemas[file]->file);
    return check_regular(schemas[file], dir) ?: database_open(schemas[file], path, false, out);
}

/* Nor may the copy of a former first agent's folder lead anywhere else. */
static Error *check_former(const char *front_dir) {
    AUTO(char) dir = path_join(front_dir, FRONT_STORE_FORMER);
    AUTO(char) name = path_join(dir, FRONT_STORE_FORMER_NAME);
    struct stat about;
    if (lstat(dir, &about) < 0)
        return NULL;
    if (!S_ISDIR(about.st_mode) || (lstat(name, &about) == 0 && !S_ISREG(about.st_mode)))
        return database_damaged(&front_schema, "the former first agent's state is not a plain folder");
    return check_regular(&journal_schema, dir);
}

Error *offline_check(StoreFile file, const char *dir) {
    if (file == STORE_FRONT && !database_files_exist(&front_schema, dir))
        return NULL;
    AUTO(Database) db = NULL;
    AUTO(json_t) rows = NULL;
    Error *err = open_existing(file, dir, &db) ?: database_pin(db) ?: database_check_pages(db, &(uint32_t){0}, UINT32_MAX)
                     ?: database_query(db, &rows, "PRAGMA quick_check(1)", "");
    const char *verdict = jstr_or(json_array_get(rows, 0), "quick_check", "ok");
    AUTO_BUF how = {0};
    text_add_excerpt(&how, verdict, KIB);
    return text_is(verdict, "ok") ? err : database_damaged(schemas[file], buf_text(&how));
}

bool offline_has_front_rows(const char *state_dir) {
    AUTO(Database) db = NULL;
    AUTO(Error) err = open_existing(STORE_JOURNAL, state_dir, &db);
    return !err && migration_has_rows(db);
}

Error *offline_migrate(const char *front_dir, const char *state_dir, const char *agent) {
    AUTO(Database) journal = NULL;
    AUTO(Database) front = NULL;
    AUTO(Error) err = open_existing(STORE_JOURNAL, state_dir, &journal);
    if (err && !database_is_damage(err))
        return MOVE(err);
    error_free(err);
    Migration migration = {state_dir, front_dir, agent, journal, NULL};
    err = check_regular(&front_schema, front_dir) ?: check_former(front_dir) ?: migration_prepare(&migration)
              ?: database_files_open(&front_schema, front_dir, &(bool){false}, &front);
    migration.front = front;
    return MOVE(err) ?: migration_run(&migration);
}

static Error *attach(Database *db, const char *kept) {
    return database_query(db, NULL, "ATTACH ? AS kept", "s", kept)
               ?: database_run_script(
                      db, "CREATE TABLE IF NOT EXISTS kept.users (name PRIMARY KEY, body CHECK "
                          "(json_valid(body)));"
                          "CREATE TABLE IF NOT EXISTS kept.spending (day PRIMARY KEY, usd);"
                          "CREATE TABLE IF NOT EXISTS kept.audit (id PRIMARY KEY, who, action, agent, target,"
                          " detail CHECK (detail IS NULL OR json_valid(detail)), count)");
}

#define KEEP_RUN_STARTS(runs, records)                                                                       \
    "INSERT OR IGNORE INTO kept.audit " SELECT_RUN_STARTS("NULL", runs, records)

/* Damage is often why there is a restore, so only the accounts must be readable. */
Error *offline_keep(StoreFile file, const char *dir, const char *kept) {
    AUTO(Database) db = NULL;
    Error *err = open_existing(file, dir, &db) ?: attach(db, kept);
    if (!err && file == STORE_FRONT)
        err = database_run_script(db, "INSERT OR REPLACE INTO kept.users SELECT * FROM main.users");
    if (err)
        return err;
    error_free(database_run_script(db, "INSERT OR IGNORE INTO kept.audit SELECT * FROM main.audit"));
    if (file == STORE_JOURNAL) {
        error_free(database_run_script(db, KEEP_RUN_STARTS("main.runs", "main.records")));
        /* These two tables exist only while a conversion is unfinished. */
        error_free(database_run_script(db, KEEP_RUN_STARTS("main.old_runs", "main.old_records")));
        error_free(
            database_run_script(db, "INSERT OR REPLACE INTO kept.spending SELECT * FROM main.spending"));
    }
    return NULL;
}

static Error *restore_journal(Database *db) {
    Error *err = database_run_script(
        db,
        "INSERT INTO main.spending SELECT * FROM kept.spending WHERE true"
        " ON CONFLICT DO UPDATE SET usd = max(usd, excluded.usd);"
        "INSERT OR IGNORE INTO main.audit SELECT * FROM kept.audit WHERE id NOT IN (SELECT trace_id FROM "
        "runs);"
        "DELETE FROM schedules WHERE id IN (SELECT target FROM kept.audit WHERE action = 'schedule.cancel')");
    if (!err) /* the same for the runs of an unfinished conversion, if there is one */
        error_free(
            database_run_script(db, "DELETE FROM main.audit WHERE id IN (SELECT trace_id FROM old_runs)"));
    return err;
}

#define ONLY_IN_BACKUP                                                                                       \
    " WHERE body ->> 'credential' IS NOT NULL AND name NOT IN (SELECT name FROM kept.users)"

static Error *restore_front(Database *db, bool revokes_tokens, json_t *users) {
    AUTO(json_t) unknown = NULL;
    Error *err = database_run_script(db, "INSERT INTO main.users SELECT * FROM kept.users WHERE true ON "
                                         "CONFLICT DO UPDATE SET body = excluded.body;"
                                         "INSERT OR IGNORE INTO main.audit SELECT * FROM kept.audit");
    err = err ?: database_query(db, &unknown, "SELECT name FROM main.users" ONLY_IN_BACKUP, "");
    if (!err && revokes_tokens)
        err = database_run_script(db, "UPDATE main.users SET body = json_set(body, '$.credential', "
                                      "lower(hex(randomblob(16))))" ONLY_IN_BACKUP);
    EACH_ITEM(unknown, row)
        json_array_append(users, jget(row, "name"));
    return err;
}

Error *offline_restore(StoreFile file, const char *dir, const OfflineRestore *restore, json_t *users) {
    AUTO(Database) db = NULL;
    Error *err = open_existing(file, dir, &db) ?: attach(db, restore->kept) ?: database_run_script(db, "BEGIN; DELETE FROM sessions");
    if (!err)
        err = file == STORE_FRONT ? restore_front(db, restore->revokes_tokens, users) : restore_journal(db);
    if (!err && *restore->agent)
        err = database_query(db, NULL,
                             "INSERT INTO main.audit VALUES (?, 'user:admin', 'restore', ?, NULL, ?, 1)",
                             "ssj", id_new().text, restore->agent, restore->detail);
    return err ?: database_commit(db);
}
