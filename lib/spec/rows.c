/* A row's `kind` says what one value is, and its `shape` how the member holds such values: one in place, one
 * behind a pointer, or many in a list. Each operation below is a pair of functions, one for each question. */
#include "lib/spec/rows.h"

#include <ctype.h>

typedef LIST_OF(char) AnyList;

/* Members are reached by offset, so their pointers are copied as bytes, whatever they point to. */
static AnyList list_at(const void *slot) {
    AnyList list;
    memcpy(&list, slot, sizeof list);
    return list;
}

static void *pointer_at(const void *slot) {
    void *pointer;
    memcpy(&pointer, slot, sizeof pointer);
    return pointer;
}

static void set_pointer(void *slot, void *pointer) {
    memcpy(slot, &pointer, sizeof pointer);
}

static const char *key_of(const Row *row) {
    return row->key ?: row->member;
}

static bool is_many(const Row *row) {
    return row->shape == ROW_HOLDS_LIST || row->shape == ROW_HOLDS_MAP;
}

/* Any item but a struct is one pointer, which a map puts after the name, as NamedText does. */
static size_t item_size(const Row *row) {
    if (row->kind == ROW_IS_STRUCT)
        return row->table->size;
    return row->shape == ROW_HOLDS_MAP ? sizeof(NamedText) : sizeof(char *);
}

/* Where the value of a list's item is. A map's item starts with its name. */
static void *item_value(const Row *row, AnyList list, size_t index) {
    bool follows_name = row->kind != ROW_IS_STRUCT && row->shape == ROW_HOLDS_MAP;
    return list.items + index * item_size(row) + (follows_name ? offsetof(NamedText, text) : 0);
}

static char **item_name(const Row *row, AnyList list, size_t index) {
    return (char **)(list.items + index * item_size(row));
}

static AnyList list_new(const Row *row, size_t count, void *slot) {
    AnyList list = {xalloc(count * item_size(row)), count};
    memcpy(slot, &list, sizeof list);
    return list;
}

void rows_init(const RowTable *table, void *self) {
    for (const Row *row = table->rows; row->member; row++) {
        void *slot = (char *)self + row->offset;
        if (row->kind == ROW_IS_INT)
            *(int64_t *)slot = (int64_t)row->fallback;
        else if (row->kind == ROW_IS_REAL)
            *(double *)slot = row->fallback;
        else if (row->kind == ROW_IS_STRUCT && row->shape == ROW_HOLDS_ONE)
            rows_init(row->table, slot);
    }
}

/* Reading. `path` holds the keys that lead to the value; a failure leaves it there for the message. */

static Error *must_be(const char *what) {
    return error_new(ERR_INVALID, "must be %s", what);
}

Error *rows_check_flag(const json_t *json) {
    return json_is_boolean(json) ? NULL : must_be("true or false");
}

Error *rows_check_number(const json_t *json) {
    return json_is_number(json) ? NULL : must_be("a number");
}

static bool is_texts(const json_t *json) {
    bool fits = json_is_array(json);
    EACH_ITEM(json, item)
        fits = fits && json_is_string(item);
    return fits;
}

Error *rows_check_texts(const json_t *json) {
    return is_texts(json) ? NULL : must_be("a list of strings");
}

Error *rows_check_flag_or_texts(const json_t *json) {
    return json_is_boolean(json) || is_texts(json) ? NULL : must_be("true, false or a list of strings");
}

Error *rows_check_object(const json_t *json) {
    return json_is_object(json) ? NULL : must_be("an object");
}

Error *rows_check_objects(const json_t *json) {
    bool fits = json_is_array(json);
    EACH_ITEM(json, item)
        fits = fits && json_is_object(item);
    return fits ? NULL : must_be("a list of objects");
}

Error *rows_check_text_object(const json_t *json) {
    bool fits = json_is_object(json);
    EACH_MEMBER(json, name, value)
        fits = fits && json_is_string(value);
    return fits ? NULL : must_be("an object of strings");
}

static void add_choices(Buf *text, const Row *row, const char *quote) {
    size_t first = row->choices[0] ? 0 : 1;
    for (size_t i = first; row->choices[i]; i++)
        buf_printf(text, "%s%s%s%s", i > first ? ", " : "", quote, row->choices[i], quote);
}

