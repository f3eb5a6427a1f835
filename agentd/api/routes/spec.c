#include "agentd/api/routes/spec.h"

#include "agentd/api/router.h"
#include "agentd/api/routes/chosen_model.h"
#include "agentd/api/routes/spec_file.h"
#include "agentd/audit/audit.h"
#include "agentd/run/activity.h"
#include "agentd/run/config.h"
#include "agentd/telemetry/telemetry.h"
#include "lib/base/log.h"
#include "lib/spec/limits.h"
#include "lib/spec/spec.h"

static json_t *given;

const json_t *spec_as_given(void) {
    return given;
}

void spec_put_in_force(const json_t *spec) {
    AUTO(json_t) replaced = given;
    AUTO(json_t) effective = chosen_model_over(spec);
    given = json_share(spec);
    config_apply(effective);
    activity_changed();
    telemetry_configure(jget(spec, "telemetry"));
    const json_t *settings = jget(spec, "settings");
    http_set_body_limit(
        (size_t)jint_or(jget(settings, "limits"), "max_request_bytes", DEFAULT_MAX_REQUEST_BYTES));
}

static void note_missing(const char *who, const char *action, const json_t *agents, const json_t *from) {
    EACH_MEMBER(agents, name, agent)
        if (!jget(from, name))
            audit_note(who, action, name, NULL, NULL);
}

static void note_changes(const char *who, const json_t *old, const json_t *new) {
    const json_t *was = jget(jget(jget(old, "settings"), "model"), "label");
    const json_t *is = jget(jget(jget(new, "settings"), "model"), "label");
    if (!json_equal(was, is))
        audit_note(who, "model.change", config_agent_name(), json_string_value(is),
                   json_pack("{s:O?}", "from", was));
    else if (!json_equal(jget(old, "settings"), jget(new, "settings")))
        audit_note(who, "settings.change", config_agent_name(), NULL, NULL);
    note_missing(who, "agent.add", jget(new, "agents"), jget(old, "agents"));
    note_missing(who, "agent.remove", jget(old, "agents"), jget(new, "agents"));
    EACH_MEMBER(jget(jget(new, "tasks"), "packages"), name, package)
        if (!json_equal(package, jget(jget(jget(old, "tasks"), "packages"), name)))
            audit_note(who, "agent.import", name, json_string_value(package), NULL);
}

/* Saved first, so that a restart never goes back to the old one. */
static Op *replace(const Request *request, const json_t *spec, Then then) {
    Error *err = spec_check(spec);
    if (!err && !jstr_is(spec, "name", config_agent_name()))
        err = error_new(ERR_INVALID, "this is %s, and the spec is for %s", config_agent_name(),
                        jstr(spec, "name"));
    err = err ?: spec_file_write(spec);
    if (err)
        return op_return(err, NULL, then);
    note_changes(request->caller.name, given, spec);
    spec_put_in_force(spec);
    request->router->on_new_spec(request->router);
    log_info(NULL, "new settings are in force");
    return op_return(NULL, json_pack("{s:O?}", "spec_hash", jget(spec, "hash")), then);
}

static Op *put_start(Request *request, Then then) {
    return replace(request, request->body, then);
}

static Op *patch_start(Request *request, Then then) {
    AUTO(json_t) spec = json_copy(given);
    json_object_update(spec, request->body);
    return replace(request, spec, then);
}

static const Route put_spec = {"PUT", "/spec", ALLOW_ADMIN, .start = put_start};
static const Route patch_spec = {"PATCH", "/spec", ALLOW_ADMIN, .start = patch_start};
TABLE_ROW(routes, put_spec);
TABLE_ROW(routes, patch_spec);
