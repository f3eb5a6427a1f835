#include "swarmctl/swarm/status.h"

const char *status_error_of(const json_t *json) {
    return jstr(json, "error") ?: jstr(jget(json, "error"), "message");
}

AgentStatus status_read(json_t *json) {
    const json_t *guards = jget(json, "guards"), *chosen = jget(json, "chosen_model"),
                 *memory = jget(json, "memory");
    return (AgentStatus){.name = jstr(json, "name"),
                         .model = jstr(json, "model"),
                         .spec_hash = jstr(json, "spec_hash"),
                         .healthy = jbool(json, "healthy"),
                         .has_new_journal = jbool(json, "new_journal"),
                         .error = status_error_of(json),
                         .error_code = jstr(jget(json, "error"), "code"),
                         .active_runs = jint(json, "active_runs"),
                         .waiting_runs = jint(json, "waiting_runs"),
                         .missing_tools = jget(json, "missing_tools"),
                         .rules = jget(guards, "rules"),
                         .notes = jget(guards, "notes"),
                         .chosen = {jstr(chosen, "model"), jstr(chosen, "by"), jstr(chosen, "instead_of"),
                                    jbool(chosen, "in_force")},
                         .memory = {jint(memory, "cap_bytes"), jint(memory, "used_bytes"),
                                    jint(memory, "refusals"), jbool(memory, "short")},
                         .json = json};
}

void statuses_set(Statuses *statuses, json_t *json) {
    AgentStatus status = status_read(json);
    if (!status.name)
        return;
    AgentStatus *slot = MAP_FIND(*statuses, status.name) ?: LIST_ADD(*statuses);
    json_incref(json);
    json_decref(slot->json);
    *slot = status;
}

void statuses_read(Statuses *statuses, const json_t *reply) {
    statuses_clear(statuses);
    EACH_ITEM(jget(reply, "agents"), status)
        statuses_set(statuses, status);
}

const AgentStatus *statuses_get(const Statuses *statuses, const char *agent) {
    static const AgentStatus unknown;
    const AgentStatus *status = MAP_FIND(*statuses, agent);
    return status ?: &unknown;
}

void statuses_clear(Statuses *statuses) {
    EACH_OF(*statuses, status)
        json_decref(status->json);
    free(statuses->items);
    *statuses = (Statuses){0};
}
