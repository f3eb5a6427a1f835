#include "agentd/run/upgrade.h"

#include "agentd/run/summary.h"

struct RunUpgrade {
    RunState state;
};

RunUpgrade *run_upgrade_new(const char *agent) {
    RunUpgrade *upgrade = xalloc(sizeof *upgrade);
    state_init(&upgrade->state, agent);
    return upgrade;
}

void run_upgrade_record(RunUpgrade *upgrade, json_t *json) {
    RunState *state = &upgrade->state;
    AUTO(Record) record = record_from_json(json);
    if (!state->start && !record_starts_run(record))
        return;
    if (state_annotate(state, record))
        json_object_update_missing_new(json, record_to_json(record));
    state_apply(state, record);
    if (record->type == RECORD_REPLY)
        state_drop_old_messages(state, 0);
}

json_t *run_upgrade_later(const RunUpgrade *upgrade) {
    return summary_later(&upgrade->state);
}

void run_upgrade_free(RunUpgrade *upgrade) {
    if (upgrade)
        state_clear(&upgrade->state);
    free(upgrade);
}
