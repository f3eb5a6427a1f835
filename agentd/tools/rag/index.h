/* One strategy's index: a SQLite file in the tools' home. Only the tool host opens it, so that reading and
 * indexing documents costs the daemon's loop and journal nothing.
 *
 * Every method's params are a strategy's `index`, which is
 *   {type, family, recipe,         the file's name; a new recipe replaces the others of its family
 *    docs: [{path, pattern?}], project, respect_vcs, outer_ignores, chunking, limit, threshold?, whole, …}
 * A hit is {path, modified, text, score}, and the best comes first. */
#pragma once

#include <sqlite3.h>

#include "agentd/toolhost/toolhost.h"

/* Brings the index in line with the documents. Gives {documents, read, skipped: [why], needs_vectors}. */
extern const HostMethod rag_scan_method;
/* With `query`; gives hits. */
extern const HostMethod rag_bm25_method;
/* With `after` and `count`; gives [{id, hash, text, path, place, summary?}], the next chunks that have no
 * vector. */
extern const HostMethod rag_pending_method;
/* Keeps a `summary` for the chunks with this `hash`. */
extern const HostMethod rag_summary_method;
/* These take the provider's reply on their input. The first has `hashes` and gives {tokens}; the second
 * gives {tokens, hits}. */
extern const HostMethod rag_store_method, rag_nearest_method;

DEFINE_AUTO(sqlite3, sqlite3_close_v2)
DEFINE_AUTO(sqlite3_stmt, sqlite3_finalize)

MUST_USE Error *index_open(const json_t *params, sqlite3 **db);
void index_remove_others(const json_t *params);
/* NULL unless `code` is a fault. A damaged index is removed, so that the next scan makes it again. */
MUST_USE Error *index_check(sqlite3 *db, int code);
MUST_USE Error *index_run(sqlite3 *db, const char *sql);
MUST_USE Error *index_prepare(sqlite3 *db, const char *sql, sqlite3_stmt **statement);
/* Runs a statement that gives no rows, and readies it for the next use. */
MUST_USE Error *index_step(sqlite3_stmt *statement);
const char *index_text(sqlite3_stmt *statement, int column);

/* A document's path as a model is shown it: from the project's folder, if it is in there. Borrowed. */
const char *index_shown_path(const json_t *params, const char *path);
/* Adds a chunk to `hits`, unless its score is under the threshold. */
MUST_USE Error *index_add_hit(sqlite3 *db, const json_t *params, int64_t chunk, double score, json_t *hits);
/* A document's text as UTF-8, with plain line ends. */
MUST_USE Error *index_read_document(const char *path, Buf *text);
/* Puts spaces around each character of the scripts that are written without any, so that it is a word. */
void index_add_spaced(Buf *out, const char *text);
