/* Keyword search. FTS5 finds the chunks; the scoring is ours, as its bm25() has k1 and b built in. */
#include <ctype.h>
#include <math.h>
#include <unictype.h>
#include <unistr.h>

#include "agentd/tools/rag/index.h"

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
        Fts5PhraseIter places;
        int column = -1, offset;
        for (api->xPhraseFirst(row, term, &places, &column, &offset); column >= 0;
             api->xPhraseNext(row, &places, &column, &offset))
            times[term]++;
    }
    /* Looking up its length is most of the cost, and is spared for a chunk that would lose at any length. */
    if (score_of(scoring, times, 0) >= scoring->best[0])
        api->xColumnSize(row, 0, &length);
    double score = score_of(scoring, times, length);
    note_score(scoring, score);
    sqlite3_result_double(out, score);
}

static Error *add_scoring(sqlite3 *db, Scoring *scoring) {
    AUTO(sqlite3_stmt) ask = NULL;
    fts5_api *api = NULL;
    Error *err = index_prepare(db, "SELECT fts5(?)", &ask)
                     ?: index_check(db, sqlite3_bind_pointer(ask, 1, (void *)&api, "fts5_api_ptr", NULL)) ?: index_step(ask);
    return err || !api ? err : index_check(db, api->xCreateFunction(api, "score", scoring, score_row, NULL));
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

static Error *search(const json_t *params, json_t **result) {
    AUTO_BUF query = {0};
    AUTO_BUF match = {0};
    index_add_spaced(&query, jstr_or(params, "query", ""));
    add_terms(&match, buf_text(&query), false);
    if (!match.length)
        add_terms(&match, buf_text(&query), true);
    Scoring scoring = {.k1 = jnum(params, "k1"),
                       .b = jnum(params, "b"),
                       .wanted = MIN((size_t)jint(params, "limit"), MAX_HITS)};
    AUTO(sqlite3) db = NULL;
    AUTO(sqlite3_stmt) best = NULL;
    AUTO(json_t) hits = json_array();
    Error *err = index_open(params, &db) ?: add_scoring(db, &scoring)
        ?: index_prepare(db, "SELECT rowid, score(words) FROM words(?) ORDER BY 2 DESC LIMIT ?", &best)
        ?: index_check(db, sqlite3_bind_text(best, 1, buf_text(&match), -1, SQLITE_STATIC) ?: sqlite3_bind_int64(best, 2, jint(params, "limit")));
    while (!err && match.length && sqlite3_step(best) == SQLITE_ROW)
        err = index_add_hit(db, params, sqlite3_column_int64(best, 0), MIN(sqlite3_column_double(best, 1), 1),
                            hits);
    err = err ?: index_check(db, sqlite3_reset(best));
    if (!err)
        *result = MOVE(hits);
    return err;
}

const HostMethod rag_bm25_method = {"rag.bm25", search};
TABLE_ROW(host_methods, rag_bm25_method);
