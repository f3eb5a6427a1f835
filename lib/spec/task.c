#include "lib/spec/task.h"

#include <ctype.h>

#include "lib/base/embed.h"
#include "lib/base/file.h"
#include "lib/base/json_schema.h"
#include "lib/base/zipfile.h"

enum { MAX_NAME_BYTES = 64 };

EMBED(task_schema, "lib/spec/task.json");

static Error *check_name(const char *name) {
    bool fits = *name && *name != '.' && *name != '-' && strlen(name) <= MAX_NAME_BYTES;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        fits = fits && (*at >= 0x80 || isalnum(*at) || strchr("._-", *at));
    return fits ? NULL
                : error_new(ERR_INVALID, "a Task's name is up to %d letters, digits, \"-\", \"_\" and \".\"",
                            MAX_NAME_BYTES);
}

static Error *normalize_step(json_t *step) {
    const json_t *text = jget(step, "run") ?: jget(step, "prompt");
    if (!jget(step, "run") == !jget(step, "prompt") || text_is_blank(json_string_value(text)))
        return error_new(ERR_INVALID, "it needs exactly one of run and prompt");
    if (strlen(json_string_value(text)) != json_string_length(text))
        return error_new(ERR_INVALID, "it holds a NUL character");
    const json_t *timeout = jget(step, "timeout");
    uint64_t ms = (uint64_t)(json_number_value(timeout) * 1000);
    Error *err = json_is_string(timeout) ? duration_parse(json_string_value(timeout), &ms) : NULL;
    if (err || (timeout && !ms))
        return err ?: error_new(ERR_INVALID, "its timeout must be above 0");
    jset(step, "timeout_ms", timeout ? json_integer((json_int_t)ms) : NULL);
    json_object_del(step, "timeout");
    return NULL;
}

/* What the Task's folder holds from the start could pass for something that it made. */
static Error *add_output(json_t *outputs, const char *written) {
    AUTO(char) path = NULL;
    Error *err = zipfile_plain_name(written, &path);
    if (err)
        return err;
    if (!*path || text_ends_with(written, "/"))
        return error_new(ERR_INVALID, "the output \"%s\" must name a file", written);
    if (path_is_within(path, "materials") || path_is_within(path, "skills") || text_is(path, "TOOLS.md"))
        return error_new(ERR_INVALID, "the output \"%s\" is among what the Task is given", written);
    if (!json_array_has(outputs, path))
        json_array_append_new(outputs, json_string(path));
    return NULL;
}

/* As in an agentfile, one item may stand alone. */
static json_t *with_lists(const json_t *given) {
    static const char *const lists[] = {"steps", "outputs", "materials_from"};
    json_t *task = json_copy((json_t *)given);
    for (size_t i = 0; i < COUNT(lists); i++)
        if (jget(task, lists[i]) && !json_is_array(jget(task, lists[i])))
            jset(task, lists[i], json_pack("[O]", jget(task, lists[i])));
    return task;
}

Error *task_define(const char *name, const json_t *given, json_t **out) {
    AUTO(json_t) written = with_lists(given);
    AUTO(json_t) schema = json_loads(task_schema, 0, NULL);
    AUTO(json_t) task = json_pack("{s:o}", "name", json_text(name));
    Error *err = check_name(name) ?: json_schema_check(schema, written);
    if (err)
        return err;
    json_object_update_missing_new(task, json_deep_copy(written));
    json_object_update_missing_new(task, json_pack("{s:[]}", "materials_from"));
    json_object_del(task, "source");
    jset(task, "outputs", json_array());
    EACH_ITEM(jget(task, "steps"), step)
        err = err ?: error_wrap(normalize_step(step), "step %zu", step_index + 1);
    EACH_ITEM(jget(written, "outputs"), output)
        err = err ?: add_output(jget(task, "outputs"), json_string_value(output));
    if (!err)
        *out = MOVE(task);
    return err;
}

static Error *read_names(const json_t *list, const char ***names, size_t *count) {
    *names = xalloc(json_array_size(list) * sizeof **names);
    EACH_ITEM(list, name) {
        if (!json_is_string(name))
            return error_new(ERR_INVALID, "a Task's outputs and materials_from are lists of text");
        (*names)[(*count)++] = json_string_value(name);
    }
    return NULL;
}

static Error *read_steps(const json_t *list, Task *task) {
    task->steps = xalloc(json_array_size(list) * sizeof *task->steps);
    EACH_ITEM(list, given) {
        TaskStep step = {.command = jstr(given, "run"),
                         .prompt = jstr(given, "prompt"),
                         .retries = jint(given, "retry"),
                         .timeout_ms = (uint64_t)jint(given, "timeout_ms"),
                         .continues_on_failure = jstr_is(given, "on_failure", "continue")};
        if (!step.command == !step.prompt)
            return error_new(ERR_INVALID, "step %zu needs exactly one of run and prompt", given_index + 1);
        task->steps[task->step_count++] = step;
    }
    return NULL;
}

Error *task_from_json(const json_t *definition, Task **out) {
    AUTO(Task) task = xalloc(sizeof *task);
    *task = (Task){.name = jstr(definition, "name"),
                   .agent = jstr(definition, "agent"),
                   .description = jstr(definition, "description"),
                   .definition = json_share(definition),
                   .references = 1};
    if (!task->name || !task->agent)
        return error_new(ERR_INVALID, "a Task needs a name and an agent");
    Error *err = read_steps(jget(definition, "steps"), task);
    err = err ?: read_names(jget(definition, "outputs"), &task->outputs, &task->output_count);
    err = err
              ?: read_names(jget(definition, "materials_from"), &task->materials_from,
                            &task->materials_from_count);
    if (!err)
        *out = MOVE(task);
    return err;
}

Task *task_keep(Task *task) {
    if (task)
        task->references++;
    return task;
}

void task_release(Task *task) {
    if (!task || --task->references)
        return;
    free(task->steps);
    free(task->outputs);
    free(task->materials_from);
    json_decref(task->definition);
    free(task);
}
