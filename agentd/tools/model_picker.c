/* change_model and revert_model. The choice lasts for the thread. */
#include "agentd/run/thread.h"
#include "agentd/toolbox/own_options.h"

typedef struct {
    json_t *models;
} PickerOptions;

static OPTIONS_TABLE(options_table, PickerOptions,
                     ROW_JSON(PickerOptions, models, "The names to choose from.", .check = rows_check_texts,
                              .required = true));

static void open_toolset(Toolset *toolset) {
    const PickerOptions *options = toolset->own_options;
    json_t *change = json_pack("{s:s, s:{s:{s:s, s:O}}, s:[s]}", "type", "object", "properties", "model",
                               "type", "string", "enum", options->models, "required", "model");
    toolset->instruction = xstrdup(
        "## Models\nWith change_model you can move to a model that suits the work better: a stronger "
        "one for what is hard, a cheaper one for what is easy. Call revert_model when that work is done.");
    ToolList tools = {0};
    tool_list_add(
        &tools, tool_new((Tool){.name = "change_model",
                                .description = "Has another model take the next turns of this conversation.",
                                .parameters = change,
                                .effect = EFFECT_READS}));
    tool_list_add(&tools, tool_new((Tool){.name = "revert_model",
                                          .description = "Goes back to the usual model.",
                                          .parameters = json_object(),
                                          .effect = EFFECT_READS}));
    toolset_offer(toolset, tools);
}

static Op *call_start(const ToolCall *call, Then then) {
    const char *name = tool_call_is(call, "change_model") ? jstr(call->arguments, "model") : NULL;
    thread_remember(call->run, "model", name ? json_textf("picked %s", name) : json_false());
    return op_return(NULL, json_textf("The model is now %s.", name ?: "the usual one"), then);
}

static const ToolsetType model_picker = {
    .name = "model_picker", .open = open_toolset, .call_start = call_start, .own_options = &options_table};
TABLE_ROW(toolset_types, model_picker);
