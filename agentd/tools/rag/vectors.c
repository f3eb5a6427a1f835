/* Keeps embeddings, and finds the nearest by looking at them all. */
#include <math.h>

#include "agentd/tools/rag/index.h"
#include "lib/base/file.h"

#define REPLY_LIMIT (256 * MIB)

static const char pending_query[] =
    "SELECT chunks.id, chunks.hash, text, path, summary,"
    "       chunks.id - (SELECT min(id) FROM chunks AS first WHERE first.document = chunks.document) "
    "FROM chunks CROSS JOIN documents ON documents.id = document LEFT JOIN summaries USING (hash) "
    "WHERE chunks.id > ? AND chunks.hash NOT IN (SELECT hash FROM vectors) ORDER BY chunks.id LIMIT ?";

static json_t *pending_chunk(const json_t *params, sqlite3_stmt *row) {
    return json_pack("{s:I, s:o, s:o, s:o, s:o, s:I}", "id", sqlite3_column_int64(row, 0), "hash",
                     json_text(index_text(row, 1)), "text", json_text(index_text(row, 2)), "path",
                     json_text(index_shown_path(params, index_text(row, 3))), "summary",
                     json_text(index_text(row, 4)), "place", sqlite3_column_int64(row, 5));
}

static Error *list_pending(const json_t *params, json_t **result) {
    AUTO(sqlite3) db = NULL;
    AUTO(sqlite3_stmt) rows = NULL;
    AUTO(json_t) chunks = json_array();
    Error *err = index_open(params, &db)
        ?: index_prepare(db, pending_query, &rows)
        ?: index_check(db, sqlite3_bind_int64(rows, 1, jint(params, "after")) ?: sqlite3_bind_int64(rows, 2, jint(params, "count")));
    while (!err && sqlite3_step(rows) == SQLITE_ROW)
        json_array_append_new(chunks, pending_chunk(params, rows));
    err = err ?: index_check(db, sqlite3_reset(rows));
    if (!err)
        *result = MOVE(chunks);
    return err;
}

static Error *keep_summary(const json_t *params, json_t **result) {
    AUTO(sqlite3) db = NULL;
    AUTO(sqlite3_stmt) insert = NULL;
    Error *err = index_open(params, &db)
                     ?: index_prepare(db, "INSERT OR IGNORE INTO summaries VALUES (?, ?)", &insert);
    if (err)
        return err;
    sqlite3_bind_text(insert, 1, jstr(params, "hash"), -1, SQLITE_STATIC);
    sqlite3_bind_text(insert, 2, jstr(params, "summary"), -1, SQLITE_STATIC);
    return index_step(insert);
}

/* Gives {vectors, tokens?} from OpenAI's form, whose items say their place, or from Gemini's. */
static Error *read_reply(const json_t *params, size_t count, json_t **out) {
    AUTO_BUF text = {0};
    AUTO(json_t) reply = NULL;
    Error *err = fd_read_all(STDIN_FILENO, "the reply", REPLY_LIMIT, &text)
                     ?: json_parse(buf_text(&text), text.length, &reply);
    AUTO(json_t) vectors = json_array();
    while (json_array_size(vectors) < count)
        json_array_append_new(vectors, json_null());
    EACH_ITEM(jget(reply, "data") ?: jget(reply, "embeddings"), item)
        json_array_set(vectors, (size_t)jint_or(item, "index", (int64_t)item_index),
                       jget(item, "embedding") ?: jget(item, "values"));
    size_t wanted = (size_t)jint(params, "vector_dimensions");
    EACH_ITEM(vectors, vector) {
        if (!err && !json_array_size(vector))
            err = error_new(ERR_FAILED, "it lacks an embedding");
        EACH_ITEM(vector, number)
            if (!err && !json_is_number(number))
                err = error_new(ERR_FAILED, "an embedding holds something that is not a number");
        if (!err && wanted && json_array_size(vector) != wanted)
            err = error_new(ERR_FAILED, "its embeddings have %zu dimensions, and vector_dimensions is %zu",
                            json_array_size(vector), wanted);
    }
    if (!err)
        *out = json_pack("{s:O, s:O*}", "vectors", vectors, "tokens",
                         jget(jget(reply, "usage"), "prompt_tokens"));
    return error_wrap(err, "read the embedding model's reply");
}

