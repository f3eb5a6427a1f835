/* Invariants:
 * - The process holds an exclusive lock on a file from opening to closing, so no two daemons share one.
 * SQLite's "unix-excl" VFS does that, and keeps the log's index in memory, where the process's connections
 * share it.
 * - A file has one writer. Its readers see a commit as a whole or not at all, and take no lock that it waits
 * for.
 * - A commit is on disk when it returns, unless database_skip_syncs() says otherwise.
 * - A file that should exist is never made anew: a missing or empty one is damage.
 * - While it is pinned, commits go to the write-ahead log alone, so the main file can be copied. */
#include "agentd/store/database.h"

#include <sqlite3.h>
#include <sys/stat.h>

#include "agentd/store/blank_pages.h"
#include "agentd/store/lost_commits.h"
#include "agentd/store/page_gaps.h"
#include "agentd/store/read_gate.h"
#include "agentd/store/text_search.h"
#include "lib/base/log.h"
#include "lib/spec/journal.h"

enum { LOCK_WAIT_MS = 1500, CHECKPOINT_PAGES = 1000 };

typedef struct {
    const char *sql;
    sqlite3_stmt *compiled;
} Prepared;

struct Database {
    const Schema *schema;
    sqlite3 *sqlite;
    Buf prepared; /* of Prepared, found by the address of their text */
    Codec codec;
    GapEraser eraser;
    size_t format;
    bool skips_syncs, is_pinned, has_readers, has_lost_commits;
    int log_pages;         /* as of the last commit; 0 after a checkpoint */
    ReadGate gate;         /* of a writer */
    char *path, *log_path; /* likewise */
    ino_t inode;           /* likewise */
    Database *writer;      /* of a reader */
};

static void pack_text(Buf *values, const char *text, const json_t *json) {
    size_t at = values->length;
    ssize_t length = -1;
    buf_add(values, &length, sizeof length);
    if (!text && !json)
        return;
    if (text)
        buf_puts(values, text);
    else
        buf_json(values, json);
    length = (ssize_t)(values->length - at - sizeof length);
    memcpy(values->data + at, &length, sizeof length);
}

static void pack_bytes(Buf *values, const void *data, size_t length) {
    buf_add(values, &length, sizeof length);
    buf_add(values, data, length);
}

void statement_pack(Statement *statement, const char *sql, const char *types, va_list values) {
    *statement = (Statement){.sql = sql, .types = types};
    for (const char *type = types; *type; type++) {
        if (*type == 'i')
            buf_add(&statement->values, &(int64_t){va_arg(values, int64_t)}, sizeof(int64_t));
        else if (*type == 'f')
            buf_add(&statement->values, &(double){va_arg(values, double)}, sizeof(double));
        else if (*type == 's')
            pack_text(&statement->values, va_arg(values, const char *), NULL);
        else if (*type == 'j')
            pack_text(&statement->values, NULL, va_arg(values, const json_t *));
        else {
            const void *data = va_arg(values, const void *);
            pack_bytes(&statement->values, data, va_arg(values, size_t));
        }
    }
}

static void bind_values(sqlite3_stmt *compiled, const Statement *statement) {
    const char *at = statement->values.data;
    for (int i = 0; statement->types[i]; i++) {
        union {
            int64_t integer;
            double real;
            ssize_t length;
        } value;
        bool is_text = !strchr("if", statement->types[i]);
        size_t size = is_text ? sizeof value.length : sizeof value;
        memcpy(&value, at, size);
        at += size;
        if (statement->types[i] == 'i') {
            sqlite3_bind_int64(compiled, i + 1, value.integer);
        } else if (!is_text) {
            sqlite3_bind_double(compiled, i + 1, value.real);
        } else if (statement->types[i] == 'b') {
            sqlite3_bind_blob64(compiled, i + 1, at, (uint64_t)value.length, SQLITE_STATIC);
            at += value.length;
        } else if (value.length >= 0) {
            sqlite3_bind_text64(compiled, i + 1, at, (uint64_t)value.length, SQLITE_STATIC, SQLITE_UTF8);
            at += value.length;
        }
    }
}

