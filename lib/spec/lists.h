/* The texts, lists and maps that a struct with a table of rows (rows.h) may hold. */
#pragma once

#include "lib/base/base.h"

typedef struct RowTable RowTable;

/* `items` is NULL if the key was absent, and not if its value was empty. */
#define LIST_OF(T)                                                                                           \
    struct {                                                                                                 \
        T *items;                                                                                            \
        size_t count;                                                                                        \
    }
/* `item` points to each item in turn. */
#define EACH_OF(list, item)                                                                                  \
    for (__typeof__(&*(list).items) item = (list).items; item && item < (list).items + (list).count; item++)
/* Appends a zeroed item and points to it. Earlier items may move. */
#define LIST_ADD(list) ((__typeof__((list).items))rows_list_add(&(list), sizeof *(list).items))
/* The item of a ROW_MAP with this name, or NULL. */
#define MAP_FIND(list, name)                                                                                 \
    ((__typeof__((list).items))rows_map_find((list).items, (list).count, sizeof *(list).items, name))

typedef LIST_OF(char *) TextList;
typedef struct {
    char *name, *text;
} NamedText;
typedef LIST_OF(NamedText) TextMap;

bool text_list_has(const TextList *list, const char *text);
/* Appends a copy. */
void text_list_add(TextList *list, const char *text);
/* Frees the texts, and leaves the list zeroed. */
void text_list_clear(TextList *list);
#define AUTO_TEXTS __attribute__((cleanup(text_list_clear))) TextList

/* Appends a copy, unless the list has it. */
void text_list_add_once(TextList *list, const char *text);
/* The same for each of `more`. */
void text_list_merge(TextList *list, const TextList *more);
/* An array of strings. The caller owns it. */
json_t *text_list_to_json(const TextList *list);
/* With ", " between them. The caller frees the text. */
MUST_USE char *text_list_join(const TextList *list);

/* Frees `*member`, and gives it a copy of `text`, which may be NULL. */
void text_set(char **member, const char *text);

/* Behind LIST_ADD and MAP_FIND. */
void *rows_list_add(void *list, size_t item_size);
void *rows_map_find(const void *items, size_t count, size_t item_size, const char *name);
