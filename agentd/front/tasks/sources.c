/* A run's lineage names, for each Task, the run that it descends from. It grows in this order: the chain so
 * far, the runs named in `from`, the runs whose outputs were uploaded, and the latest runs that agree with
 * all of those. Each run that is added brings its own lineage, which never replaces an entry that is there.
 *
 * Inputs are chosen in this order, and a path that is taken stays taken: the upload, the named runs, and the
 * lineage's runs of the Tasks in `materials_from`. */
#include "agentd/front/tasks/sources.h"

#include "agentd/front/accounts.h"
#include "agentd/front/tasks/catalog.h"
#include "agentd/store/tasks.h"
#include "lib/base/sequence.h"

/* In a lineage, in place of a run's id: files of other origin stood in for that Task's outputs. */
#define REPLACED "replaced"

const RowTable upload_rows = {"Upload", sizeof(Upload),
                              .rows = ROWS(ROW_TEXT_MAP(Upload, files, ""), ROW_INT(Upload, unlisted, "")),
                              .skips_unknown = true};

static ROW_TABLE(completed_run_rows, CompletedRun, "CompletedRun", //
                 ROW_TEXT(CompletedRun, id, ""),                   //
                 ROW_TEXT(CompletedRun, task, ""),                 //
                 ROW_TEXT(CompletedRun, agent, ""),                //
                 ROW_TEXTS(CompletedRun, paths, ""),               //
                 ROW_JSON(CompletedRun, lineage, ""));

typedef struct {
    Sequence sequence;
    FrontDoor *front;
    DispatchState *run;
    const TextList *from;
    const Upload *upload;
    Sources *copies;
    const char *owner; /* whose runs may be drawn on; NULL for anyone's */
    Sources found;     /* by the latest query */
    Map input_numbers; /* from a path to 1 + its index in the run's inputs */
    json_t *used;      /* from a Task's name to the id of its run that gives an input */
} Choice;

void sources_clear(Sources *sources) {
    EACH_OF(*sources, run)
        rows_clear(&completed_run_rows, run);
    free(sources->items);
    *sources = (Sources){0};
}

static void add_found(const TaskOutputs *outputs, void *self) {
    CompletedRun *run = LIST_ADD(((Choice *)self)->found);
    *run = (CompletedRun){.id = xstrdup(outputs->id),
                          .task = xstrdup(outputs->task),
                          .agent = xstrdup(outputs->agent),
                          .lineage = json_share(outputs->lineage)};
    EACH_ITEM(outputs->files, file)
        text_list_add(&run->paths, jstr_or(file, "path", ""));
}

/* Counts from 1; 0 if there is no such input. */
static size_t input_number(const Choice *choice, const char *path) {
    return (size_t)map_get(&choice->input_numbers, path);
}

static TaskInput *input_at(Choice *choice, const char *path) {
    if (!input_number(choice, path)) {
        LIST_ADD(choice->run->inputs)->path = xstrdup(path);
        map_put(&choice->input_numbers, path, (void *)choice->run->inputs.count);
    }
    return &choice->run->inputs.items[input_number(choice, path) - 1];
}

static void set_maker(Choice *choice, TaskInput *input, const CompletedRun *maker) {
    input->task = xstrdup(maker->task);
    input->run = xstrdup(maker->id);
    jset(choice->used, maker->task, json_text(maker->id));
}

static void add_to_lineage(Choice *choice, const CompletedRun *source) {
    if (!jget(choice->run->lineage, source->task))
        jset(choice->run->lineage, source->task, json_text(source->id));
    json_object_update_missing(choice->run->lineage, source->lineage);
}

/* An earlier input wins over an output of the same name. Two of the found runs with the same one are an
 * error. */
