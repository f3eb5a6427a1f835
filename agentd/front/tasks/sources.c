/* A run's lineage names, for each Task, the run that it descends from. It grows in this order, and an entry
 * that is there stays: the chain so far, the runs named in `from`, the runs whose outputs were uploaded, and
 * the latest runs that agree with all of those. Each run that is added brings its own lineage. */
#include "agentd/front/tasks/sources.h"

#include "agentd/front/tasks/catalog.h"
#include "agentd/front/users.h"
#include "agentd/store/task_outputs.h"

/* In a lineage, in place of a run's id: files of other origin stood in for that Task's outputs. */
#define REPLACED "replaced"

typedef struct {
    Op op;
    const json_t *task, *from, *upload;
    const char *owner;
    json_t *lineage;
    json_t *inputs; /* by path */
    json_t *used;   /* the id of each run that gives an input, by its Task */
    json_t *copies;
} Choice;

json_t *sources_known_outputs(void) {
    AUTO(json_t) tasks = catalog_all();
    json_t *paths = json_object();
    EACH_MEMBER(tasks, name, task)
        EACH_ITEM(jget(task, "outputs"), path)
            jset(paths, json_string_value(path), json_true());
    return paths;
}

/* Takes `err`. */
static bool has_stopped(Choice *choice, Error *err) {
    if (err)
        op_finish(&choice->op, err, NULL);
    return op_stopped(&choice->op);
}

static void add_lineage(Choice *choice, const json_t *run) {
    if (!jget(choice->lineage, jstr(run, "task")))
        jset(choice->lineage, jstr(run, "task"), json_share(jget(run, "id")));
    json_object_update_missing(choice->lineage, jget(run, "lineage"));
}

static void set_input(Choice *choice, const char *path, const json_t *run) {
    jset(choice->inputs, path,
         json_pack("{s:s, s:O?, s:O?}", "path", path, "task", jget(run, "task"), "run", jget(run, "id")));
    if (run)
        jset(choice->used, jstr(run, "task"), json_share(jget(run, "id")));
}

/* What was uploaded or named wins over an output of the same name. Two of equal standing are an error. */
static Error *add_copies(Choice *choice, const json_t *runs) {
    AUTO(json_t) earlier = json_copy(choice->inputs);
    EACH_ITEM(runs, run) {
        bool gives = false;
        EACH_ITEM(jget(run, "files"), file) {
            const char *path = jstr(file, "path"), *other = jstr(jget(choice->inputs, path), "task");
            if (jget(earlier, path))
                continue;
            if (other)
                return error_new(ERR_CONFLICT, "the Tasks %s and %s would both give it %s", other,
                                 jstr(run, "task"), path);
            set_input(choice, path, run);
            gives = true;
        }
        if (gives)
            json_array_append(choice->copies, run);
    }
    return NULL;
}

static bool has_all_outputs_of(const Choice *choice, const char *name) {
    const json_t *outputs = jget(catalog_find(name), "outputs");
    EACH_ITEM(outputs, path)
        if (!jget(choice->inputs, json_string_value(path)))
            return false;
    return json_array_size(outputs);
}

/* The Tasks of `materials_from` whose outputs it lacks: those with a run in the lineage, or those without. */
static json_t *lacking(const Choice *choice, bool in_lineage) {
    json_t *names = json_array();
    EACH_ITEM(jget(choice->task, "materials_from"), item) {
        const char *name = json_string_value(item);
        if (!jget(choice->used, name) && !has_all_outputs_of(choice, name) &&
            !jget(choice->lineage, name) != in_lineage)
            json_array_append(names, item);
    }
    return names;
}

static Error *no_materials(const Choice *choice, const char *name) {
    const char *id = jstr(choice->lineage, name);
    AUTO(char) others = text_list(choice->lineage);
    AUTO(char) why = NULL;
    if (text_is(id, REPLACED))
        why = xstrdup("whose outputs were replaced by other files earlier in this line of work");
    else if (id)
        why = xformat("whose run %s has been removed", id);
    else if (*others)
        why = xformat("which has no completed run that goes with those of %s", others);
    else
        why = xstrdup("which has no completed run");
    Error *err = error_new(ERR_CONFLICT, "its materials come from the Task %s, %s", name, why);
    return error_remedy(error_code(err, "no_materials"),
                        "start %s first, name a run of it with --from, or send materials", name);
}

static json_t *values_of(const json_t *object) {
    json_t *values = json_array();
    EACH_MEMBER(object, key, value)
        json_array_append(values, value);
    return values;
}

static void rest_found(Error *err, json_t *rows, void *self) {
    Choice *choice = self;
    AUTO(json_t) runs = rows;
    AUTO(json_t) absent = lacking(choice, false);
    AUTO(json_t) asked = lacking(choice, true);
    AUTO(json_t) found = json_object();
    EACH_ITEM(runs, run)
        jset(found, jstr(run, "task"), json_true());
    EACH_ITEM(asked, name)
        if (!jget(found, json_string_value(name)))
            json_array_append(absent, name);
    if (!err && json_array_size(absent) && !choice->upload) /* an upload stands in for them */
        err = no_materials(choice, json_string_value(json_array_get(absent, 0)));
    if (has_stopped(choice, err ?: add_copies(choice, runs)))
        return;
    json_t *record = json_pack("{s:o, s:o, s:O}", "inputs", values_of(choice->inputs), "materials_from",
                               values_of(choice->used), "chain", choice->lineage);
    if (jint(choice->upload, "unlisted"))
        json_object_set(record, "unlisted_inputs", jget(choice->upload, "unlisted"));
    op_finish(&choice->op, NULL, json_pack("{s:O, s:o}", "copies", choice->copies, "record", record));
}