static Error *read_choice(const Row *row, const json_t *json, int *slot) {
    for (int i = row->choices[0] ? 0 : 1; row->choices[i]; i++)
        if (text_is(json_string_value(json), row->choices[i])) {
            *slot = i;
            return NULL;
        }
    AUTO_BUF names = {0};
    add_choices(&names, row, "");
    return error_new(ERR_INVALID, "must be one of %s", buf_text(&names));
}

static Error *read_number(const Row *row, const json_t *json, void *slot) {
    double number = json_number_value(json);
    if (!json_is_number(json))
        return must_be("a number");
    if (number < row->min && number != row->fallback)
        return error_new(ERR_INVALID, "must be at least %g", row->min);
    if (row->max > 0 && number > row->max)
        return error_new(ERR_INVALID, "must be at most %g", row->max);
    if (row->kind == ROW_IS_REAL)
        *(double *)slot = number;
    else if (json_is_integer(json))
        *(int64_t *)slot = json_integer_value(json);
    else
        *(int64_t *)slot = (int64_t)MAX(MIN(number, 9e18), -9e18);
    return NULL;
}

static Error *read_struct(const RowTable *table, const json_t *json, void *self, Buf *path);

static Error *read_value(const Row *row, const json_t *json, void *slot, Buf *path) {
    switch (row->kind) {
    case ROW_IS_TEXT:
        *(char **)slot = xstrdup(json_string_value(json));
        return json_is_string(json) ? NULL : must_be("a string");
    case ROW_IS_INT:
    case ROW_IS_REAL:
        return read_number(row, json, slot);
    case ROW_IS_FLAG:
        *(bool *)slot = json_is_true(json);
        return rows_check_flag(json);
    case ROW_IS_CHOICE:
        return read_choice(row, json, slot);
    case ROW_IS_JSON:
    case ROW_IS_SOURCE:
        *(json_t **)slot = json_share(json);
        return NULL;
    case ROW_IS_SHARED:
        set_pointer(slot, rows_keep(xalloc(row->table->size)));
        slot = pointer_at(slot);
        break;
    case ROW_IS_STRUCT:
        break;
    }
    return read_struct(row->table, json, slot, path);
}

static void path_enter(Buf *path, size_t parent_length, const char *key) {
    buf_resize(path, parent_length);
    if (parent_length)
        buf_puts(path, ".");
    text_add_excerpt(path, key, 100);
}

static Error *read_list(const Row *row, const json_t *json, void *slot, Buf *path) {
    if (!json_is_array(json))
        return must_be("a list");
    AnyList list = list_new(row, json_array_size(json), slot);
    size_t length = path->length;
    EACH_ITEM(json, item) {
        buf_resize(path, length);
        buf_printf(path, "[%zu]", item_index);
        Error *err = read_value(row, item, item_value(row, list, item_index), path);
        if (err)
            return err;
    }
    return NULL;
}

static Error *read_map(const Row *row, const json_t *json, void *slot, Buf *path) {
    if (!json_is_object(json))
        return must_be("an object");
    AnyList list = list_new(row, json_object_size(json), slot);
    size_t length = path->length, index = 0;
    EACH_MEMBER(json, name, item) {
        path_enter(path, length, name);
        *item_name(row, list, index) = xstrdup(name);
        Error *err = read_value(row, item, item_value(row, list, index++), path);
        if (err)
            return err;
    }
    return NULL;
}

static Error *read_member(const Row *row, const json_t *json, void *slot, Buf *path) {
    if (!json)
        return row->required ? error_new(ERR_INVALID, "is missing") : NULL;
    Error *err = row->check ? row->check(json) : NULL;
    if (err)
        return err;
    if (row->shape == ROW_HOLDS_LIST)
        return read_list(row, json, slot, path);
    if (row->shape == ROW_HOLDS_MAP)
        return read_map(row, json, slot, path);
    if (row->shape == ROW_HOLDS_POINTER) {
        set_pointer(slot, xalloc(row->table->size));
        slot = pointer_at(slot);
    }
    return read_value(row, json, slot, path);
}

