/* `agentd journal` works on a copy of a state folder, for backup and restore. It prints {error} or a result.
 *   check DIR                       reads all of the journal
 *   keep DIR FILE                   adds to FILE what must outlast a restore
 *   restore DIR FILE AGENT DETAIL   puts FILE, unless that is "", into a backup's journal, and audits the
 *                                   restore. Gives the {users} whom only the backup knows. If DETAIL says
 *                                   "tokens_revoked", their tokens stop working. */
#include <stdio.h>
#include <sys/stat.h>

#include "agentd/launch/launch.h"
#include "agentd/store/database.h"
#include "lib/base/file.h"
#include "lib/base/id.h"
#include "lib/spec/journal.h"

static Database *db;

static Error *open_journal(const char *dir) {
    AUTO(char) path = path_join(dir, JOURNAL_FILE);
    struct stat about;
    if (lstat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return database_damaged(&journal_schema, "it is not a regular file");
    return database_open(&journal_schema, path, false, &db);
}

static Error *check(void) {
    AUTO(json_t) rows = NULL;
    Error *err = database_pin(db) ?: database_check_pages(db, &(uint32_t){0}, UINT32_MAX)
                     ?: database_query(db, &rows, "PRAGMA quick_check(1)", "");
    const char *verdict = jstr_or(json_array_get(rows, 0), "quick_check", "ok");
    AUTO_BUF how = {0};
    text_add_excerpt(&how, verdict, KIB);
    return text_is(verdict, "ok") ? err : database_damaged(&journal_schema, buf_text(&how));
}

static Error *attach(const char *file) {
    return database_query(db, NULL, "ATTACH ? AS kept", "s", file)
               ?: database_run_script(
                      db, "CREATE TABLE IF NOT EXISTS kept.users (name PRIMARY KEY, body CHECK "
                          "(json_valid(body)));"
                          "CREATE TABLE IF NOT EXISTS kept.spending (day PRIMARY KEY, usd);"
                          "CREATE TABLE IF NOT EXISTS kept.audit (id PRIMARY KEY, who, action, agent, target,"
                          " detail CHECK (detail IS NULL OR json_valid(detail)), count)");
}

/* Damage is often why there is a restore, so only the accounts must be readable. */
static Error *keep(const char *file) {
    static const char *const others[] = {
        "INSERT OR REPLACE INTO kept.spending SELECT * FROM main.spending",
        "INSERT OR IGNORE INTO kept.audit SELECT * FROM main.audit",
        "INSERT OR IGNORE INTO kept.audit SELECT * FROM main.run_starts",
    };
    Error *err =
        attach(file) ?: database_run_script(db, "INSERT OR REPLACE INTO kept.users SELECT * FROM main.users");
    for (size_t i = 0; !err && i < COUNT(others); i++)
        error_free(database_run_script(db, others[i]));
    return err;
}

#define ONLY_IN_BACKUP                                                                                       \
    " WHERE body ->> 'credential' IS NOT NULL AND name NOT IN (SELECT name FROM kept.users)"

static Error *restore(const char *file, const char *agent, const char *detail, json_t *result) {
    AUTO(json_t) facts = NULL;
    AUTO(json_t) unknown = NULL;
    Error *err = json_parse(detail, strlen(detail), &facts) ?: attach(file) ?: database_run_script(db, 
        "BEGIN; DELETE FROM sessions;"
        "INSERT INTO main.users SELECT * FROM kept.users WHERE true ON CONFLICT DO UPDATE SET body = excluded.body;"
        "INSERT INTO main.spending SELECT * FROM kept.spending WHERE true"
        " ON CONFLICT DO UPDATE SET usd = max(usd, excluded.usd);"
        "INSERT OR IGNORE INTO main.audit SELECT * FROM kept.audit WHERE id NOT IN (SELECT trace_id FROM runs);"
        "DELETE FROM schedules WHERE id IN (SELECT target FROM kept.audit WHERE action = 'schedule.cancel')");
    err = err ?: database_query(db, &unknown, "SELECT name FROM main.users" ONLY_IN_BACKUP, "");
    if (!err && jbool(facts, "tokens_revoked"))
        err = database_run_script(db, "UPDATE main.users SET body = json_set(body, '$.credential', "
                                      "lower(hex(randomblob(16))))" ONLY_IN_BACKUP);
    json_t *users = json_array();
    EACH_ITEM(unknown, row)
        json_array_append(users, jget(row, "name"));
    jset(result, "users", users);
    return err ?: database_query(db, NULL, "INSERT INTO main.audit VALUES (?, 'user:admin', 'restore', ?, NULL, ?, 1)",
                                "ssj", id_new().text, agent, facts) ?: database_commit(db);
}

static Error *run(int argc, char **argv) {
    AUTO(json_t) result = json_object();
    AUTO(Error) err = NULL;
    if (argc == 3 && text_is(argv[1], "check"))
        err = open_journal(argv[2]) ?: check();
    else if (argc == 4 && text_is(argv[1], "keep"))
        err = open_journal(argv[2]) ?: keep(argv[3]);
    else if (argc == 6 && text_is(argv[1], "restore"))
        err = open_journal(argv[2]) ?: restore(argv[3], argv[4], argv[5], result);
    else
        return error_new(ERR_INVALID, "agentd journal is for swarmctl backup and restore");
    database_close(db);
    jset(result, "error", err ? error_to_json(err) : NULL);
    json_dumpf(result, stdout, JSON_COMPACT);
    return NULL;
}

static const Mode journal_mode = {"journal", run};
TABLE_ROW(agentd_modes, journal_mode);