static void find_rest(Choice *choice) {
    AUTO(json_t) names = lacking(choice, true);
    AUTO(json_t) ids = json_array();
    EACH_ITEM(names, name)
        json_array_append(ids, jget(choice->lineage, json_string_value(name)));
    task_outputs_by_id_start(choice->owner, ids, THEN(choice, rest_found));
}

static void find_latest(Choice *choice);

static void latest_found(Error *err, json_t *rows, void *self) {
    Choice *choice = self;
    AUTO(json_t) runs = rows;
    if (has_stopped(choice, err))
        return;
    if (!json_array_size(runs)) {
        find_rest(choice);
        return;
    }
    add_lineage(choice, json_array_get(runs, 0));
    find_latest(choice);
}

static void find_latest(Choice *choice) {
    AUTO(json_t) names = lacking(choice, false);
    if (json_array_size(names))
        task_outputs_latest_start(choice->owner, names, choice->lineage, jstr(choice->task, "name"),
                                  THEN(choice, latest_found));
    else
        find_rest(choice);
}

static Error *recognise(Choice *choice, const json_t *run) {
    const char *name = jstr(run, "task"), *twin = jstr(choice->used, name);
    if (twin && !jstr_is(choice->upload, "origin", twin)) {
        Error *err =
            error_new(ERR_CONFLICT,
                      "the materials are the outputs of %s, but its runs %s and %s made the same files "
                      "from different inputs",
                      name, twin, jstr(run, "id"));
        return error_remedy(error_code(err, "ambiguous_materials"), "name the run with --from instead");
    }
    bool gives = false;
    EACH_ITEM(twin ? NULL : jget(run, "files"), file)
        if (!jget(jget(choice->inputs, jstr(file, "path")), "run")) {
            set_input(choice, jstr(file, "path"), run);
            gives = true;
        }
    if (gives)
        add_lineage(choice, run);
    return NULL;
}

static void upload_looked_up(Error *err, json_t *rows, void *self) {
    Choice *choice = self;
    AUTO(json_t) runs = rows;
    AUTO(json_t) named = json_copy(choice->used);
    EACH_ITEM(runs, run)
        if (!err && !jget(named, jstr(run, "task")))
            err = recognise(choice, run);
    if (has_stopped(choice, err))
        return;
    EACH_ITEM(jget(choice->task, "materials_from"), item) {
        const char *name = json_string_value(item);
        if (has_all_outputs_of(choice, name))
            jset(choice->lineage, name, json_text(jstr_or(choice->used, name, REPLACED)));
    }
    find_latest(choice);
}

static Error *check_named(const json_t *ids, const json_t *runs) {
    AUTO(json_t) found = json_array();
    EACH_ITEM(runs, run)
        json_array_append(found, jget(run, "id"));
    EACH_ITEM(ids, id)
        if (!json_array_has(found, json_string_value(id)))
            return error_remedy(
                error_new(ERR_NOT_FOUND, "there is no completed Task run %.100s", json_string_value(id)),
                "swarmctl task runs");
    return NULL;
}

static void named_found(Error *err, json_t *rows, void *self) {
    Choice *choice = self;
    AUTO(json_t) runs = rows;
    if (has_stopped(choice, err ?: check_named(choice->from, runs) ?: add_copies(choice, runs)))
        return;
    EACH_ITEM(runs, run)
        jset(choice->lineage, jstr(run, "task"), json_share(jget(run, "id")));
    EACH_ITEM(runs, run)
        add_lineage(choice, run);
    AUTO(json_t) digests = json_object();
    EACH_MEMBER(jget(choice->upload, "files"), path, digest)
        if (json_string_length(digest))
            json_object_set(digests, path, digest);
    AUTO(json_t) needed = lacking(choice, false);
    if (json_object_size(digests))
        task_outputs_by_content_start(choice->owner, digests, needed, jstr(choice->upload, "origin"),
                                      THEN(choice, upload_looked_up));
    else
        upload_looked_up(NULL, NULL, choice);
}

static void choice_clear(void *self) {
    Choice *choice = self;
    json_decref(choice->lineage);
    json_decref(choice->inputs);
    json_decref(choice->used);
    json_decref(choice->copies);
}

Op *sources_choose_start(const json_t *task, const json_t *wish, const json_t *upload, Then then) {
    static const OpType type = {.size = sizeof(Choice), .clear = choice_clear};
    Choice *choice = op_new(&type, then);
    choice->task = task;
    choice->from = jget(wish, "from");
    choice->upload = upload;
    choice->owner = users_is_admin(jstr(wish, "caller")) ? NULL : jstr(wish, "caller");
    choice->lineage = json_copy(jget(wish, "chain")) ?: json_object();
    choice->inputs = json_object();
    choice->used = json_object();
    choice->copies = json_array();
    EACH_MEMBER(jget(upload, "files"), path, digest)
        set_input(choice, path, NULL);
    task_outputs_by_id_start(choice->owner, choice->from, THEN(choice, named_found));
    return &choice->op;
}