static const char *unknown_key(const RowTable *table, const json_t *json) {
    EACH_MEMBER(json, key, value) {
        const Row *row = table->rows;
        while (row->member && (row->kind == ROW_IS_SOURCE || !text_is(key_of(row), key)))
            row++;
        if (!row->member)
            return key;
    }
    return NULL;
}

static Error *read_struct(const RowTable *table, const json_t *json, void *self, Buf *path) {
    if (!json_is_object(json))
        return must_be("an object");
    size_t length = path->length;
    const char *unknown = table->skips_unknown ? NULL : unknown_key(table, json);
    if (unknown) {
        path_enter(path, length, unknown);
        return error_new(ERR_INVALID, "is not a known key");
    }
    rows_init(table, self);
    for (const Row *row = table->rows; row->member; row++) {
        const json_t *value = row->kind == ROW_IS_SOURCE ? json : jget(json, key_of(row));
        if (!value && !row->required)
            continue;
        path_enter(path, length, key_of(row));
        Error *err = read_member(row, value, (char *)self + row->offset, path);
        if (err)
            return err;
    }
    buf_resize(path, length);
    return table->finish ? table->finish(self) : NULL;
}

Error *rows_read(const RowTable *table, const json_t *json, void *self) {
    AUTO_BUF path = {0};
    buf_reserve(&path, 0);
    AUTO(Error) err = read_struct(table, json, self, &path);
    if (!err)
        return NULL;
    rows_clear(table, self);
    return error_new(ERR_INVALID, "%s %s", path.length ? buf_text(&path) : "it", err->message);
}

Error *rows_read_shared(const RowTable *table, const json_t *json, void *out) {
    void *shared = rows_keep(xalloc(table->size));
    Error *err = rows_read(table, json, shared);
    if (err)
        free(shared);
    else
        set_pointer(out, shared);
    return err;
}

/* Checking the structs of one kind, wherever they lie in another. */

typedef struct {
    const RowTable *wanted;
    RowCheck *check;
    Buf path;
} Search;

static Error *search_struct(Search *search, const RowTable *table, const void *self);

static Error *search_value(Search *search, const Row *row, const void *slot) {
    bool is_pointer = row->kind == ROW_IS_SHARED || row->shape == ROW_HOLDS_POINTER;
    const void *self = is_pointer ? pointer_at(slot) : slot;
    return self ? search_struct(search, row->table, self) : NULL;
}

static Error *search_items(Search *search, const Row *row, AnyList list) {
    size_t length = search->path.length;
    Error *err = NULL;
    for (size_t i = 0; !err && i < list.count; i++) {
        buf_resize(&search->path, length);
        if (row->shape == ROW_HOLDS_MAP)
            path_enter(&search->path, length, *item_name(row, list, i));
        else
            buf_printf(&search->path, "[%zu]", i);
        err = search_value(search, row, item_value(row, list, i));
    }
    return err;
}

static Error *search_struct(Search *search, const RowTable *table, const void *self) {
    if (table == search->wanted)
        return search->check(self);
    size_t length = search->path.length;
    Error *err = NULL;
    for (const Row *row = table->rows; !err && row->member; row++) {
        if (!row->table)
            continue;
        const void *slot = (const char *)self + row->offset;
        path_enter(&search->path, length, key_of(row));
        err = is_many(row) ? search_items(search, row, list_at(slot)) : search_value(search, row, slot);
    }
    return err;
}

Error *rows_check_each(const RowTable *table, const void *self, const RowTable *wanted, RowCheck *check) {
    Search search = {.wanted = wanted, .check = check};
    buf_reserve(&search.path, 0);
    AUTO(Error) err = search_struct(&search, table, self);
    AUTO_BUF path = search.path;
    return err ? error_new(ERR_INVALID, "%s.%s", buf_text(&path), err->message) : NULL;
}

/* Writing. Both functions give NULL for what is to be left out. */

