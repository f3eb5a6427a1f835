/* PUT and DELETE /model */
#include "agentd/api/routes/chosen_model.h"

#include "agentd/api/openapi.h"
#include "agentd/api/router.h"
#include "agentd/api/routes/spec.h"
#include "agentd/api/routes/status.h"
#include "agentd/store/settings.h"
#include "lib/base/log.h"
#include "lib/base/sequence.h"
#include "lib/spec/rows.h"

DESCRIBE_ROUTES(chosen_model, "agentd/api/routes/chosen_model.api.json");

static ROW_TABLE(choice_table, ModelChoice, "Model choice", //
                 ROW_TEXT(ModelChoice, model, "Its label.", .required = true),
                 ROW_TEXT(ModelChoice, by, "Who chose it."), ROW_TEXT(ModelChoice, at, "When."));

void chosen_model_clear(ModelChoice *choice) {
    rows_clear(&choice_table, choice);
}

json_t *chosen_model_options(const Agent *agent) {
    json_t *labels = json_array();
    EACH_OF(agent->config->chat_models, model)
        if (!json_array_has(labels, (*model)->label))
            json_array_append_new(labels, json_string((*model)->label));
    return labels;
}

json_t *chosen_model_status(const Router *router) {
    const ModelChoice *choice = &router->model_choice;
    if (!choice->model)
        return NULL;
    json_t *status = json_pack("{s:s, s:b}", "instead_of", router->spec->settings->model->label, "in_force",
                               text_is(router->agent->settings->model->label, choice->model));
    json_object_update_new(status, rows_write(&choice_table, choice));
    return status;
}

typedef struct {
    Op op;
    ModelChoice *choice;
} Loading;

static void loaded(Error *err, json_t *saved, void *self) {
    Loading *loading = self;
    if (!err && json_is_object(saved))
        err = error_wrap(rows_read(&choice_table, saved, loading->choice), "read the chosen model");
    json_decref(saved);
    op_finish(&loading->op, err, NULL);
}

Op *chosen_model_load_start(Router *router, Then then) {
    static const OpType type = {.size = sizeof(Loading)};
    Loading *loading = op_new(&type, then);
    loading->choice = &router->model_choice;
    store_model_choice_load_start(router->store, THEN(loading, loaded));
    return &loading->op;
}

typedef struct {
    Sequence sequence;
    Request *request;
} Change;

static Op *await_disk(void *self) {
    return store_sync_start(((Change *)self)->request->router->store, NEXT(self));
}

static Op *give_status(void *self) {
    return status_start(((Change *)self)->request, NEXT(self));
}

/* NULL, or the spec's own model, is no choice. */
static Op *choose(Request *request, const char *label, Then then) {
    static Step *const steps[] = {await_disk, give_status, NULL};
    Router *router = request->router;
    Agent *agent = request->agent;
    if (store_fault(router->store))
        return op_return(error_copy(store_fault(router->store)), NULL, then);
    AUTO(char) before = xstrdup(agent->settings->model->label);
    ModelChoice *choice = &router->model_choice;
    chosen_model_clear(choice);
    if (label && !text_is(label, router->spec->settings->model->label))
        *choice = (ModelChoice){xstrdup(label), xstrdup(caller_short_name(&request->caller)),
                                xstrdup(time_text(clock_unix_ms()).text)};
    AUTO(json_t) stored = choice->model ? rows_write(&choice_table, choice) : NULL;
    store_model_choice_save(router->store, stored);
    spec_put_in_force(router, router->spec);
    const char *now = agent->settings->model->label;
    if (!text_is(before, now)) {
        request_audit(request, "model.change", agent->name, now, json_pack("{s:s}", "from", before));
        log_info(NULL, "%s changed the model to %s", request->caller.name, now);
    }
    Change *change = sequence_new(sizeof *change, NULL, then);
    change->request = request;
    return sequence_run(change, steps);
}

static Op *put_start(Request *request, Then then) {
    const char *label = jstr(request->body, "model"), *agent = request->agent->name;
    AUTO(json_t) options = chosen_model_options(request->agent);
    if (json_array_has(options, label))
        return choose(request, label, then);
    AUTO(char) names = text_list(options);
    Error *err = error_new(ERR_INVALID, "\"model\" must be one that %s has a key for: %s", agent, names);
    return op_return(error_remedy(err, "swarmctl agent model %s PROVIDER/MODEL", agent), NULL, then);
}

static Op *delete_start(Request *request, Then then) {
    return choose(request, NULL, then);
}

static const Route put_model = {"PUT", "/model", ALLOW_ADMIN, .start = put_start};
static const Route delete_model = {"DELETE", "/model", ALLOW_ADMIN, .start = delete_start};
TABLE_ROW(routes, put_model);
TABLE_ROW(routes, delete_model);
