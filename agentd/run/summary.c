#include "agentd/run/summary.h"

json_t *summary_later(const RunState *state) {
    bool went_on = state->end && state->record_count > state->end_index + 1;
    if (!went_on && !state->conversation_holders && !state->a2a_messages.count)
        return NULL;
    json_t *later = json_object(), *messages = NULL;
    EACH_RECORD(&state->a2a_messages, record)
        json_array_append_new(messages = messages ?: json_array(), record_to_json(record));
    jset(later, "usage", went_on ? usage_to_json(&state->usage) : NULL);
    jset(later, "conversation_holders", json_deep_copy(state->conversation_holders));
    jset(later, "a2a_messages", messages);
    return later;
}
