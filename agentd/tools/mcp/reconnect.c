#include "agentd/tools/mcp/reconnect.h"

#include "agentd/tools/mcp/session.h"
#include "lib/base/redact.h"
#include "lib/base/sequence.h"

typedef struct {
    Sequence sequence;
    Agent *agent;
    json_t *urls;
} Reconnection;

static bool is_meant(const Reconnection *self, const McpToolset *toolset) {
    return toolset->access.login_url && json_array_has(self->urls, toolset->access.login_url);
}

static Op *forget(void *user) {
    const Reconnection *self = user;
    McpToolset *toolset;
    LIST_FOREACH(toolset, &self->agent->remote_servers, link) {
        if (!is_meant(self, toolset))
            continue;
        mcp_access_forget(&toolset->access);
        McpSession *session = connector_connection(&toolset->connector);
        if (session)
            mcp_session_lost(session);
    }
    return NULL;
}

static Op *connect_all(void *user) {
    const Reconnection *self = user;
    Op *all = op_all(false, NEXT_ANYWAY(user));
    McpToolset *toolset;
    LIST_FOREACH(toolset, &self->agent->remote_servers, link)
        if (is_meant(self, toolset))
            connector_wait_start(&toolset->connector, op_all_slot(all));
    return all;
}

/* A handshake that was under way may have failed for want of the new token. */
static Op *connect_again(void *user) {
    return ((Reconnection *)user)->sequence.failure ? connect_all(user) : NULL;
}

static Op *report(void *user) {
    const Reconnection *self = user;
    json_t *errors = json_array();
    const McpToolset *toolset;
    LIST_FOREACH(toolset, &self->agent->remote_servers, link)
        if (is_meant(self, toolset) && toolset->connector.toolset.failure)
            json_array_append_new(errors, redact_text(toolset->connector.toolset.failure->message));
    return sequence_end(user, NULL, json_pack("{s:o}", "errors", errors));
}

static void reconnection_clear(void *self) {
    json_decref(((Reconnection *)self)->urls);
}

Op *mcp_reconnect_start(Agent *agent, const json_t *urls, Then then) {
    static Step *const steps[] = {forget, connect_all, connect_again, report, NULL};
    Reconnection *self = sequence_new(sizeof *self, reconnection_clear, then);
    self->agent = agent;
    self->urls = json_share(urls);
    return sequence_run(self, steps);
}

void mcp_retry_refused(Agent *agent) {
    McpToolset *toolset;
    LIST_FOREACH(toolset, &agent->remote_servers, link) {
        Toolset *base = &toolset->connector.toolset;
        if (!error_is(base->failure, ERR_FORBIDDEN) || text_is(base->failure->code, LOGIN_NEEDED))
            continue;
        base->starting = true; /* so that `up` reports the new outcome */
        connector_wait_start(&toolset->connector, DETACHED);
    }
}
