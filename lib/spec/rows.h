/* A struct described as a table of rows, one for each member. The same rows read it from JSON, check it,
 * write it, free it and document it.
 *
 *   typedef struct { char *url; int64_t retries; } Target;
 *   ROW_TABLE(target_table, Target, "Target",
 *             ROW_TEXT(Target, url, "Where it is.", .required = true),
 *             ROW_INT(Target, retries, "Further tries.", .fallback = 2));
 *
 * A struct owns all that its rows describe. A key that is absent or null leaves its member NULL, false, empty
 * or at the row's `fallback`, and such a member is not written. So a struct that is built by hand starts with
 * rows_init(), unless zeros are what is meant. */
#pragma once

#include "lib/spec/lists.h"

typedef enum {
    ROW_IS_TEXT,
    ROW_IS_INT,
    ROW_IS_REAL,
    ROW_IS_FLAG,
    ROW_IS_CHOICE,
    ROW_IS_JSON,
    ROW_IS_STRUCT,
    ROW_IS_SHARED,
    ROW_IS_SOURCE
} RowKind;
typedef enum { ROW_HOLDS_ONE, ROW_HOLDS_POINTER, ROW_HOLDS_LIST, ROW_HOLDS_MAP } RowShape;

typedef struct {
    const char *member, *help;
    const char *key; /* in JSON, if that differs from the member's name */
    size_t offset;
    RowKind kind;
    RowShape shape;
    bool required;              /* must be given, and is always written */
    bool always_written;        /* even at its fallback */
    double fallback, min, max;  /* of a number; `min` does not bind the fallback, and `max` 0 is none */
    const char *const *choices; /* an enum's names in order, then NULL; a NULL first means "absent" */
    const RowTable *table;      /* of a struct */
    Error *(*check)(const json_t *json); /* of the key's whole value, before it is read */
} Row;

struct RowTable {
    const char *title;
    size_t size;
    const Row *rows;    /* ends with a zeroed one */
    bool skips_unknown; /* keys that no row has; otherwise they are refused */
    /* Once the rows are read: checks them against each other, and sets members that follow from them. */
    Error *(*finish)(void *self);
};

#define ROW_TABLE(name, T, heading, ...) const RowTable name = {heading, sizeof(T), .rows = ROWS(__VA_ARGS__)}
#define ROWS(...) ((const Row[]){__VA_ARGS__, {0}})

/* Does not compile unless `probe` has the type `Type`. */
#define ROW_AT(T, name, probe, Type, text, ...)                                                              \
    {                                                                                                        \
        .member = #name, .help = text,                                                                       \
        .offset = _Generic(((T *)0)->probe, Type                                                             \
                           : offsetof(T, name)),                                                             \
        __VA_ARGS__                                                                                          \
    }
