/* What rag_index.c and rag_search.c share. */
#pragma once

#include <sqlite3.h>

#include "agentd/store/rag_index.h"

typedef struct {
    const char *sql;
    sqlite3_stmt *statement;
} RagStatement;

struct RagIndex {
    sqlite3 *db;
    LIST_OF(RagStatement) statements; /* prepared once, and found by the address of their SQL */
};

/* NULL unless `code` is a fault. */
MUST_USE Error *rag_check(RagIndex *index, int code);

/* Called for each row of a query. */
typedef Error *RagRowReader(sqlite3_stmt *row, void *user);
/* Runs one statement, a string constant. `types` has a letter for each value: `i` for an int64_t, `s` for a
 * text or NULL, and `b` for a `const Buf *`. `read` may be NULL. */
MUST_USE Error *rag_query(RagIndex *index, RagRowReader *read, void *user, const char *sql, const char *types,
                          ...);
/* A copy of the column or NULL. The caller frees it. */
MUST_USE char *rag_column_text(sqlite3_stmt *row, int column);

/* Puts spaces around each character of the scripts that are written without any, so that it is a word. */
void rag_add_spaced(Buf *out, const char *text);