static json_t *write_value(const Row *row, const void *slot) {
    bool always = row->required || row->always_written;
    switch (row->kind) {
    case ROW_IS_TEXT:
        return json_text(*(char *const *)slot);
    case ROW_IS_INT:
        return always || *(const int64_t *)slot != (int64_t)row->fallback
                   ? json_integer(*(const int64_t *)slot)
                   : NULL;
    case ROW_IS_REAL:
        return always || *(const double *)slot != row->fallback ? json_real(*(const double *)slot) : NULL;
    case ROW_IS_FLAG:
        return always || *(const bool *)slot ? json_boolean(*(const bool *)slot) : NULL;
    case ROW_IS_CHOICE:
        return always || *(const int *)slot ? json_text(row->choices[*(const int *)slot]) : NULL;
    case ROW_IS_JSON:
        return json_incref(*(json_t *const *)slot);
    case ROW_IS_SOURCE:
        return NULL;
    case ROW_IS_SHARED:
        return pointer_at(slot) ? rows_write(row->table, pointer_at(slot)) : NULL;
    case ROW_IS_STRUCT:
        break;
    }
    AUTO(json_t) object = rows_write(row->table, slot);
    return always || row->shape != ROW_HOLDS_ONE || json_object_size(object) ? MOVE(object) : NULL;
}

static json_t *write_member(const Row *row, const void *slot) {
    if (row->shape == ROW_HOLDS_POINTER)
        return pointer_at(slot) ? write_value(row, pointer_at(slot)) : NULL;
    if (!is_many(row))
        return write_value(row, slot);
    AnyList list = list_at(slot);
    if (!list.items && !row->required && !row->always_written)
        return NULL;
    json_t *json = row->shape == ROW_HOLDS_MAP ? json_object() : json_array();
    for (size_t i = 0; list.items && i < list.count; i++) {
        json_t *item = write_value(row, item_value(row, list, i));
        if (row->shape == ROW_HOLDS_MAP)
            json_object_set_new(json, *item_name(row, list, i), item);
        else
            json_array_append_new(json, item);
    }
    return json;
}

json_t *rows_write(const RowTable *table, const void *self) {
    json_t *object = json_object();
    for (const Row *row = table->rows; row->member; row++)
        jset(object, key_of(row), write_member(row, (const char *)self + row->offset));
    return object;
}

json_t *rows_write_key(const RowTable *table, const void *self, const char *key) {
    const Row *row = table->rows;
    while (row->member && !text_is(key_of(row), key))
        row++;
    return row->member ? write_member(row, (const char *)self + row->offset) : NULL;
}

/* Copying. */

static size_t value_size(const Row *row) {
    if (row->kind == ROW_IS_FLAG)
        return sizeof(bool);
    if (row->kind == ROW_IS_CHOICE)
        return sizeof(int);
    return row->kind == ROW_IS_INT || row->kind == ROW_IS_REAL ? sizeof(int64_t) : sizeof(void *);
}

static void copy_value(const Row *row, const void *from, void *slot) {
    if (row->kind == ROW_IS_TEXT)
        *(char **)slot = xstrdup(*(char *const *)from);
    else if (row->kind == ROW_IS_SHARED)
        set_pointer(slot, rows_keep(pointer_at(from)));
    else if (row->kind == ROW_IS_JSON || row->kind == ROW_IS_SOURCE)
        *(json_t **)slot = json_incref(*(json_t *const *)from);
    else if (row->kind == ROW_IS_STRUCT)
        rows_copy(row->table, from, slot);
    else
        memcpy(slot, from, value_size(row));
}

static void copy_member(const Row *row, const void *from, void *slot) {
    if (row->shape == ROW_HOLDS_ONE) {
        copy_value(row, from, slot);
    } else if (row->shape == ROW_HOLDS_POINTER && pointer_at(from)) {
        set_pointer(slot, xalloc(row->table->size));
        copy_value(row, pointer_at(from), pointer_at(slot));
    } else if (is_many(row) && list_at(from).items) {
        AnyList source = list_at(from), list = list_new(row, source.count, slot);
        for (size_t i = 0; i < list.count; i++) {
            if (row->shape == ROW_HOLDS_MAP)
                *item_name(row, list, i) = xstrdup(*item_name(row, source, i));
            copy_value(row, item_value(row, source, i), item_value(row, list, i));
        }
    }
}

