#include "swarmctl/swarm/chosen_models.h"

#include "swarmctl/swarm/status.h"
#include "swarmctl/swarm/swarm.h"
#include "swarmctl/terminal/output.h"

static bool is_overridden(const char *agent, const TextList *overrides) {
    EACH_OF(*overrides, item) {
        const char *flag = *item;
        if (flag[strcspn(flag, "=/")] != '=' || text_after(text_after(flag, agent), "="))
            return true;
    }
    return false;
}

static Error *review(const Pool *pool, const AgentStatus *status, bool discard) {
    const char *agent = status->name, *model = status->chosen.model, *by = status->chosen.by,
               *own = status->chosen.instead_of;
    if (discard) {
        const HttpRequest request = {.method = "DELETE", .url = "/model"};
        Error *err = AWAIT(NULL, swarm_request_start(pool, agent, &request, AWAITED));
        if (!err)
            output_progress("Discarded %s, which %s chose for %s in the dashboard.", model, by, agent);
        return error_wrap(err, "take back the model that was chosen for %s", agent);
    }
    if (status->chosen.in_force)
        output_progress("Kept on top of the file: %s uses %s, not %s, as %s chose in the dashboard. "
                        "swarmctl up --reset discards that.",
                        agent, model, own, by);
    else
        output_progress("%s uses %s, as it no longer has %s, which %s chose in the dashboard. "
                        "swarmctl up --reset discards that choice.",
                        agent, own, model, by);
    return NULL;
}

Error *chosen_models_review(const Pool *pool, bool reset, const TextList *overrides) {
    AUTO(json_t) reply = NULL;
    Error *err = AWAIT(&reply, swarm_request_start(pool, NULL, &(HttpRequest){.url = "/agents"}, AWAITED));
    AUTO_STATUSES statuses = {0};
    statuses_read(&statuses, reply);
    EACH_OF(statuses, status)
        if (!err && status->chosen.model)
            err = review(pool, status, reset || is_overridden(status->name, overrides));
    return err;
}