Error *database_damaged(const Schema *schema, const char *how) {
    Error *err = error_new(ERR_STORAGE, "its %s is damaged: %s", schema->noun, how);
    return error_remedy(error_code(err, JOURNAL_DAMAGED), JOURNAL_DAMAGED_REMEDY);
}

bool database_is_damage(const Error *err) {
    return err && text_is(err->code, JOURNAL_DAMAGED);
}

Error *database_unreadable(const Database *db) {
    Error *err = database_damaged(db->schema, "a record cannot be read");
    err->kind = ERR_FAILED;
    return err;
}

static Error *last_error(Database *db) {
    int code = sqlite3_errcode(db->sqlite),
        number = code == SQLITE_IOERR ? sqlite3_system_errno(db->sqlite) : 0;
    bool of_statement = code == SQLITE_ERROR || code == SQLITE_CONSTRAINT || code == SQLITE_TOOBIG;
    if (code == SQLITE_NOTADB || code == SQLITE_CORRUPT)
        return database_damaged(db->schema, sqlite3_errmsg(db->sqlite));
    if (code == SQLITE_BUSY)
        return error_new(ERR_CONFLICT, "another agentd is using it");
    Error *err = error_new(of_statement ? ERR_FAILED : ERR_STORAGE, "%s%s%s", sqlite3_errmsg(db->sqlite),
                           number ? ": " : "", number ? strerror(number) : "");
    if (code == SQLITE_FULL || code == SQLITE_IOERR)
        return error_remedy(err, "free some disk space; runs carry on when there is room");
    return err;
}

static sqlite3_stmt *compile(Database *db, const char *sql) {
    const Prepared *all = (const Prepared *)db->prepared.data;
    for (size_t i = 0; i < db->prepared.length / sizeof *all; i++)
        if (all[i].sql == sql)
            return all[i].compiled;
    Prepared fresh = {.sql = sql};
    if (sqlite3_prepare_v3(db->sqlite, sql, -1, SQLITE_PREPARE_PERSISTENT, &fresh.compiled, NULL) ==
        SQLITE_OK)
        buf_add(&db->prepared, &fresh, sizeof fresh);
    return fresh.compiled;
}

static json_t *read_column(sqlite3_stmt *compiled, int column, bool is_json) {
    int type = sqlite3_column_type(compiled, column);
    if (type == SQLITE_NULL)
        return json_null();
    if (type == SQLITE_INTEGER)
        return json_integer(sqlite3_column_int64(compiled, column));
    if (type == SQLITE_FLOAT)
        return json_real(sqlite3_column_double(compiled, column));
    const char *text = (const char *)sqlite3_column_text(compiled, column);
    size_t length = (size_t)sqlite3_column_bytes(compiled, column);
    return is_json ? json_loadb(text, length, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL)
                   : json_textn(text, length);
}

static Error *read_row(Database *db, sqlite3_stmt *compiled, json_t *rows) {
    json_t *row = json_object();
    json_array_append_new(rows, row);
    for (int column = 0; column < sqlite3_column_count(compiled); column++) {
        const char *name = sqlite3_column_name(compiled, column);
        bool is_json = text_ends_with(name, "_json");
        json_t *value = read_column(compiled, column, is_json);
        if (!value)
            return database_unreadable(db);
        json_object_setn_new_nocheck(row, name, strlen(name) - (is_json ? strlen("_json") : 0), value);
    }
    return NULL;
}

/* The statement's values must outlive the rows. */
static Rows rows_begin(Database *db, const Statement *statement) {
    Rows rows = {.db = db, .row = compile(db, statement->sql)};
    if (rows.row)
        bind_values(rows.row, statement);
    else
        rows.err = last_error(db);
    return rows;
}

static Rows select_with(Database *db, const char *sql, const char *types, va_list values) {
    Statement statement;
    statement_pack(&statement, sql, types, values);
    Rows rows = rows_begin(db, &statement);
    rows.values = statement.values;
    return rows;
}

