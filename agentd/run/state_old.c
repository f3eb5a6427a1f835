/* Old: the JSON members of RunState, until their last reader has moved. */
#include "agentd/run/event.h"
#include "agentd/run/state.h"

void state_apply_old(RunState *state, const Record *record, const json_t *json) {
    if (!state->records) {
        state->records = json_array();
        state->messages = json_array();
        state->progress = json_array();
        state->questions = json_object();
    }
    json_array_append(state->records, (json_t *)json);
    Child *child = state_child(state, jstr(json, "child"));
    const char *site = jstr(json, "occasion");
    switch (record->type) {
    case RECORD_ACCEPTED:
        state->accepted = json;
        break;
    case RECORD_STOPPING:
        state->stopping = json;
        break;
    case RECORD_ENDED:
        state->ended = json;
        break;
    case RECORD_REPLY:
        state->reply = jget(json, "message");
        if (record->reply.message->role != MESSAGE_ASSISTANT)
            break;
        state->calls = jget(state->reply, "calls");
        json_array_clear(state->progress);
        for (size_t i = 0; i < state->call_count; i++)
            json_array_append(state->progress, json_null());
        break;
    case RECORD_CALL_STARTED ... RECORD_CALL_ENDED:
        json_array_set(state->progress, record->call.index,
                       record->type == RECORD_CALL_STARTED ? json_true() : (json_t *)json);
        break;
    case RECORD_QUESTION:
        state->asked = state->asked ?: json_object();
        jset(state->asked, record->question.key, json_pack("{s:O}", "question", jget(json, "question")));
        break;
    case RECORD_ANSWER:
        jset(jget(state->asked, record->answer.key), "answer", json_share(json));
        break;
    case RECORD_STAGE_STARTED:
    case RECORD_STAGE_ENDED:
        state->stages = state->stages ?: json_object();
        if (!jget(state->stages, site))
            jset(state->stages, site, json_object());
        jset(jget(state->stages, site), record->stage.name,
             json_incref(jget(json, "outcome")) ?: json_true());
        if (record->stage.site.point == BEFORE_FIRST_TURN)
            json_array_clear(state->messages);
        break;
    case RECORD_SIDE_CALL:
        state->asides = state->asides ?: json_object();
        jset(state->asides, record->side_call.key, json_incref(jget(json, "answer")));
        break;
    case RECORD_CHILD_STARTED:
        child->started = json;
        child->started_place = record->index;
        break;
    case RECORD_CHILD_STOP:
        child->stop = jget(json, "error");
        break;
    case RECORD_CHILD_ENDED:
        child->ended = json;
        break;
    default:
        break;
    }
    if (!state->last_reply)
        state->reply = NULL;
    for (size_t i; (i = json_array_size(state->messages)) < state->conversation.count;)
        json_array_append_new(state->messages, message_to_json(state->conversation.items[i]));
    const char *id;
    json_t *value;
    void *next;
    json_object_foreach_safe(state->questions, next, id, value)
        if (!state_open_question(state, id))
            json_object_del(state->questions, id);
    EACH_ENTRY(Question, &state->open_questions, question)
        jset(state->questions, question->id, json_share(question->json));
}

void state_clear_old(RunState *state) {
    json_t *owned[] = {state->given,    state->progress, state->asked,  state->records,
                       state->messages, state->stages,   state->asides, state->questions};
    for (size_t i = 0; i < COUNT(owned); i++)
        json_decref(owned[i]);
}

const char *state_status(const RunState *state) {
    return run_status_name(state->status);
}

#include "agentd/run/events.h"
#include "agentd/run/run.h"

json_t *event_new(const char *type, const char *agent, const char *trace_id, json_t *fields) {
    json_t *event = json_object();
    jset(event, "type", json_string_nocheck(type));
    json_object_update_new(event, fields);
    jset(event, "agent", json_string_nocheck(agent));
    jset(event, "trace_id", json_string_nocheck(trace_id));
    return event;
}

json_t *event_custom(const char *name, const char *agent, const char *trace_id, json_t *value) {
    return event_new("CUSTOM", agent, trace_id, json_pack("{s:s, s:o}", "name", name, "value", value));
}

json_t *event_of_end(const json_t *run) {
    Event event = event_of_run_end(run);
    return event_to_json(&event);
}

static void collect(const Event *event, void *events) {
    json_array_append_new(events, event_to_json(event));
}

json_t *events_of_record(const RunState *state, size_t place) {
    const Run *run = (const Run *)((const char *)state - offsetof(Run, state));
    json_t *events = json_array();
    events_visit(state, run->records.items[place], collect, events);
    return events;
}