static Error *copy_found(Choice *choice) {
    size_t earlier_inputs = choice->run->inputs.count;
    EACH_OF(choice->found, source) {
        size_t inputs_before = choice->run->inputs.count;
        EACH_OF(source->paths, path) {
            size_t number = input_number(choice, *path);
            if (number > earlier_inputs)
                return error_new(ERR_CONFLICT, "the Tasks %s and %s would both give it %s",
                                 input_at(choice, *path)->task, source->task, *path);
            if (!number)
                set_maker(choice, input_at(choice, *path), source);
        }
        if (choice->run->inputs.count > inputs_before)
            rows_copy(&completed_run_rows, source, LIST_ADD(*choice->copies));
    }
    return NULL;
}

static bool has_all_outputs_of(const Choice *choice, const char *name) {
    const Task *task = catalog_find(choice->front, name);
    for (size_t i = 0; task && i < task->output_count; i++)
        if (!input_number(choice, task->outputs[i]))
            return false;
    return task && task->output_count;
}

/* The Tasks of `materials_from` whose outputs it lacks: those with a run in the lineage, or those without. */
static json_t *lacking(const Choice *choice, bool in_lineage) {
    const Task *task = choice->run->head.task;
    json_t *names = json_array();
    for (size_t i = 0; i < task->materials_from_count; i++) {
        const char *name = task->materials_from[i];
        bool has_run = jget(choice->run->lineage, name);
        if (has_run == in_lineage && !jget(choice->used, name) && !has_all_outputs_of(choice, name))
            json_array_append_new(names, json_text(name));
    }
    return names;
}

/* The runs that the user named. */

static Op *find_named(void *self) {
    Choice *choice = self;
    AUTO(json_t) ids = json_array();
    EACH_OF(*choice->from, id)
        json_array_append_new(ids, json_text(*id));
    return store_task_outputs_by_id_start(choice->front->store, choice->owner, ids, add_found, NEXT(self));
}

static Op *use_named(void *self) {
    Choice *choice = self;
    EACH_OF(*choice->from, id)
        if (!MAP_FIND(choice->found, *id)) {
            Error *err = error_new(ERR_NOT_FOUND, "there is no completed Task run %.100s", *id);
            return sequence_check(self, error_remedy(err, "swarmctl task runs"));
        }
    EACH_OF(choice->found, source)
        jset(choice->run->lineage, source->task, json_text(source->id));
    EACH_OF(choice->found, source)
        add_to_lineage(choice, source);
    return sequence_check(self, copy_found(choice));
}

/* The runs whose outputs were uploaded. */

static Op *find_uploaded(void *self) {
    Choice *choice = self;
    sources_clear(&choice->found);
    if (!choice->upload)
        return NULL;
    AUTO(json_t) digests = json_object();
    EACH_OF(choice->upload->files, file)
        if (*file->text)
            jset(digests, file->name, json_text(file->text));
    if (!json_object_size(digests))
        return NULL;
    AUTO(json_t) needed = lacking(choice, false);
    return store_task_outputs_by_content_start(choice->front->store, choice->owner, digests, needed,
                                               choice->upload->origin, add_found, NEXT(self));
}

static Error *credit_upload_to(Choice *choice, const CompletedRun *maker) {
    const char *rival = jstr(choice->used, maker->task);
    if (rival && text_is(choice->upload->origin, rival))
        return NULL;
    if (rival) {
        Error *err =
            error_new(ERR_CONFLICT,
                      "the materials are the outputs of %s, but its runs %s and %s made the same files "
                      "from different inputs",
                      maker->task, rival, maker->id);
        return error_remedy(error_code(err, "ambiguous_materials"), "name the run with --from instead");
    }
    EACH_OF(maker->paths, path) {
        TaskInput *input = input_at(choice, *path);
        if (!input->run)
            set_maker(choice, input, maker);
    }
    if (jget(choice->used, maker->task))
        add_to_lineage(choice, maker);
    return NULL;
}

