#include "agentd/tasks/task_state.h"

#include "agentd/store/journal.h"

enum { DISK_RETRY_MS = 1000 };

typedef struct SheetWait {
    Op op;
    Sheet *sheet;
    int64_t after;
    LIST_ENTRY(SheetWait) link;
} SheetWait;

const char *sheet_id(const Sheet *sheet) {
    return jstr(sheet->state, "id");
}

json_t *sheet_without_task(const json_t *state) {
    json_t *rest = json_copy((json_t *)state);
    json_object_del(rest, "task");
    return rest;
}

static json_t *snapshot(const json_t *state) {
    AUTO(json_t) rest = sheet_without_task(state);
    json_t *copy = json_deep_copy(rest);
    json_object_set(copy, "task", jget(state, "task"));
    return copy;
}

void *sheet_new(SheetKind *kind, json_t *state) {
    Sheet *sheet = op_new(&kind->op_type, DETACHED);
    sheet->kind = kind;
    sheet->state = state;
    sheet->saved = jget(state, "version") ? snapshot(state) : NULL;
    map_put(&kind->live, sheet_id(sheet), sheet);
    return sheet;
}

static void wait_clear(void *self) {
    SheetWait *wait = self;
    if (MOVE(wait->sheet))
        LIST_REMOVE(wait, link);
}

void sheet_clear(void *self) {
    Sheet *sheet = self;
    for (SheetWait *wait; (wait = LIST_FIRST(&sheet->waits));) {
        wait_clear(wait);
        op_finish(&wait->op, NULL, json_incref(sheet->saved));
    }
    map_remove(&sheet->kind->live, sheet_id(sheet));
    json_decref(sheet->state);
    json_decref(sheet->saved);
}

typedef struct {
    Op op;
    Sheet *sheet;
    json_t *state;
    Callback *then;
} Saving;

static void publish(Sheet *sheet, json_t *state) {
    if (jint(state, "version") <= jint(sheet->saved, "version"))
        return;
    json_decref(sheet->saved);
    sheet->saved = json_incref(state);
    SheetWait *wait;
    LIST_FOREACH(wait, &sheet->waits, link)
        if (jint(state, "version") > wait->after)
            op_finish(&wait->op, NULL, json_incref(state));
}

static void write_state(Error *err, json_t *nothing, void *self);

static void written(Error *err, json_t *rows, void *self) {
    Saving *saving = self;
    AUTO(Error) fault = err;
    json_decref(rows);
    if (op_stopped(&saving->op))
        return;
    if (fault) {
        op_sleep(DISK_RETRY_MS, THEN(saving, write_state));
        return;
    }
    op_finish(&saving->op, NULL, NULL);
    publish(saving->sheet, saving->state);
    if (saving->then)
        saving->then(saving->sheet);
}

/* Always the present state, so that a late retry cannot put an older one over a newer. */
static void write_state(Error *err, json_t *nothing, void *self) {
    Saving *saving = self;
    error_free(err);
    if (op_stopped(&saving->op))
        return;
    json_t *state = saving->sheet->state;
    jset(state, "version", json_integer(jint(state, "version") + 1));
    json_decref(saving->state);
    saving->state = snapshot(state);
    const SheetKind *kind = saving->sheet->kind;
    AUTO(json_t) rest = sheet_without_task(state);
    if (saving->sheet->saved)
        journal_query_start(THEN(saving, written), kind->update_sql, "j", rest);
    else
        journal_query_start(THEN(saving, written), kind->insert_sql, "jj", rest, jget(state, "task"));
}

static void saving_clear(void *self) {
    json_decref(((Saving *)self)->state);
}

void sheet_save(Sheet *sheet, Callback *then) {
    static const OpType type = {.size = sizeof(Saving), .clear = saving_clear};
    Saving *saving = op_new(&type, THEN(sheet, NULL));
    saving->sheet = sheet;
    saving->then = then;
    write_state(NULL, NULL, saving);
}

void sheet_retire(void *sheet) {
    op_finish(sheet, NULL, NULL);
}

static void loaded(Error *err, json_t *rows, void *op) {
    op_finish(op, err, json_incref(jget(json_array_get(rows, 0), "sheet")));
    json_decref(rows);
}

Op *sheet_read_start(SheetKind *kind, const char *id, int64_t after, Then then) {
    static const OpType type = {.size = sizeof(SheetWait), .clear = wait_clear};
    SheetWait *wait = op_new(&type, then);
    Sheet *sheet = map_get(&kind->live, id);
    if (!sheet) {
        journal_query_start(THEN(wait, loaded), kind->load_sql, "s", id);
    } else if (jint(sheet->saved, "version") > after) {
        op_finish(&wait->op, NULL, json_incref(sheet->saved));
    } else {
        wait->sheet = sheet;
        wait->after = after;
        LIST_INSERT_HEAD(&sheet->waits, wait, link);
    }
    return &wait->op;
}

void sheets_halt(SheetKind *kind) {
    EACH_ENTRY(Sheet, &kind->live, sheet)
        if (jget(sheet->state, "version"))
            op_finish(&sheet->op, NULL, NULL);
}