Rows database_select(Database *db, const char *sql, const char *types, ...) {
    va_list values;
    va_start(values, types);
    Rows rows = select_with(db, sql, types, values);
    va_end(values);
    return rows;
}

bool rows_next(Rows *rows) {
    int step = rows->err ? SQLITE_DONE : sqlite3_step(rows->row);
    if (step != SQLITE_ROW && step != SQLITE_DONE)
        rows->err = last_error(rows->db);
    return step == SQLITE_ROW;
}

Error *rows_end(Rows *rows) {
    if (rows->row) {
        sqlite3_reset(rows->row);
        sqlite3_clear_bindings(rows->row);
    }
    buf_clear(&rows->values);
    return MOVE(rows->err);
}

/* Ends the rows. `out` may be NULL. */
static Error *read_all(Rows rows, json_t **out) {
    AUTO(json_t) found = out ? json_array() : NULL;
    while (rows_next(&rows))
        if (out)
            rows.err = read_row(rows.db, rows.row, found);
    Error *err = rows_end(&rows);
    if (out && !err)
        *out = MOVE(found);
    return err;
}

Error *database_run(Database *db, const Statement *statement, json_t **rows) {
    return read_all(rows_begin(db, statement), rows);
}

int64_t database_last_id(Database *db) {
    return sqlite3_last_insert_rowid(db->sqlite);
}

bool database_only_reads(Database *db, const Statement *statement) {
    return sqlite3_stmt_readonly(compile(db, statement->sql));
}

Error *database_query(Database *db, json_t **rows, const char *sql, const char *types, ...) {
    va_list values;
    va_start(values, types);
    Error *err = read_all(select_with(db, sql, types, values), rows);
    va_end(values);
    return err;
}

Error *database_integer(Database *db, int64_t *out, const char *sql, const char *types, ...) {
    va_list values;
    va_start(values, types);
    Rows rows = select_with(db, sql, types, values);
    va_end(values);
    *out = rows_next(&rows) ? sqlite3_column_int64(rows.row, 0) : 0;
    return rows_end(&rows);
}

static Error *copy_row(sqlite3_stmt *source, Database *to, sqlite3_stmt *target) {
    for (int column = 0; column < sqlite3_column_count(source); column++)
        sqlite3_bind_value(target, column + 1, sqlite3_column_value(source, column));
    Error *err = sqlite3_step(target) == SQLITE_DONE ? NULL : last_error(to);
    sqlite3_reset(target);
    return err;
}

Error *database_copy(Database *to, const char *insert, Database *from, const char *select, const char *types,
                     ...) {
    sqlite3_stmt *target = compile(to, insert);
    if (!target)
        return last_error(to);
    va_list values;
    va_start(values, types);
    Rows source = select_with(from, select, types, values);
    va_end(values);
    while (rows_next(&source))
        source.err = copy_row(source.row, to, target);
    return rows_end(&source);
}

Error *database_begin(Database *db) {
    return database_query(db, NULL, "BEGIN", "");
}

Error *database_commit(Database *db) {
    return database_query(db, NULL, "COMMIT", "");
}

void database_roll_back(Database *db) {
    if (!sqlite3_get_autocommit(db->sqlite))
        error_free(database_query(db, NULL, "ROLLBACK", ""));
}

Error *database_run_script(Database *db, const char *sql) {
    return sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL) == SQLITE_OK ? NULL : last_error(db);
}

Error *database_begin_read(Database *db) {
    read_gate_enter(&db->writer->gate);
    return database_begin(db);
}

bool database_end_read(Database *db) {
    database_roll_back(db);
    return read_gate_leave(&db->writer->gate);
}

/* The gate is closed, and no reader is left. */
static Error *checkpoint(Database *db, int mode) {
    Error *err = sqlite3_wal_checkpoint_v2(db->sqlite, NULL, mode, NULL, NULL) ? last_error(db) : NULL;
    db->log_pages = 0;
    read_gate_open(&db->gate);
    return err;
}

