#include "agentd/store/text_search.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

struct Needle {
    pcre2_code *code;
    pcre2_match_data *match;
};

Needle *needle_new(const char *part) {
    Needle *needle = xalloc(sizeof *needle);
    needle->code = pcre2_compile((PCRE2_SPTR)part, PCRE2_ZERO_TERMINATED,
                                 PCRE2_LITERAL | PCRE2_CASELESS | PCRE2_UTF | PCRE2_MATCH_INVALID_UTF,
                                 &(int){0}, &(PCRE2_SIZE){0}, NULL);
    pcre2_jit_compile(needle->code, PCRE2_JIT_COMPLETE);
    needle->match = pcre2_match_data_create(1, NULL);
    return needle;
}

void needle_free(void *self) {
    Needle *needle = self;
    pcre2_match_data_free(needle->match);
    pcre2_code_free(needle->code);
    free(needle);
}

bool needle_is_in(Needle *needle, const char *text, size_t length) {
    return text && pcre2_match(needle->code, (PCRE2_SPTR)text, length, 0, 0, needle->match, NULL) >= 0;
}

/* SQLite keeps the compiled needle for as long as the statement runs. */
static void has_text(sqlite3_context *context, int count, sqlite3_value **values) {
    Needle *kept = sqlite3_get_auxdata(context, 1);
    Needle *needle = kept ?: needle_new((const char *)sqlite3_value_text(values[1]));
    const char *text = (const char *)sqlite3_value_text(values[0]);
    sqlite3_result_int(context, needle_is_in(needle, text, (size_t)sqlite3_value_bytes(values[0])));
    if (!kept)
        sqlite3_set_auxdata(context, 1, needle, needle_free);
}

void text_search_register(sqlite3 *db) {
    sqlite3_create_function(db, "has_text", 2, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL, has_text, NULL,
                            NULL);
}
