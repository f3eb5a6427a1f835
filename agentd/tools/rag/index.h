/* The tool host's methods on one strategy's index, which is a file in the tools' home. Only the tool host
 * opens it, so that reading and indexing documents costs the daemon's loop and journal nothing. */
#pragma once

#include "agentd/store/rag_index.h"
#include "agentd/toolhost/toolhost.h"
#include "agentd/tools/rag/options.h"

/* What the methods give. Each crosses from the tool host as JSON, by its table. */
typedef struct {
    int64_t documents, read;
    TextList skipped;
    bool needs_vectors;
} ScanReport;

typedef struct {
    RagChunks chunks;
} PendingChunks;

typedef struct {
    RagHits hits;
} FoundHits;

extern const RowTable scan_report_table, pending_chunks_table, found_hits_table, hit_table;

/* A method's params: `more`, which is taken, with the options added. The caller owns them. */
json_t *index_params(const IndexOptions *options, json_t *more);

/* With `is_first`. Brings the index in line with the documents, and gives a ScanReport. */
extern const HostMethod rag_scan_method;
/* With `query`; gives FoundHits. */
extern const HostMethod rag_bm25_method;
/* With `after` and `count`; gives PendingChunks, the next that have no vector. */
extern const HostMethod rag_pending_method;
/* Keeps a `summary` for the chunks with this `hash`. */
extern const HostMethod rag_summary_method;
/* These take the provider's reply on their input, and add its `tokens` to their result. The first keeps the
 * vectors under `hashes`; the second gives FoundHits. */
extern const HostMethod rag_store_method, rag_nearest_method;

/* The rest is for those methods. */

/* Starts zeroed. */
typedef struct {
    IndexOptions options;
    RagIndex *store;
} Index;

MUST_USE Error *index_open(const json_t *params, Index *index);
void index_close(Index *index);
#define AUTO_INDEX __attribute__((cleanup(index_close))) Index
/* Removes the files of this family's other recipes. */
void index_remove_others(const Index *index);

/* Replaces `*path` by what a model is shown: it is from the project's folder, if it is in there. */
void index_show_path(const Index *index, char **path);
/* Makes a method's result from a search that ended with `err`. Takes `err`, and clears `found`. */
MUST_USE Error *index_report_hits(const Index *index, Error *err, FoundHits *found, json_t **result);
/* A document's text as UTF-8, with plain line ends. */
MUST_USE Error *index_read_document(const char *path, Buf *text);