Error *database_checkpoint(Database *db, bool truncates) {
    if (db->is_pinned)
        return NULL;
    read_gate_close(&db->gate, true);
    return checkpoint(db, truncates ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_PASSIVE);
}

/* One that fails loses nothing, and is due again after the next commit. */
void database_checkpoint_if_due(Database *db) {
    if (db->log_pages >= CHECKPOINT_PAGES && !db->is_pinned && read_gate_close(&db->gate, false))
        error_free(checkpoint(db, SQLITE_CHECKPOINT_PASSIVE));
}

static int note_commit(void *self, sqlite3 *sqlite, const char *name, int log_pages) {
    Database *db = self;
    if (!text_is(name, "main"))
        return SQLITE_OK;
    db->log_pages = log_pages;
    if (!db->has_readers)
        database_checkpoint_if_due(db);
    return SQLITE_OK;
}

Error *database_pin(Database *db) {
    db->is_pinned = false;
    Error *err = database_checkpoint(db, true);
    db->is_pinned = true;
    return err;
}

void database_unpin(Database *db) {
    db->is_pinned = false;
}

bool database_is_pinned(const Database *db) {
    return db->is_pinned;
}

Error *database_skip_syncs(Database *db, bool skips) {
    if (skips == db->skips_syncs)
        return NULL;
    Error *err = database_run_script(db, skips ? "PRAGMA synchronous = NORMAL" : "PRAGMA synchronous = FULL");
    if (!err)
        db->skips_syncs = skips;
    return err;
}

Error *database_check_pages(Database *db, uint32_t *last, uint32_t count) {
    if (db->has_lost_commits)
        return error_remedy(
            database_damaged(db->schema, "its write-ahead log is broken, and the last commits are lost"),
            "swarmctl restart AGENT, to go on from what is left; or swarmctl restore --replace BACKUP");
    if (!blank_page_find(db->sqlite, last, count))
        return NULL;
    /* A checkpoint that was cut short leaves blank pages too, which the next one fills. */
    Error *err = database_checkpoint(db, true);
    uint32_t page = err ? 0 : blank_page_find(db->sqlite, last, count);
    AUTO(char) how = xformat("page %u holds only zeros", page);
    return page ? database_damaged(db->schema, how) : err;
}

static Error *read_format(Database *db, size_t *format) {
    AUTO(json_t) rows = NULL;
    Error *err = database_query(db, &rows, "SELECT * FROM pragma_user_version, pragma_application_id", "");
    if (err)
        return err;
    const json_t *row = json_array_get(rows, 0);
    *format = (size_t)jint(row, "user_version");
    if (*format && jint(row, "application_id") != db->schema->application_id)
        return error_new(ERR_INVALID, "it is not an agent's %s", db->schema->noun);
    if (*format > db->schema->format)
        return error_remedy(error_new(ERR_INVALID, "it has format %zu, and this version reads up to %zu",
                                      *format, db->schema->format),
                            "upgrade swarmctl");
    return NULL;
}

void database_release_memory(Database *db) {
    codec_clear(&db->codec);
    sqlite3_db_release_memory(db->sqlite);
}

Codec *database_codec(Database *db) {
    return &db->codec;
}

size_t database_format(const Database *db) {
    return db->format;
}

bool database_has_lost_commits(const Database *db) {
    return db->has_lost_commits;
}

static Error *create_tables(Database *db) {
    const Schema *schema = db->schema;
    AUTO_BUF script = {0};
    buf_puts(&script, "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL; BEGIN;");
    for (const char *const *tables = schema->tables; *tables; tables++)
        buf_puts(&script, *tables);
    buf_printf(&script, "PRAGMA user_version = %zu; PRAGMA application_id = %d; COMMIT", schema->format,
               schema->application_id);
    db->format = schema->format;
    return database_run_script(db, script.data);
}

