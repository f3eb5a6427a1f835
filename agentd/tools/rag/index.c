#include "agentd/tools/rag/index.h"

#include <glob.h>
#include <math.h>

#include "agentd/tools/files/text_file.h"

#define DOCUMENT_LIMIT (64 * MIB)

ROW_TABLE(scan_report_table, ScanReport, "Scan report",
          ROW_INT(ScanReport, documents, "How many the index has."),
          ROW_INT(ScanReport, read, "How many were new or changed."),
          ROW_TEXTS(ScanReport, skipped, "Why some are left out."),
          ROW_FLAG(ScanReport, needs_vectors, "Some chunks are still to be embedded."));

static ROW_TABLE(chunk_table, RagChunk, "Chunk", ROW_INT(RagChunk, id, "Its row."),
                 ROW_INT(RagChunk, position, "In its document."),
                 ROW_TEXT(RagChunk, hash, "Its vector's key.", .required = true),
                 ROW_TEXT(RagChunk, text, "What it says.", .required = true),
                 ROW_TEXT(RagChunk, path, "Its document's.", .required = true),
                 ROW_TEXT(RagChunk, summary, "Embedded in place of the text."));

ROW_TABLE(pending_chunks_table, PendingChunks, "Pending chunks",
          ROW_LIST(PendingChunks, chunks, chunk_table, "By id."));

ROW_TABLE(hit_table, RagHit, "Hit", ROW_TEXT(RagHit, path, "Its document's.", .required = true),
          ROW_TEXT(RagHit, text, "The passage.", .required = true),
          ROW_INT(RagHit, modified_ms, "When the document changed.", .min = -INFINITY),
          ROW_REAL(RagHit, score, "Higher is better.", .min = -INFINITY));

OPTIONS_TABLE(found_hits_table, FoundHits, ROW_LIST(FoundHits, hits, hit_table, "The best first."));

json_t *index_params(const IndexOptions *options, json_t *more) {
    jset(more, "index", rows_write(&index_options_table, options));
    return more;
}

static char *file_of(const Index *index, const char *recipe) {
    return xformat("%s/rag/%s-%s.db", getenv("HOME") ?: "/tmp", index->options.family, recipe);
}

Error *index_open(const json_t *params, Index *index) {
    Error *err = rows_read(&index_options_table, jget(params, "index"), &index->options);
    AUTO(char) path = err ? NULL : file_of(index, index->options.recipe);
    return err ?: rag_index_open(path, &index->store);
}

void index_close(Index *index) {
    rag_index_close(MOVE(index->store));
    rows_clear(&index_options_table, &index->options);
}

void index_remove_others(const Index *index) {
    AUTO(char) own = file_of(index, index->options.recipe);
    AUTO(char) pattern = file_of(index, "*");
    __attribute__((cleanup(globfree))) glob_t found = {0};
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (!text_is(found.gl_pathv[i], own))
            unlink(found.gl_pathv[i]);
}

Error *index_read_document(const char *path, Buf *text) {
    AUTO_TEXT_FILE file = {0};
    Error *err = text_file_read(&file, path, path, DOCUMENT_LIMIT);
    if (err)
        return err;
    AUTO_BUF raw = {0};
    buf_add(&raw, file.text, file.length);
    text_file_clear(&file);
    if (text_after(buf_text(&raw), "%PDF-"))
        return error_new(ERR_INVALID, "%s is a PDF file, not text", path);
    size_t kept = 0;
    for (size_t i = 0; i < raw.length; i++)
        if (raw.data[i] && (raw.data[i] != '\r' || raw.data[i + 1] != '\n'))
            raw.data[kept++] = raw.data[i];
    text_add_repaired(text, buf_text(&raw), kept);
    return NULL;
}

void index_show_path(const Index *index, char **path) {
    AUTO(char) whole = *path;
    *path = xstrdup(text_after(text_after(whole, index->options.project), "/") ?: whole);
}

static void widen_to_document(RagHit *hit) {
    AUTO_BUF whole = {0};
    error_free(index_read_document(hit->path, &whole)); /* if it has just gone, the chunk will do */
    if (!whole.length)
        return;
    free(hit->text);
    hit->text = buf_take(&whole);
}

Error *index_report_hits(const Index *index, Error *err, FoundHits *found, json_t **result) {
    FoundHits good = {{found->hits.items, 0}};
    EACH_OF(found->hits, hit) {
        if (err || hit->score < index->options.threshold)
            break;
        if (index->options.whole)
            widen_to_document(hit);
        index_show_path(index, &hit->path);
        good.hits.count++;
    }
    if (!err)
        *result = rows_write(&found_hits_table, &good);
    rows_clear(&found_hits_table, found);
    return err;
}

static Error *search_words(const json_t *params, json_t **result) {
    AUTO_INDEX index = {0};
    FoundHits found = {0};
    Error *err = index_open(params, &index);
    RagWordQuery query = {jstr_or(params, "query", ""), index.options.k1, index.options.b,
                          index.options.limit};
    return index_report_hits(&index, err ?: rag_search_words(index.store, &query, &found.hits), &found,
                             result);
}

const HostMethod rag_bm25_method = {"rag.bm25", search_words};
TABLE_ROW(host_methods, rag_bm25_method);
