/* The index of a collection of documents: a SQLite file of its own, apart from the journal. These functions
 * block, so only the tool host calls them. Several of its processes may have one index open at once.
 *
 * The index holds nothing that cannot be made again from the documents. So a function that finds it damaged
 * removes the file, as well as failing. */
#pragma once

#include "lib/spec/lists.h"

typedef struct RagIndex RagIndex;

/* Creates the file and its folder if need be. */
MUST_USE Error *rag_index_open(const char *path, RagIndex **out);
/* Drops what is not committed. Accepts NULL. */
void rag_index_close(RagIndex *index);
DEFINE_AUTO(RagIndex, rag_index_close)

MUST_USE Error *rag_index_begin(RagIndex *index);
MUST_USE Error *rag_index_commit(RagIndex *index);

typedef struct {
    const char *path;
    const char *stamp; /* changes whenever the file does */
    const char *fault; /* why it could not be read, or NULL */
    int64_t modified_ms;
} RagDocument;

/* Adds each document's path and stamp to the object `stamps`. */
MUST_USE Error *rag_index_list_stamps(RagIndex *index, json_t *stamps);
/* Adds each document's fault to the array `faults`. */
MUST_USE Error *rag_index_list_faults(RagIndex *index, json_t *faults);
/* `*id` is 0 if the index already has that path. */
MUST_USE Error *rag_index_add_document(RagIndex *index, const RagDocument *document, int64_t *id);
MUST_USE Error *rag_index_remove_document(RagIndex *index, const char *path);
/* A chunk with a `hash` is found by the vector under that hash. One with NULL is found by its words. */
MUST_USE Error *rag_index_add_chunk(RagIndex *index, int64_t document, const char *hash, const char *text);
/* Removes the vectors and summaries that no chunk refers to. */
MUST_USE Error *rag_index_remove_unused(RagIndex *index);

typedef struct {
    int64_t id;
    int64_t position; /* among its document's chunks, from 0 */
    char *hash, *text, *path;
    char *summary; /* may be NULL */
} RagChunk;
typedef LIST_OF(RagChunk) RagChunks;

MUST_USE Error *rag_index_lacks_vectors(RagIndex *index, bool *out);
/* Appends up to `count` chunks that have no vector and an id above `after`. The caller frees them, also after
 * a failure. */
MUST_USE Error *rag_index_list_pending(RagIndex *index, int64_t after, int64_t count, RagChunks *out);
MUST_USE Error *rag_index_add_summary(RagIndex *index, const char *hash, const char *summary);
/* `vector` holds floats. */
MUST_USE Error *rag_index_add_vector(RagIndex *index, const char *hash, const Buf *vector);

typedef struct {
    char *path, *text;
    int64_t modified_ms;
    double score; /* at most 1 */
} RagHit;
typedef LIST_OF(RagHit) RagHits;

typedef struct {
    const char *text;
    double k1, b; /* BM25's parameters */
    int64_t limit;
} RagWordQuery;

typedef struct {
    const Buf *vector;
    bool by_distance; /* Euclidean, in place of the cosine */
    int64_t limit;
} RagVectorQuery;

/* These append the best chunks, best first. The caller frees them, also after a failure. */
MUST_USE Error *rag_search_words(RagIndex *index, const RagWordQuery *query, RagHits *out);
MUST_USE Error *rag_search_vectors(RagIndex *index, const RagVectorQuery *query, RagHits *out);
