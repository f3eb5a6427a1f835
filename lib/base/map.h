/* Pointers by name, in the order they were put, on jansson's hash table. A zeroed Map is empty. */
#pragma once

#include "lib/base/json.h"

typedef struct {
    json_t *table;
} Map;

static inline void *map_pointer(const json_t *entry) {
    return (void *)(intptr_t)json_integer_value(entry);
}

static inline void *map_get(const Map *map, const char *key) {
    return map_pointer(json_object_get(map->table, key));
}

static inline void map_put(Map *map, const char *key, void *value) {
    map->table = map->table ?: json_object();
    json_object_set_new_nocheck(map->table, key, json_integer((intptr_t)value));
}

static inline void map_remove(Map *map, const char *key) {
    json_object_del(map->table, key);
}

static inline void map_clear(Map *map) {
    json_decref(MOVE(map->table));
}

/* The body must not remove entries. */
#define EACH_ENTRY(T, map, value)                                                                            \
    EACH_MEMBER((map)->table, value##_key, value##_entry)                                                    \
        for (T *value = map_pointer(value##_entry); value; value = NULL)
