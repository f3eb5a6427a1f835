/* GET /health and GET /status */
#include "agentd/api/routes/status.h"

#include "agentd/api/openapi.h"
#include "agentd/api/routes/chosen_model.h"
#include "agentd/run/registry.h"
#include "agentd/store/damage.h"
#include "agentd/store/journal.h"
#include "agentd/tasks/work.h"
#include "lib/spec/limits.h"

DESCRIBE_ROUTES(agent, "agentd/api/routes/agent.api.json");

static Op *health_start(Request *request, Then then) {
    if (journal_fault())
        request->status = 503;
    return op_return(
        NULL,
        json_pack("{s:s, s:s}", "status", journal_fault() ? "storage" : "ok", "agent", config_agent_name()),
        then);
}

static const Route health = {"GET", "/health", ALLOW_ANYONE, .start = health_start};
TABLE_ROW(routes, health);

/* Those that it hands work to itself: the spec's peers also have the far end of a chain of handoffs. */
static json_t *peer_names(const Config *config) {
    json_t *names = json_array();
    EACH_MEMBER(jget(config->spec, "peers"), name, peer)
        if (json_array_has(jget(config->settings, "collaborators"), name) ||
            json_array_has(jget(config->settings, "sub_agents"), name) ||
            json_array_has(jget(config->settings, "handoffs"), name))
            json_array_append_new(names, json_string(name));
    return names;
}

static json_t *present_status(void) {
    const Config *config = config_current();
    const json_t *model = jget(config->settings, "model");
    json_int_t waiting = 0;
    EACH_ENTRY(Run, registry_live_runs(), run)
        waiting += text_is(state_status(&run->state), "waiting");
    const Error *trouble = journal_damage() ?: journal_fault();
    json_t *status =
        json_pack("{s:s, s:O?, s:O?, s:b, s:b, s:o?, s:O?, s:I, s:I}", "name", config_agent_name(), //
                  "description", jget(config->spec, "description"), "model", jget(model, "label"),  //
                  "scripted", jstr_is(model, "protocol", "scripted"), "healthy", !trouble,          //
                  "error", trouble ? error_to_json(trouble) : NULL,                                 //
                  "spec_hash", jget(config->spec, "hash"),                                          //
                  "active_runs", (json_int_t)registry_active_count() + (json_int_t)work_count(),
                  "waiting_runs", waiting);
    json_object_update_new(status, journal_sizes());
    jset(status, "new_journal", json_boolean(journal_is_new()));
    jset(status, "missing_tools", json_deep_copy(toolbox_missing(config->toolbox)) ?: json_array());
    jset(status, "guards", json_deep_copy(toolbox_guard_report(config->toolbox)));
    jset(status, "welcome_message", json_incref(jget(config->settings, "welcome_message")));
    jset(status, "commands", json_incref(jget(config->settings, "commands")));
    jset(status, "max_request_bytes",
         json_integer(
             jint_or(jget(config->settings, "limits"), "max_request_bytes", DEFAULT_MAX_REQUEST_BYTES)));
    jset(status, "peers", peer_names(config));
    jset(status, "models", chosen_model_options());
    jset(status, "chosen_model", json_incref(jget(config->spec, "chosen_model")));
    return status;
}

typedef struct {
    Op op;
    Config *config;
} Readiness;

static void tools_ready(Error *err, json_t *nothing, void *user) {
    Readiness *readiness = user;
    json_decref(nothing);
    op_finish(&readiness->op, err, err || op_stopped(&readiness->op) ? NULL : present_status());
}

static void readiness_clear(void *self) {
    config_release(((Readiness *)self)->config);
}

Op *status_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Readiness), .clear = readiness_clear};
    if (!exchange_query(request->exchange, "wait"))
        return op_return(NULL, present_status(), then);
    Readiness *readiness = op_new(&type, then);
    readiness->config = config_keep(config_current());
    toolbox_ready_start(readiness->config->toolbox, THEN(readiness, tools_ready));
    return &readiness->op;
}

static const Route status = {"GET", "/status", ALLOW_USER, .start = status_start};
TABLE_ROW(routes, status);
