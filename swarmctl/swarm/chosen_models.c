#include "swarmctl/swarm/chosen_models.h"

#include "swarmctl/swarm/swarm.h"
#include "swarmctl/terminal/output.h"

static bool is_overridden(const char *agent, const json_t *overrides) {
    EACH_ITEM(overrides, item) {
        const char *flag = json_string_value(item);
        if (flag[strcspn(flag, "=/")] != '=' || text_after(text_after(flag, agent), "="))
            return true;
    }
    return false;
}

static Error *settle(const json_t *pool, const char *agent, const json_t *choice, bool discard) {
    const char *model = jstr(choice, "model"), *by = jstr(choice, "by"), *own = jstr(choice, "instead_of");
    if (discard) {
        const HttpRequest request = {.method = "DELETE", .url = "/model"};
        Error *err = AWAIT(NULL, swarm_request_start(pool, agent, &request, AWAITED));
        if (!err)
            output_progress("Discarded %s, which %s chose for %s in the dashboard.", model, by, agent);
        return error_wrap(err, "take back the model that was chosen for %s", agent);
    }
    if (jbool(choice, "in_force"))
        output_progress("Kept on top of the file: %s uses %s, not %s, as %s chose in the dashboard. "
                        "swarmctl up --reset discards that.",
                        agent, model, own, by);
    else
        output_progress("%s uses %s, as it no longer has %s, which %s chose in the dashboard. "
                        "swarmctl up --reset discards that choice.",
                        agent, own, model, by);
    return NULL;
}

Error *chosen_models_settle(const json_t *pool, bool reset, const json_t *overrides) {
    AUTO(json_t) reply = NULL;
    Error *err = AWAIT(&reply, swarm_request_start(pool, NULL, &(HttpRequest){.url = "/agents"}, AWAITED));
    EACH_ITEM(jget(reply, "agents"), status) {
        const char *agent = jstr(status, "name");
        if (!err && jget(status, "chosen_model"))
            err = settle(pool, agent, jget(status, "chosen_model"), reset || is_overridden(agent, overrides));
    }
    return err;
}
