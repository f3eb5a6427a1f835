// A run's records, one to a line, as they are converted, folded, replayed and summarised.
// Dictionary: agentd/run/record_fields.c agentd/run/event.c agentd/run/summary.c
#include "agentd/run/events.h"
#include "agentd/run/summary.h"
#include "agentd/run/upgrade.h"
#include "tests/fuzz/fuzz.h"

static void write_event(const Event *event, void *nothing) {
    AUTO(json_t) json = event_to_json(event);
    json_decref(event_to_preview(event, "child"));
}

static void read_as_summary(const json_t *records, const json_t *later) {
    size_t count = json_array_size(records);
    RunState state;
    state_init(&state, "agent");
    error_free(summary_apply(&state, &(RunSummary){.record_count = count,
                                                   .end_index = count - 1,
                                                   .accepted = json_array_get(records, 0),
                                                   .ended = json_array_get(records, count - 1),
                                                   .later = later}));
    state_clear(&state);
}

void fuzz(const char *text, size_t length) {
    AUTO(json_t) lines = fuzz_lines(text, length);
    AUTO(json_t) records = json_array();
    RunUpgrade *upgrade = run_upgrade_new("agent");
    RunState state;
    state_init(&state, "agent");
    EACH_ITEM(lines, line) {
        AUTO(json_t) json = json_loads(json_string_value(line), JSON_ALLOW_NUL, NULL);
        if (!json_is_object(json))
            continue;
        json_array_append(records, json);
        run_upgrade_record(upgrade, json);
        AUTO(Record) record = record_from_json(json);
        if (!state.start && !record_starts_run(record))
            continue;
        state_apply(&state, record);
        events_visit(&state, record, write_event, NULL);
    }
    AUTO(json_t) later = run_upgrade_later(upgrade);
    if (json_array_size(records))
        read_as_summary(records, later ?: json_array_get(records, 1));
    run_upgrade_free(upgrade);
    state_clear(&state);
}
