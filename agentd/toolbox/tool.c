#include "agentd/toolbox/tool.h"

Tool *tool_new(Tool fields) {
    Tool *tool = xalloc(sizeof *tool);
    *tool = fields;
    tool->name = xstrdup(fields.name);
    tool->description = xstrdup(fields.description);
    tool->references = 1;
    return tool;
}

Tool *tool_keep(const Tool *tool) {
    Tool *kept = (Tool *)tool;
    kept->references++;
    return kept;
}

void tool_release(Tool *tool) {
    if (!tool || --tool->references)
        return;
    free((char *)tool->name);
    free((char *)tool->description);
    json_decref(tool->parameters);
    json_decref(tool->details);
    free(tool);
}

ToolNames tool_names_copy(const ToolNames *names) {
    return (ToolNames){xstrdup(names->name), xstrdup(names->alias), xstrdup(names->stand_in)};
}

void tool_names_clear(ToolNames *names) {
    free(names->name);
    free(names->alias);
    free(names->stand_in);
    *names = (ToolNames){0};
}