/* Before SQLite opens it, which would delete the log of an empty file. */
static Error *check_present(const Database *db, const char *path) {
    struct stat about;
    if (stat(path, &about) < 0)
        return errno == ENOENT ? database_damaged(db->schema, "the file is missing") : NULL;
    return about.st_size ? NULL : database_damaged(db->schema, "the file is empty");
}

static Error *connect_to(Database *db, const char *path, int flags) {
    /* A reader too opens it for writing, as "unix-excl" would otherwise lock in the usual way. */
    if (sqlite3_open_v2(path, &db->sqlite, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX | flags, "unix-excl"))
        return last_error(db);
    sqlite3_busy_timeout(db->sqlite, LOCK_WAIT_MS); /* the daemon before us may still be exiting */
    gap_eraser_install(&db->eraser, db->sqlite);
    text_search_register(db->sqlite);
    return NULL;
}

/* 0 if there is no such file. */
static ino_t inode_of(const char *path) {
    struct stat about;
    return stat(path, &about) == 0 ? about.st_ino : 0;
}

/* A power cut may keep a commit and lose an earlier one, if that was not synced. */
static bool has_lost_commits(const Database *db) {
    if (!log_has_lost_commits(db->log_path))
        return false;
    if (!db->schema->has_unsynced_writes || !log_is_from_earlier_boot(db->log_path))
        return true;
    log_warn(NULL, "the last commits of the %s are lost, as after a power cut", db->schema->noun);
    return false;
}

static Error *open_writer(Database *db, const char *path, bool may_be_new) {
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    Error *err = may_be_new ? NULL : check_present(db, path);
    err = err ?: connect_to(db, path, SQLITE_OPEN_CREATE)
              ?: database_run_script(db, "PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY; PRAGMA secure_delete = ON;"
                                         "PRAGMA cache_size = -512; PRAGMA journal_size_limit = 8388608")
              ?: read_format(db, &db->format);
    if (err)
        return err;
    db->path = xstrdup(sqlite3_db_filename(db->sqlite, "main"));
    db->log_path = xformat("%s-wal", db->path);
    db->inode = inode_of(db->path);
    db->has_lost_commits = has_lost_commits(db);
    sqlite3_wal_hook(db->sqlite, note_commit, db);
    if (db->format)
        return database_run_script(db, "PRAGMA journal_mode = WAL");
    return may_be_new ? create_tables(db) : database_damaged(db->schema, "the file has no tables");
}

Error *database_open(const Schema *schema, const char *path, bool may_be_new, Database **out) {
    AUTO(Database) db = xalloc(sizeof *db);
    *db = (Database){.schema = schema, .gate = READ_GATE_INIT};
    Error *err = open_writer(db, path, may_be_new);
    if (!err)
        *out = MOVE(db);
    return err;
}

void database_allow_readers(Database *writer) {
    writer->has_readers = true;
}

Error *database_open_reader(Database *writer, Database **out) {
    if (inode_of(writer->path) != writer->inode || !inode_of(writer->log_path))
        return error_new(ERR_NOT_FOUND, "the %s has been moved", writer->schema->noun);
    AUTO(Database) db = xalloc(sizeof *db);
    *db = (Database){.schema = writer->schema, .writer = writer};
    Error *err = connect_to(db, writer->path, 0);
    if (err)
        return err;
    sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    /* Reading the version opens the log, so that no read can fail for lack of a descriptor. */
    err = database_run_script(db, "PRAGMA query_only = ON; PRAGMA temp_store = MEMORY;"
                                  "PRAGMA cache_size = -128; PRAGMA user_version");
    if (!err)
        *out = MOVE(db);
    return err;
}

void database_close(Database *db) {
    if (!db)
        return;
    const Prepared *all = (const Prepared *)db->prepared.data;
    for (size_t i = 0; i < db->prepared.length / sizeof *all; i++)
        sqlite3_finalize(all[i].compiled);
    buf_clear(&db->prepared);
    codec_clear(&db->codec);
    sqlite3_close(db->sqlite);
    free(db->path);
    free(db->log_path);
    free(db);
}