static Buf floats_of(const json_t *vector) {
    Buf floats = {0};
    EACH_ITEM(vector, number)
        buf_add(&floats, &(float){(float)json_number_value(number)}, sizeof(float));
    return floats;
}

static Error *store(const json_t *params, json_t **result) {
    const json_t *hashes = jget(params, "hashes");
    AUTO(json_t) reply = NULL;
    AUTO(sqlite3) db = NULL;
    AUTO(sqlite3_stmt) insert = NULL;
    Error *err = read_reply(params, json_array_size(hashes), &reply) ?: index_open(params, &db)
        ?: index_run(db, "BEGIN IMMEDIATE") ?: index_prepare(db, "INSERT OR IGNORE INTO vectors VALUES (?, ?)", &insert);
    EACH_ITEM(err ? NULL : jget(reply, "vectors"), vector) {
        AUTO_BUF floats = floats_of(vector);
        sqlite3_bind_text(insert, 1, json_string_value(json_array_get(hashes, vector_index)), -1,
                          SQLITE_STATIC);
        sqlite3_bind_blob64(insert, 2, floats.data, floats.length, SQLITE_STATIC);
        err = err ?: index_step(insert);
    }
    err = err ?: index_run(db, "COMMIT");
    if (!err)
        *result = json_pack("{s:O*}", "tokens", jget(reply, "tokens"));
    return err;
}

typedef struct {
    Buf vector;
    bool by_distance;
} Target;

static void similarity(sqlite3_context *out, int count, sqlite3_value **values) {
    const Target *target = sqlite3_user_data(out);
    const char *stored = sqlite3_value_blob(values[0]);
    if ((size_t)sqlite3_value_bytes(values[0]) != target->vector.length) {
        sqlite3_result_error(out, "the model's embeddings have changed in size; state vector_dimensions", -1);
        return;
    }
    double product = 0, square_a = 0, square_b = 0;
    for (size_t at = 0; at < target->vector.length; at += sizeof(float)) {
        float a, b;
        memcpy(&a, target->vector.data + at, sizeof a);
        memcpy(&b, stored + at, sizeof b);
        product += a * b;
        square_a += a * a;
        square_b += b * b;
    }
    double score = target->by_distance ? 1 / (1 + sqrt(fmax(square_a + square_b - 2 * product, 0)))
                                       : product / sqrt(square_a * square_b);
    sqlite3_result_double(out, isfinite(score) ? score : 0);
}

static Error *add_nearest(const json_t *params, const json_t *vector, json_t *hits) {
    AUTO_BUF floats = floats_of(vector);
    Target target = {floats, jstr_is(params, "similarity_metric", "euclidean")};
    AUTO(sqlite3) db = NULL;
    AUTO(sqlite3_stmt) best = NULL;
    Error *err = index_open(params, &db)
        ?: index_check(db, sqlite3_create_function(db, "similarity", 1, SQLITE_UTF8, &target, similarity, NULL, NULL))
        ?: index_prepare(db, "SELECT id, similarity(vector) FROM vectors CROSS JOIN chunks USING (hash) ORDER BY 2 DESC LIMIT ?", &best)
        ?: index_check(db, sqlite3_bind_int64(best, 1, jint(params, "limit")));
    while (!err && sqlite3_step(best) == SQLITE_ROW)
        err = index_add_hit(db, params, sqlite3_column_int64(best, 0), sqlite3_column_double(best, 1), hits);
    return err ?: index_check(db, sqlite3_reset(best));
}

static Error *find_nearest(const json_t *params, json_t **result) {
    AUTO(json_t) reply = NULL;
    AUTO(json_t) hits = json_array();
    Error *err =
        read_reply(params, 1, &reply) ?: add_nearest(params, json_array_get(jget(reply, "vectors"), 0), hits);
    if (!err)
        *result = json_pack("{s:O*, s:O}", "tokens", jget(reply, "tokens"), "hits", hits);
    return err;
}

const HostMethod rag_pending_method = {"rag.pending", list_pending}, rag_store_method = {"rag.store", store},
                 rag_nearest_method = {"rag.nearest", find_nearest},
                 rag_summary_method = {"rag.summary", keep_summary};
TABLE_ROW(host_methods, rag_summary_method);
TABLE_ROW(host_methods, rag_pending_method);
TABLE_ROW(host_methods, rag_store_method);
TABLE_ROW(host_methods, rag_nearest_method);
