#include "lib/spec/lists.h"

void *rows_list_add(void *slot, size_t size) {
    LIST_OF(char) list;
    memcpy(&list, slot, sizeof list);
    list.items = xrealloc(list.items, ++list.count * size);
    memcpy(slot, &list, sizeof list);
    return memset(list.items + (list.count - 1) * size, 0, size);
}

void *rows_map_find(const void *items, size_t count, size_t size, const char *name) {
    for (size_t i = 0; i < count; i++) {
        char *item = (char *)items + i * size, *item_name;
        memcpy(&item_name, item, sizeof item_name);
        if (text_is(item_name, name))
            return item;
    }
    return NULL;
}

bool text_list_has(const TextList *list, const char *text) {
    return rows_map_find(list->items, list->count, sizeof *list->items, text);
}

void text_list_add(TextList *list, const char *text) {
    *LIST_ADD(*list) = xstrdup(text);
}

void text_list_clear(TextList *list) {
    EACH_OF(*list, text)
    free(*text);
    free(list->items);
    *list = (TextList){0};
}
