/* The SQLite connection behind the journal. Once it is open, only the journal's thread uses it. */
#pragma once

#include "lib/base/base.h"

/* A statement with its values packed by statement_pack(). */
typedef struct {
    const char *sql, *types;
    Buf values;
} Statement;

void statement_pack(Statement *statement, const char *sql, const char *types, va_list values);

/* Creates or migrates the file. Refuses, untouched, one from a newer version or in use by another daemon.
 * Unless it `may_be_new`, a missing or empty one is damaged. */
MUST_USE Error *database_open(const char *path, bool may_be_new);
void database_close(void);

/* An error with the code JOURNAL_DAMAGED, which any function here may give. */
MAKES_ERROR Error *database_damaged(const char *how);
/* Between transactions: looks for damage as blank_page_find() does. */
MUST_USE Error *database_check_pages(uint32_t *last, uint32_t count);

/* `rows` may be NULL. The disk's faults are ERR_STORAGE. */
MUST_USE Error *database_run(const Statement *statement, json_t **rows);
MUST_USE Error *database_run_script(const char *sql);
bool database_only_reads(const Statement *statement);
MUST_USE Error *database_begin(void);
MUST_USE Error *database_commit(void);
void database_roll_back(void);

/* Brings the main file up to date and keeps it so, for copying: until it is unpinned, commits only grow the
 * log. */
MUST_USE Error *database_pin(void);
MUST_USE Error *database_unpin(void);
