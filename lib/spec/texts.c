#include "lib/spec/texts.h"

void text_set(char **member, const char *text) {
    char *copy = xstrdup(text);
    free(*member);
    *member = copy;
}

void texts_clear(TextList *list) {
    EACH_OF(*list, text)
    free(*text);
    free(list->items);
    *list = (TextList){0};
}

void texts_add_once(TextList *list, const char *text) {
    if (!text_list_has(list, text))
        text_list_add(list, text);
}

void texts_merge(TextList *list, const TextList *more) {
    EACH_OF(*more, text)
    texts_add_once(list, *text);
}

json_t *texts_to_json(const TextList *list) {
    json_t *array = json_array();
    EACH_OF(*list, text)
    json_array_append_new(array, json_text(*text));
    return array;
}

char *texts_join(const TextList *list) {
    AUTO(json_t) array = texts_to_json(list);
    return text_list(array);
}
