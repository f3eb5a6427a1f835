#include "swarmctl/agentfile/keys/vocabulary.h"

const Field *field_find(const Field *rows, const char *key) {
    EACH_FIELD(rows, row)
        if (text_is(row->key, key))
            return row;
    return NULL;
}

json_t *field_names(const Field *rows) {
    json_t *names = json_array();
    EACH_FIELD(rows, row)
        if (!row->retired)
            json_array_append_new(names, json_string(row->key));
    return names;
}

bool words_have(const char *words, const char *word) {
    size_t length = word ? strlen(word) : 0;
    for (const char *at = words; length && at && (at = strstr(at, word)); at++)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}
