#include "agentd/store/text_search.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "lib/base/alloc.h"

typedef struct {
    pcre2_code *code;
    pcre2_match_data *match;
} Needle;

static Needle *needle_new(sqlite3_value *part) {
    Needle *needle = xalloc(sizeof *needle);
    needle->code = pcre2_compile(sqlite3_value_text(part), PCRE2_ZERO_TERMINATED,
                                 PCRE2_LITERAL | PCRE2_CASELESS | PCRE2_UTF | PCRE2_MATCH_INVALID_UTF,
                                 &(int){0}, &(PCRE2_SIZE){0}, NULL);
    pcre2_jit_compile(needle->code, PCRE2_JIT_COMPLETE);
    needle->match = pcre2_match_data_create(1, NULL);
    return needle;
}

static void needle_free(void *self) {
    Needle *needle = self;
    pcre2_match_data_free(needle->match);
    pcre2_code_free(needle->code);
    free(needle);
}

/* SQLite keeps the compiled needle for as long as the statement runs. */
static void has_text(sqlite3_context *context, int count, sqlite3_value **values) {
    Needle *kept = sqlite3_get_auxdata(context, 1), *needle = kept ?: needle_new(values[1]);
    const unsigned char *text = sqlite3_value_text(values[0]);
    sqlite3_result_int(context,
                       text && pcre2_match(needle->code, text, (size_t)sqlite3_value_bytes(values[0]), 0, 0,
                                           needle->match, NULL) >= 0);
    if (!kept)
        sqlite3_set_auxdata(context, 1, needle, needle_free);
}

void text_search_register(sqlite3 *db) {
    sqlite3_create_function(db, "has_text", 2, SQLITE_UTF8 | SQLITE_DETERMINISTIC, NULL, has_text, NULL,
                            NULL);
}
