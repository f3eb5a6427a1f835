/* The `script` toolset: each tool is a command from the agentfile, which gets its arguments as variables. */
#include "agentd/toolbox/toolset.h"
#include "agentd/toolhost/run_program.h"

static void script_open(Toolset *toolset) {
    ToolList tools = {0};
    EACH_MEMBER(jget(toolset->config, "shell"), name, script) {
        AUTO(char) usual = xformat("Run the script %s.", name);
        tool_list_add(&tools, tool_new((Tool){.name = name,
                                              .description = jstr_or(script, "description", usual),
                                              .parameters = tool_parameters_of(script),
                                              .effect = EFFECT_WRITES}));
    }
    toolset_offer(toolset, tools);
}

/* Bash evaluates a variable that it is asked to calculate with, and runs a command inside an array index. */
static bool would_be_run(const char *command, const char *value) {
    static const char *const calculating[] = {"((", "[[", "$[", "let ", "declare -i", "local -i", ":$"};
    const char *index = value ? strchr(value, '[') : NULL;
    if (!index || (!strstr(index, "$(") && !strchr(index, '`')))
        return false;
    for (size_t i = 0; i < COUNT(calculating); i++)
        if (strstr(command, calculating[i]))
            return true;
    return false;
}

/* Only declared arguments become variables. */
static Error *add_arguments(json_t *env, const json_t *script, const json_t *arguments) {
    EACH_MEMBER(jget(script, "args"), name, declared) {
        json_t *value = jget(arguments, name);
        AUTO(char) text = json_is_string(value) ? xstrdup(json_string_value(value)) : json_compact(value);
        if (would_be_run(jstr_or(script, "cmd", ""), text))
            return error_new(ERR_INVALID, "the shell could run part of the argument \"%s\" as a command",
                             name);
        json_object_set(env, name, value);
    }
    return NULL;
}

static Op *script_call_start(const ToolCall *call, Then then) {
    const json_t *config = call->toolset->config, *script = jget(jget(config, "shell"), call->tool->name);
    AUTO(json_t) env = json_object();
    json_object_update(env, jget(config, "env"));
    json_object_update(env, jget(script, "env"));
    Error *err = add_arguments(env, script, call->arguments);
    if (err)
        return op_return(err, NULL, then);
    Program program = {
        .command = jstr(script, "cmd"), .env = env, .cwd = jstr(script, "working_dir") ?: call->workdir};
    return program_run_start(program, NULL, tool_timeout_ms(call), then);
}

static const ToolsetType script = {.name = "script", .open = script_open, .call_start = script_call_start};
TABLE_ROW(toolset_types, script);