static Op *use_uploaded(void *self) {
    Choice *choice = self;
    const Task *task = choice->run->head.task;
    AUTO(json_t) named = json_copy(choice->used);
    EACH_OF(choice->found, maker) {
        Error *err = jget(named, maker->task) ? NULL : credit_upload_to(choice, maker);
        if (err)
            return sequence_check(self, err);
    }
    for (size_t i = 0; i < task->materials_from_count; i++) {
        const char *name = task->materials_from[i];
        if (has_all_outputs_of(choice, name))
            jset(choice->run->lineage, name, json_text(jstr_or(choice->used, name, REPLACED)));
    }
    return NULL;
}

/* The latest runs, one at a time, as each narrows the choice of the next. */

static Op *add_latest(void *self);

static void latest_found(Error *err, json_t *nothing, void *self) {
    Choice *choice = self;
    json_decref(nothing);
    if (!err && choice->found.count && !op_stopped(self)) {
        add_to_lineage(choice, choice->found.items);
        if (add_latest(self))
            return;
    }
    sequence_continue(err, NULL, self);
}

static Op *add_latest(void *self) {
    Choice *choice = self;
    AUTO(json_t) names = lacking(choice, false);
    sources_clear(&choice->found);
    if (!json_array_size(names))
        return NULL;
    return store_task_outputs_latest_start(choice->front->store, choice->owner, names, choice->run->lineage,
                                           choice->run->head.task->name, add_found,
                                           (Then){self, latest_found, self});
}

/* The lineage's runs, for what is still lacking. */

static Op *find_rest(void *self) {
    Choice *choice = self;
    sources_clear(&choice->found);
    AUTO(json_t) names = lacking(choice, true);
    AUTO(json_t) ids = json_array();
    EACH_ITEM(names, name)
        json_array_append(ids, jget(choice->run->lineage, json_string_value(name)));
    return store_task_outputs_by_id_start(choice->front->store, choice->owner, ids, add_found, NEXT(self));
}

static Error *no_materials(const Choice *choice, const char *name) {
    const char *id = jstr(choice->run->lineage, name);
    AUTO(char) others = text_list(choice->run->lineage);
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

static Error *check_nothing_lacks(const Choice *choice) {
    AUTO(json_t) absent = lacking(choice, false);
    AUTO(json_t) sought = lacking(choice, true);
    EACH_ITEM(sought, name)
        if (!MAP_FIND(choice->found, jstr(choice->run->lineage, json_string_value(name))))
            json_array_append(absent, name);
    return json_array_size(absent) ? no_materials(choice, json_string_value(json_array_get(absent, 0)))
                                   : NULL;
}

static Op *use_rest(void *self) {
    Choice *choice = self;
    Error *err = choice->upload ? NULL : check_nothing_lacks(choice); /* an upload stands in for what lacks */
    err = err ?: copy_found(choice);
    EACH_MEMBER(choice->used, name, id)
        text_list_add(&choice->run->materials_from, json_string_value(id));
    return sequence_check(self, err);
}

static void choice_clear(void *self) {
    Choice *choice = self;
    sources_clear(&choice->found);
    map_clear(&choice->input_numbers);
    json_decref(choice->used);
}

Op *sources_choose_start(FrontDoor *front, DispatchState *run, const TextList *from, const Upload *upload,
                         Sources *copies, Then then) {
    static Step *const steps[] = {find_named, use_named, find_uploaded, use_uploaded,
                                  add_latest, find_rest, use_rest,      NULL};
    Choice *choice = sequence_new(sizeof *choice, choice_clear, then);
    choice->front = front;
    choice->run = run;
    choice->from = from;
    choice->upload = upload;
    choice->copies = copies;
    choice->owner = accounts_is_admin(front, run->head.caller) ? NULL : run->head.caller;
    choice->used = json_object();

    /* The lineage is shared with the request, and the two lists are shown even if they stay empty. */
    AUTO(json_t) inherited = run->lineage;
    run->lineage = json_copy(inherited) ?: json_object();
    run->inputs.items = xalloc(0);
    run->materials_from.items = xalloc(0);
    if (upload) {
        run->unlisted_inputs = upload->unlisted;
        EACH_OF(upload->files, file)
            input_at(choice, file->name);
    }
    return sequence_run(choice, steps);
}
