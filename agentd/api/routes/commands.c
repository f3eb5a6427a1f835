/* POST /commands/{name}, so that a chat in a browser expands /NAME as the one in a terminal does. */
#include "agentd/api/openapi.h"
#include "agentd/api/route.h"
#include "lib/spec/command.h"

DESCRIBE_ROUTES(commands, "agentd/api/routes/commands.api.json");

static Op *expand_start(Request *request, Then then) {
    const ChatCommand *command = MAP_FIND(request->agent->settings->commands, request->params[0]);
    if (!command)
        return op_return(
            error_new(ERR_NOT_FOUND, "%s has no command /%s", request->agent->name, request->params[0]), NULL,
            then);
    AUTO(char) message = command_expand(command->instruction ?: "", jstr_or(request->body, "args", ""));
    return op_return(NULL, json_pack("{s:o}", "message", json_text(message)), then);
}

static const Route expand = {"POST", "/commands/{name}", ALLOW_USER, .start = expand_start};
TABLE_ROW(routes, expand);
