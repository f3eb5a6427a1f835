/* GET /triggers and DELETE /triggers/{id} */

#include "agentd/api/openapi.h"
#include "agentd/front/webhooks.h"
#include "agentd/run/config.h"
#include "agentd/triggers/schedules.h"

DESCRIBE_ROUTES(triggers, "agentd/api/routes/triggers.api.json");

typedef struct {
    Op op;
    const Request *request;
} Asking;

static json_t *list_triggers(void) {
    json_t *webhooks = json_array();
    EACH_ITEM(jget(config_current()->settings, "webhooks"), webhook) {
        AUTO(char) path = webhook_path(webhook);
        json_t *row = json_copy(webhook);
        jset(row, "path", json_text(path));
        json_array_append_new(webhooks, row);
    }
    return json_pack("{s:o, s:o}", "webhooks", webhooks, "schedules", schedules_list(NULL));
}

static void schedules_ready(Error *err, json_t *nothing, void *self) {
    Asking *asking = self;
    const char *id = asking->request->params[0];
    json_decref(nothing);
    if (!err && id && !(err = schedules_cancel(id, NULL)))
        request_audit(asking->request, "schedule.cancel", asking->request->agent->name, id, NULL);
    op_finish(&asking->op, err, err ? NULL : list_triggers());
}

static Op *triggers_start(Request *request, Then then) {
    static const OpType type = {.size = sizeof(Asking)};
    Asking *asking = op_new(&type, then);
    asking->request = request;
    schedules_ready_start(THEN(asking, schedules_ready));
    return &asking->op;
}

static const Route list_route = {"GET", "/triggers", ALLOW_ADMIN, .start = triggers_start};
static const Route cancel_route = {"DELETE", "/triggers/{id}", ALLOW_ADMIN, .start = triggers_start};
TABLE_ROW(routes, list_route);
TABLE_ROW(routes, cancel_route);
