/* The `think` toolset: a tool that does nothing, in whose argument a model can reason. */
#include "agentd/toolbox/toolset.h"
#include "lib/base/embed.h"

EMBED(think_definitions, "agentd/tools/think.json");

static void open_toolset(Toolset *toolset) {
    toolset_offer_defined(toolset, think_definitions, "think");
}

/* The thought is in the history already, as the call's argument. */
static Op *call_start(const ToolCall *call, Then then) {
    return op_return(NULL, json_string("Noted."), then);
}

static const ToolsetType think = {.name = "think", .open = open_toolset, .call_start = call_start};
TABLE_ROW(toolset_types, think);
