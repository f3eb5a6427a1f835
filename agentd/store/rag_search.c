/* Searches an index. By words, FTS5 finds the chunks, and the scoring is ours, as its bm25() has k1 and b
 * built in. By vectors, every one is compared. */
#include <ctype.h>
#include <math.h>
#include <unictype.h>
#include <unistr.h>

#include "agentd/store/rag_sql.h"

enum { MAX_TERMS = 64, MAX_HITS = 1000 };

static const char common_words[] = " a an and are as at be but by can did do does for from had has have how "
                                   "i if in is it its me my of on or s so t that the their there these they "
                                   "this to was we were what when where which who why will with you ";

typedef struct {
    double k1, b, average_length, weights[MAX_TERMS];
    int terms;
    size_t wanted;
    double best[MAX_HITS]; /* the `wanted` highest scores so far, lowest first */
} Scoring;

static int count_row(const Fts5ExtensionApi *api, Fts5Context *row, void *count) {
    ++*(double *)count;
    return SQLITE_OK;
}

static void weigh_terms(Scoring *scoring, const Fts5ExtensionApi *api, Fts5Context *row) {
    sqlite3_int64 rows = 1, words = 1;
    api->xRowCount(row, &rows);
    api->xColumnTotalSize(row, 0, &words);
    scoring->average_length = (double)words / (double)rows;
    scoring->terms = api->xPhraseCount(row);
    for (int term = 0; term < scoring->terms; term++) {
        double with_term = 0;
        api->xQueryPhrase(row, term, &with_term, count_row);
        scoring->weights[term] = log(1 + ((double)rows - with_term + 0.5) / (with_term + 0.5));
    }
}

/* The mean over the query's terms, so that one threshold suits short and long queries. */
static double score_of(const Scoring *scoring, const int *times, int length) {
    double sum = 0, damping = scoring->k1 * (1 - scoring->b + scoring->b * length / scoring->average_length);
    for (int term = 0; term < scoring->terms; term++)
        if (times[term])
            sum += scoring->weights[term] * times[term] * (scoring->k1 + 1) / (times[term] + damping);
    return sum / scoring->terms;
}

static void note_score(Scoring *scoring, double score) {
    for (size_t at = 0; at < scoring->wanted && scoring->best[at] < score; at++) {
        if (at)
            scoring->best[at - 1] = scoring->best[at];
        scoring->best[at] = score;
    }
}

static void score_row(const Fts5ExtensionApi *api, Fts5Context *row, sqlite3_context *out, int count,
                      sqlite3_value **values) {
    Scoring *scoring = api->xUserData(row);
    if (!scoring->terms)
        weigh_terms(scoring, api, row);
    int times[MAX_TERMS] = {0}, length = 0;
    for (int term = 0; term < scoring->terms; term++) {
        Fts5PhraseIter positions;
        int column = -1, offset;
        for (api->xPhraseFirst(row, term, &positions, &column, &offset); column >= 0;
             api->xPhraseNext(row, &positions, &column, &offset))
            times[term]++;
    }
    /* Looking up its length is most of the cost, and is spared for a chunk that would lose at any length. */
    if (score_of(scoring, times, 0) >= scoring->best[0])
        api->xColumnSize(row, 0, &length);
    double score = score_of(scoring, times, length);
    note_score(scoring, score);
    sqlite3_result_double(out, score);
}

static Error *add_scoring(RagIndex *index, Scoring *scoring) {
    sqlite3_stmt *ask = NULL;
    fts5_api *api = NULL;
    int code = sqlite3_prepare_v2(index->db, "SELECT fts5(?)", -1, &ask, NULL);
    code = code ?: sqlite3_bind_pointer(ask, 1, (void *)&api, "fts5_api_ptr", NULL) ?: sqlite3_step(ask);
    Error *err = rag_check(index, code);
    sqlite3_finalize(ask);
    return err || !api ? err : rag_check(index, api->xCreateFunction(api, "score", scoring, score_row, NULL));
}

static size_t word_length(const char *text) {
    const uint8_t *end = (const uint8_t *)text;
    ucs4_t c;
    for (const uint8_t *next;
         (next = u8_next(&c, end)) && (uc_is_alnum(c) || uc_is_general_category(c, UC_MARK));)
        end = next;
    return (size_t)((const char *)end - text);
}

