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
