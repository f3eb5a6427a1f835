/* One SQLite connection, used synchronously and by one thread at a time. Private to agentd/store. */
#pragma once

#include "agentd/store/compression.h"
#include "agentd/store/schema.h"
#include "lib/base/base.h"

typedef struct Database Database;

/* `sql` is a string constant, as compiled statements are cached by its address. `types` has a letter for each
 * value:   s  text, or NULL      i  int64_t      f  double      j  a json_t *, stored as its text, or NULL
 *          b  bytes, as a pointer and a size_t */
typedef struct {
    const char *sql, *types;
    Buf values;
} Statement;

/* Copies the values. */
void statement_pack(Statement *statement, const char *sql, const char *types, va_list values);

/* Creates the file, or opens it in whatever format it has. Refuses, untouched, one from a newer version or in
 * use by another daemon. Unless it `may_be_new`, a missing or empty one is damaged. */
MUST_USE Error *database_open(const Schema *schema, const char *path, bool may_be_new, Database **out);
/* From now on, the writer leaves checkpoints to database_checkpoint_if_due(). */
void database_allow_readers(Database *writer);
/* After that, from any thread: another connection to the same file, which only reads. It must be closed
 * before `writer`. */
MUST_USE Error *database_open_reader(Database *writer, Database **out);
/* Accepts NULL. */
void database_close(Database *db);
DEFINE_AUTO(Database, database_close)

/* Between transactions: drops its caches. */
void database_release_memory(Database *db);
/* For the thread that uses this connection. */
Codec *database_codec(Database *db);
/* The format that the file had when it was opened. */
size_t database_format(const Database *db);

/* Whether damage to the write-ahead log had cost it commits when it was opened. database_check_pages()
 * reports that. */
bool database_has_lost_commits(const Database *db);

/* An error with the code JOURNAL_DAMAGED, which any function here may give. */
MAKES_ERROR Error *database_damaged(const Schema *schema, const char *how);
bool database_is_damage(const Error *err);
/* Like database_damaged(), for one record that makes no sense. It fails that statement alone. */
MAKES_ERROR Error *database_unreadable(const Database *db);
/* Between transactions: looks for damage as blank_page_find() does. */
MUST_USE Error *database_check_pages(Database *db, uint32_t *last, uint32_t count);

/* `rows`, unless NULL, gets an array of objects. A column whose name ends in "_json" is parsed, and loses
 * that ending. The disk's faults are ERR_STORAGE. */
MUST_USE Error *database_run(Database *db, const Statement *statement, json_t **rows);
MUST_USE Error *database_query(Database *db, json_t **rows, const char *sql, const char *types, ...);
/* The first column of the first row; 0 if there is none, or it is NULL. */
MUST_USE Error *database_integer(Database *db, int64_t *out, const char *sql, const char *types, ...);
MUST_USE Error *database_run_script(Database *db, const char *sql);
/* The rowid of the last INSERT. */
int64_t database_last_id(Database *db);
bool database_only_reads(Database *db, const Statement *statement);
/* Runs `insert` on `to` for each row that `select` gives on `from`, with the row's columns as its values. */
MUST_USE Error *database_copy(Database *to, const char *insert, Database *from, const char *select,
                              const char *types, ...);
/* Between transactions. While it is on, a power cut may undo the last commits, but cannot damage the file. */
MUST_USE Error *database_skip_syncs(Database *db, bool skips);
MUST_USE Error *database_begin(Database *db);
MUST_USE Error *database_commit(Database *db);
void database_roll_back(Database *db);

/* A statement's rows, one at a time, for what must not be read whole or as JSON:
 *
 *     Rows rows = database_select(db, "SELECT …", "");
 *     while (rows_next(&rows))
 *         rows.err = use(sqlite3_column_int64(rows.row, 0));
 *     return rows_end(&rows); */
typedef struct {
    Database *db;
    struct sqlite3_stmt *row;
    Error *err; /* ends the rows */
    Buf values;
} Rows;
MUST_USE Rows database_select(Database *db, const char *sql, const char *types, ...);
bool rows_next(Rows *rows);
MUST_USE Error *rows_end(Rows *rows);

/* A reader's transaction. End it even if it could not begin. The end says whether the writer has put off a
 * checkpoint for this reader, and must now be woken. */
MUST_USE Error *database_begin_read(Database *db);
MUST_USE bool database_end_read(Database *db);

/* Between transactions, these copy the write-ahead log to the main file, unless that is pinned. */
/* It waits for the reads in progress. */
MUST_USE Error *database_checkpoint(Database *db, bool truncates);
/* Only if the log is long. It never waits: if a read is in progress, it holds back further ones until it is
 * called again. */
void database_checkpoint_if_due(Database *db);

/* Brings the main file up to date and keeps it so, for copying: until it is unpinned, commits only grow the
 * write-ahead log. */
MUST_USE Error *database_pin(Database *db);
void database_unpin(Database *db);
bool database_is_pinned(const Database *db);
