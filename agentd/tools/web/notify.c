/* Ninetrix's `notify`. The model chooses the webhook, so the network policy must allow it. */
#include "agentd/tools/web/web.h"
#include "lib/base/embed.h"
#include "lib/base/log.h"

EMBED(notify_definitions, "agentd/tools/web/notify.json");

static Error *report(const ToolCall *call, const json_t *reply, Buf *text) {
    buf_puts(text, "The webhook accepted the notification.");
    return web_error(reply);
}

static Op *call_start(const ToolCall *call, Then then) {
    const char *message = jstr(call->arguments, "message"), *url = jstr(call->arguments, "webhook_url");
    if (!jstr_is(call->arguments, "channel", "webhook")) {
        if (!text_is_blank(url))
            return op_return(error_new(ERR_INVALID, "webhook_url is only for the channel \"webhook\""), NULL,
                             then);
        log_info(call->trace_id, "notification: %s", message);
        return op_return(NULL, json_string("The notification is in the log."), then);
    }
    if (!url)
        return op_return(error_new(ERR_INVALID, "the webhook channel needs a webhook_url"), NULL, then);

    /* Chat services read `text`. */
    AUTO(json_t) body =
        json_pack("{s:s, s:s, s:s}", "message", message, "text", message, "agent", call->spec->name);
    Then step = tool_report_then(call, report, then);
    web_call_start(call, &(WebRequest){.method = "POST", .url = url, .json = body}, step);
    return step.parent;
}

static void open_toolset(Toolset *toolset) {
    web_open_toolset(toolset, notify_definitions);
}

static const ToolsetType notify = {.name = "builtin:notify",
                                   .open = open_toolset,
                                   .call_start = call_start,
                                   .own_options = &web_options_table};
TABLE_ROW(toolset_types, notify);
