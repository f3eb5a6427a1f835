/* One SQLite connection, used synchronously and by one thread at a time. Private to agentd/store. */
#pragma once

#include "agentd/store/schema.h"
#include "lib/base/base.h"

typedef struct Database Database;

/* `sql` is a string constant, as compiled statements are cached by its address. `types` has a letter for each
 * value:   s  text, or NULL      i  int64_t      f  double      j  a json_t *, stored as its text, or NULL */
typedef struct {
    const char *sql, *types;
    Buf values;
} Statement;

/* Copies the values. */
void statement_pack(Statement *statement, const char *sql, const char *types, va_list values);

/* Creates or migrates the file. Refuses, untouched, one from a newer version or in use by another daemon.
 * Unless it `may_be_new`, a missing or empty one is damaged. */
MUST_USE Error *database_open(const Schema *schema, const char *path, bool may_be_new, Database **out);
/* Accepts NULL. */
void database_close(Database *db);
DEFINE_AUTO(Database, database_close)

/* An error with the code JOURNAL_DAMAGED, which any function here may give. */
MAKES_ERROR Error *database_damaged(const Schema *schema, const char *how);
/* Between transactions: looks for damage as blank_page_find() does. */
MUST_USE Error *database_check_pages(Database *db, uint32_t *last, uint32_t count);

/* `rows`, unless NULL, gets an array of objects. A column whose name ends in "_json" is parsed, and loses
 * that ending. The disk's faults are ERR_STORAGE. */
MUST_USE Error *database_run(Database *db, const Statement *statement, json_t **rows);
MUST_USE Error *database_query(Database *db, json_t **rows, const char *sql, const char *types, ...);
MUST_USE Error *database_run_script(Database *db, const char *sql);
bool database_only_reads(Database *db, const Statement *statement);
/* Runs `insert` on `to` for each row that `select` gives on `from`, with the row's columns as its values. */
MUST_USE Error *database_copy(Database *to, const char *insert, Database *from, const char *select,
                              const char *types, ...);
/* Between transactions. While it is on, a power cut may undo the last commits, but cannot damage the file. */
MUST_USE Error *database_skip_syncs(Database *db, bool skips);
MUST_USE Error *database_begin(Database *db);
MUST_USE Error *database_commit(Database *db);
void database_roll_back(Database *db);

/* Brings the main file up to date and keeps it so, for copying: until it is unpinned, commits only grow the
 * write-ahead log. */
MUST_USE Error *database_pin(Database *db);
MUST_USE Error *database_unpin(Database *db);