#define ROW_ANY(T, name, text, ...)                                                                          \
    { .member = #name, .help = text, .offset = offsetof(T, name), __VA_ARGS__ }

#define ROW_TEXT(T, m, help, ...) ROW_AT(T, m, m, char *, help, .kind = ROW_IS_TEXT, __VA_ARGS__)
#define ROW_INT(T, m, help, ...) ROW_AT(T, m, m, int64_t, help, .kind = ROW_IS_INT, __VA_ARGS__)
#define ROW_REAL(T, m, help, ...) ROW_AT(T, m, m, double, help, .kind = ROW_IS_REAL, __VA_ARGS__)
#define ROW_FLAG(T, m, help, ...) ROW_AT(T, m, m, bool, help, .kind = ROW_IS_FLAG, __VA_ARGS__)
/* An enum. */
#define ROW_CHOICE(T, m, names, help, ...)                                                                   \
    ROW_ANY(T, m, help, .kind = ROW_IS_CHOICE, .choices = (names), __VA_ARGS__)
/* For what is JSON by nature. Give it a `.check`, such as rows_check_object. */
#define ROW_JSON(T, m, help, ...) ROW_AT(T, m, m, json_t *, help, .kind = ROW_IS_JSON, __VA_ARGS__)
#define ROW_TEXTS(T, m, help, ...)                                                                           \
    ROW_AT(T, m, m, TextList, help, .kind = ROW_IS_TEXT, .shape = ROW_HOLDS_LIST, __VA_ARGS__)
#define ROW_TEXT_MAP(T, m, help, ...)                                                                        \
    ROW_AT(T, m, m, TextMap, help, .kind = ROW_IS_TEXT, .shape = ROW_HOLDS_MAP, __VA_ARGS__)
/* A struct in place; a pointer to one, or NULL; a LIST_OF them; and a LIST_OF them that is an object in JSON,
 * whose keys go to the struct's first member, a `char *name` that has no row. */
#define ROW_STRUCT(T, m, of, help, ...)                                                                      \
    ROW_ANY(T, m, help, .kind = ROW_IS_STRUCT, .table = &(of), __VA_ARGS__)
#define ROW_POINTER(T, m, of, help, ...) ROW_STRUCT(T, m, of, help, .shape = ROW_HOLDS_POINTER, __VA_ARGS__)
#define ROW_LIST(T, m, of, help, ...) ROW_STRUCT(T, m, of, help, .shape = ROW_HOLDS_LIST, __VA_ARGS__)
#define ROW_MAP(T, m, of, help, ...) ROW_STRUCT(T, m, of, help, .shape = ROW_HOLDS_MAP, __VA_ARGS__)

/* A pointer to a struct that is counted by reference, whose first member is `unsigned references`. With
 * `.shape`, a LIST_OF such pointers, or a map whose items are {char *name; T *pointer}. */
#define ROW_SHARED(T, m, of, help, ...)                                                                      \
    ROW_ANY(T, m, help, .kind = ROW_IS_SHARED, .table = &(of), __VA_ARGS__)
/* Not a key: the whole object that the struct was read from, for code that takes it as JSON. */
#define ROW_SOURCE(T, m) ROW_AT(T, m, m, json_t *, NULL, .kind = ROW_IS_SOURCE, .key = "")

/* Gives a zeroed struct its fallbacks. */
void rows_init(const RowTable *table, void *self);
/* Fills a zeroed struct. ERR_INVALID names the key's whole path, and never quotes a value, which may be a
 * secret. After a failure there is nothing to clear. */
MUST_USE Error *rows_read(const RowTable *table, const json_t *json, void *self);
/* Runs `check` on each struct of the kind `wanted` that lies within `self`. Its error starts with one of that
 * struct's keys, and gets the rest of the path put before it. */
typedef Error *RowCheck(const void *found);
MUST_USE Error *rows_check_each(const RowTable *table, const void *self, const RowTable *wanted,
                                RowCheck *check);
/* Keys come in the order of the rows. The caller owns the object. */
json_t *rows_write(const RowTable *table, const void *self);
/* The same for the row with this key alone; NULL if it would be left out. */
json_t *rows_write_key(const RowTable *table, const void *self, const char *key);
/* Fills a zeroed struct with a copy of what the rows describe. JSON and ROW_SHARED members are shared. */
void rows_copy(const RowTable *table, const void *from, void *self);
/* Frees and zeroes what the rows describe. */
void rows_clear(const RowTable *table, void *self);
/* Markdown: a section for `table`, and one for each table that it leads to. */
void rows_document(const RowTable *table, Buf *page);

/* For a struct that is counted by reference. `out` points to the pointer, and the caller releases that. */
MUST_USE Error *rows_read_shared(const RowTable *table, const json_t *json, void *out);
/* A copy with one reference, which may be changed until it is shared. */
void *rows_copy_shared(const RowTable *table, const void *from);
/* Both accept NULL. */
void *rows_keep(const void *shared);
void rows_release(const RowTable *table, const void *shared);

/* For `.check`. */
MUST_USE Error *rows_check_flag(const json_t *json);
MUST_USE Error *rows_check_number(const json_t *json);
MUST_USE Error *rows_check_texts(const json_t *json); /* an array of strings */
MUST_USE Error *rows_check_flag_or_texts(const json_t *json);
MUST_USE Error *rows_check_object(const json_t *json);
MUST_USE Error *rows_check_objects(const json_t *json);     /* an array of objects */
MUST_USE Error *rows_check_text_object(const json_t *json); /* an object of strings */