void rows_copy(const RowTable *table, const void *from, void *self) {
    for (const Row *row = table->rows; row->member; row++)
        copy_member(row, (const char *)from + row->offset, (char *)self + row->offset);
    if (table->finish)
        error_free(table->finish(self)); /* for what it sets; the original passed its checks */
}

void *rows_copy_shared(const RowTable *table, const void *from) {
    void *copy = rows_keep(xalloc(table->size));
    rows_copy(table, from, copy);
    return copy;
}

void *rows_keep(const void *shared) {
    if (shared)
        ++*(unsigned *)shared;
    return (void *)shared;
}

/* Freeing. */

void rows_release(const RowTable *table, const void *shared) {
    if (!shared || --*(unsigned *)shared)
        return;
    rows_clear(table, (void *)shared);
    free((void *)shared);
}

static void clear_value(const Row *row, void *slot) {
    if (row->kind == ROW_IS_STRUCT) {
        rows_clear(row->table, slot);
        return;
    }
    if (row->kind == ROW_IS_TEXT)
        free(pointer_at(slot));
    else if (row->kind == ROW_IS_JSON || row->kind == ROW_IS_SOURCE)
        json_decref(pointer_at(slot));
    else if (row->kind == ROW_IS_SHARED)
        rows_release(row->table, pointer_at(slot));
    memset(slot, 0, value_size(row));
}

static void clear_member(const Row *row, void *slot) {
    if (row->shape == ROW_HOLDS_ONE) {
        clear_value(row, slot);
    } else if (row->shape == ROW_HOLDS_POINTER && pointer_at(slot)) {
        clear_value(row, pointer_at(slot));
        free(pointer_at(slot));
        set_pointer(slot, NULL);
    } else if (is_many(row)) {
        AnyList list = list_at(slot);
        for (size_t i = 0; i < list.count; i++) {
            if (row->shape == ROW_HOLDS_MAP)
                free(*item_name(row, list, i));
            clear_value(row, item_value(row, list, i));
        }
        free(list.items);
        memset(slot, 0, sizeof list);
    }
}

void rows_clear(const RowTable *table, void *self) {
    for (const Row *row = table->rows; row->member; row++)
        clear_member(row, (char *)self + row->offset);
}

/* Documenting. */

static void add_type(Buf *page, const Row *row) {
    static const char *const kinds[] = {[ROW_IS_TEXT] = "text",
                                        [ROW_IS_INT] = "whole number",
                                        [ROW_IS_REAL] = "number",
                                        [ROW_IS_FLAG] = "true or false",
                                        [ROW_IS_JSON] = "JSON"};
    if (is_many(row))
        buf_puts(page, row->shape == ROW_HOLDS_LIST ? "list of " : "name to ");
    if (row->choices) {
        add_choices(page, row, "`");
    } else if (row->table) {
        buf_printf(page, "[%s](#", row->table->title);
        for (const char *at = row->table->title; *at; at++)
            buf_printf(page, "%c", *at == ' ' ? '-' : tolower((unsigned char)*at));
        buf_puts(page, ")");
    } else {
        buf_puts(page, kinds[row->kind]);
    }
}

static void document_table(const RowTable *table, Buf *page, json_t *seen) {
    if (jget(seen, table->title))
        return;
    jset(seen, table->title, json_true());
    buf_printf(page, "\n### %s\n\n| key | type | content |\n|---|---|---|\n", table->title);
    for (const Row *row = table->rows; row->member; row++) {
        if (row->kind == ROW_IS_SOURCE)
            continue;
        buf_printf(page, "| `%s` | ", key_of(row));
        add_type(page, row);
        buf_printf(page, " | %s%s", row->required ? "Required. " : "", row->help);
        if (row->fallback > 0)
            buf_printf(page, " Default: %.15g.", row->fallback);
        buf_puts(page, " |\n");
    }
    for (const Row *row = table->rows; row->member; row++)
        if (row->table)
            document_table(row->table, page, seen);
}

void rows_document(const RowTable *table, Buf *page) {
    AUTO(json_t) seen = json_object();
    document_table(table, page, seen);
}