/* Each word in quotes, so that nothing in the query is FTS5's syntax. */
static void add_terms(Buf *match, const char *query, bool with_common_words) {
    AUTO(json_t) seen = json_object();
    for (size_t length; *query && json_object_size(seen) < MAX_TERMS; query += MAX(length, 1)) {
        length = word_length(query);
        AUTO(char) word = xformat(" %.*s ", (int)length, query);
        for (char *at = word; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        if (!length || jget(seen, word) || (!with_common_words && strstr(common_words, word)))
            continue;
        jset(seen, word, json_true());
        buf_printf(match, "%s\"%s\"", match->length ? " OR " : "", word);
    }
}

typedef struct {
    RagIndex *index;
    RagHits *hits;
    double score; /* of the chunk that is being read */
} Gathering;

static Error *read_hit(sqlite3_stmt *row, void *user) {
    Gathering *gathering = user;
    *LIST_ADD(*gathering->hits) = (RagHit){.path = rag_column_text(row, 0),
                                           .modified_ms = sqlite3_column_int64(row, 1),
                                           .text = rag_column_text(row, 2),
                                           .score = gathering->score};
    return NULL;
}

/* From a row with a chunk's id and its score. */
static Error *read_match(sqlite3_stmt *row, void *user) {
    Gathering *gathering = user;
    gathering->score = MIN(sqlite3_column_double(row, 1), 1);
    return rag_query(gathering->index, read_hit, gathering,
                     "SELECT path, modified_ms, text FROM chunks, documents "
                     "WHERE chunks.id = ? AND documents.id = document",
                     "i", (int64_t)sqlite3_column_int64(row, 0));
}

Error *rag_search_words(RagIndex *index, const RagWordQuery *query, RagHits *out) {
    AUTO_BUF words = {0};
    AUTO_BUF match = {0};
    rag_add_spaced(&words, query->text);
    add_terms(&match, buf_text(&words), false);
    if (!match.length)
        add_terms(&match, buf_text(&words), true);
    if (!match.length)
        return NULL;
    Scoring scoring = {.k1 = query->k1, .b = query->b, .wanted = MIN((size_t)query->limit, MAX_HITS)};
    return add_scoring(index, &scoring)
               ?: rag_query(index, read_match, &(Gathering){.index = index, .hits = out},
                            "SELECT rowid, score(words) FROM words(?) ORDER BY 2 DESC LIMIT ?", "si",
                            match.data, query->limit);
}

static void similarity(sqlite3_context *out, int count, sqlite3_value **values) {
    const RagVectorQuery *target = sqlite3_user_data(out);
    const char *stored = sqlite3_value_blob(values[0]);
    if ((size_t)sqlite3_value_bytes(values[0]) != target->vector->length) {
        sqlite3_result_error(out, "the model's embeddings have changed in size; state vector_dimensions", -1);
        return;
    }
    double product = 0, square_a = 0, square_b = 0;
    for (size_t at = 0; at < target->vector->length; at += sizeof(float)) {
        float a, b;
        memcpy(&a, target->vector->data + at, sizeof a);
        memcpy(&b, stored + at, sizeof b);
        product += a * b;
        square_a += a * a;
        square_b += b * b;
    }
    double score = target->by_distance ? 1 / (1 + sqrt(fmax(square_a + square_b - 2 * product, 0)))
                                       : product / sqrt(square_a * square_b);
    sqlite3_result_double(out, isfinite(score) ? score : 0);
}

Error *rag_search_vectors(RagIndex *index, const RagVectorQuery *query, RagHits *out) {
    int code = sqlite3_create_function(index->db, "similarity", 1, SQLITE_UTF8, (void *)query, similarity,
                                       NULL, NULL);
    return rag_check(index, code)
               ?: rag_query(index, read_match, &(Gathering){.index = index, .hits = out},
                            "SELECT id, similarity(vector) FROM vectors CROSS JOIN chunks USING (hash) "
                            "ORDER BY 2 DESC LIMIT ?",
                            "i", query->limit);
}
