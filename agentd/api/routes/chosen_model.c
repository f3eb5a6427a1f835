#include "agentd/api/routes/chosen_model.h"

#include "agentd/api/openapi.h"
#include "agentd/api/routes/spec.h"
#include "agentd/api/routes/status.h"
#include "agentd/audit/audit.h"
#include "agentd/run/config.h"
#include "agentd/store/journal.h"
#include "lib/base/log.h"

DESCRIBE_ROUTES(chosen_model, "agentd/api/routes/chosen_model.api.json");

static json_t *choice; /* {model, by, at}, or NULL */

static const char *label_in(const json_t *spec) {
    return jstr(jget(jget(spec, "settings"), "model"), "label");
}

/* Every chat model in the spec, its own first; a label may repeat. The caller owns the array. */
static json_t *models_in(const json_t *spec) {
    const json_t *settings = jget(spec, "settings");
    json_t *models = json_pack("[O*]", jget(settings, "model"));
    json_array_extend(models, jget(settings, "model_choices"));
    json_array_extend(models, jget(jget(settings, "fallback"), "models"));
    EACH_ITEM(jget(settings, "toolsets"), toolset)
        json_array_append(models, jget(toolset, "model"));
    json_array_extend(models, jget(spec, "former_models"));
    json_array_extend(models, jget(spec, "spare_models"));
    return models;
}

json_t *chosen_model_options(void) {
    AUTO(json_t) models = models_in(spec_as_given());
    json_t *labels = json_array();
    EACH_ITEM(models, model)
        if (!json_array_has(labels, jstr(model, "label")))
            json_array_append(labels, jget(model, "label"));
    return labels;
}

static void replace_model(json_t *spec, json_t *model) {
    json_t *settings = json_copy(jget(spec, "settings"));
    jset(settings, "model", json_incref(model));
    json_object_del(settings, "model_choices");
    jset(spec, "settings", settings);
}

json_t *chosen_model_over(const json_t *given) {
    json_t *spec = json_copy((json_t *)given), *models = models_in(given), *chosen = NULL;
    jset(spec, "former_models", models); /* a thread may have begun with any of them */
    if (!choice)
        return spec;
    EACH_ITEM(models, model)
        if (!chosen && jstr_is(model, "label", jstr(choice, "model")))
            chosen = model;
    json_t *shown = json_pack("{s:s?, s:b}", "instead_of", label_in(given), "in_force", chosen != NULL);
    json_object_update(shown, choice);
    jset(spec, "chosen_model", shown);
    if (chosen)
        replace_model(spec, chosen);
    else
        log_warn(NULL, "the chosen model %s is no longer among this agent's, so it uses %s",
                 jstr(choice, "model"), label_in(given));
    return spec;
}

static void loaded(Error *err, json_t *rows, void *op) {
    choice = json_incref(jget(json_array_get(rows, 0), "choice"));
    json_decref(rows);
    op_finish(op, err, NULL);
}

Op *chosen_model_load_start(Then then) {
    static const OpType type = {.size = sizeof(Op)};
    Op *op = op_new(&type, then);
    journal_query_start((Then){op, loaded, op}, "SELECT body AS choice_json FROM chosen_model", "");
    return op;
}

typedef struct {
    Op op;
    Request *request;
} Change;

static void saved(Error *err, json_t *rows, void *user) {
    Change *change = user;
    json_decref(rows);
    if (err)
        op_finish(&change->op, err, NULL);
    else
        status_start(change->request, THEN(change, op_forward));
}

/* NULL, or the spec's own model, is no choice. */
static Op *choose(Request *request, const char *label, Then then) {
    static const OpType type = {.size = sizeof(Change)};
    if (journal_fault())
        return op_return(error_copy(journal_fault()), NULL, then);
    AUTO(char) before = xstrdup(label_in(config_current()->spec));
    json_decref(MOVE(choice));
    if (label && !text_is(label, label_in(spec_as_given())))
        choice = json_pack("{s:s, s:s, s:s}", "model", label, "by", caller_short_name(&request->caller), "at",
                           time_text(clock_unix_ms()).text);
    journal_write("INSERT OR REPLACE INTO chosen_model VALUES (1, ?)", "j", choice);
    spec_put_in_force(spec_as_given());
    const char *now = label_in(config_current()->spec);
    if (!text_is(before, now)) {
        audit_note(request->caller.name, "model.change", config_agent_name(), now,
                   json_pack("{s:s}", "from", before));
        log_info(NULL, "%s changed the model to %s", request->caller.name, now);
    }
    Change *change = op_new(&type, then);
    change->request = request;
    /* A statement that writes is answered once it, and so all before it, is on disk. */
    journal_query_start(THEN(change, saved), "UPDATE chosen_model SET id = 1", "");
    return &change->op;
}

static Op *put_start(Request *request, Then then) {
    const char *label = jstr_or(request->body, "model", "");
    AUTO(json_t) options = chosen_model_options();
    if (json_array_has(options, label))
        return choose(request, label, then);
    AUTO(char) names = text_list(options);
    Error *err =
        error_new(ERR_INVALID, "\"model\" must be one that %s has a key for: %s", config_agent_name(), names);
    return op_return(error_remedy(err, "swarmctl agent model %s PROVIDER/MODEL", config_agent_name()), NULL,
                     then);
}

static Op *delete_start(Request *request, Then then) {
    return choose(request, NULL, then);
}

static const Route put_model = {"PUT", "/model", ALLOW_ADMIN, .start = put_start};
static const Route delete_model = {"DELETE", "/model", ALLOW_ADMIN, .start = delete_start};
TABLE_ROW(routes, put_model);
TABLE_ROW(routes, delete_model);
