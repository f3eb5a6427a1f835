/* Folds records into a RunState.
 *
 * Each record is applied once, in order, and the first is `accepted`. A record that names a call, child or
 * question which the state does not have changes nothing. Where a member points into a record, the state
 * holds a reference: in `held` for the run's whole life, or in a CallState until the next reply. */
#include "agentd/run/state.h"

#include "agentd/run/event.h"
#include "lib/base/id.h"

enum { REPEATS_BEFORE_WARNING = 2 };

/* Most runs never need these objects. */
static json_t *lazily(json_t **object) {
    return *object = *object ?: json_object();
}

static void replace_json(json_t **member, const json_t *value) {
    json_t *former = *member;
    *member = json_share(value);
    json_decref(former);
}

static void hold(RunState *state, const Record *record) {
    records_add(&state->held, record);
}

static void finish_step(RunState *state, const Record *record) {
    state->step_index = record->index;
    state->crashes = 0;
}

static void note_message_id(RunState *state, const char *id) {
    if (id)
        jset(lazily(&state->message_ids), id, json_true());
}

static void apply_accepted(RunState *state, const Record *record) {
    hold(state, record);
    const RunStart *start = state->start = &record->start;
    state->started_ms = state->questions_changed_ms = record->at_ms;
    state->scripted = start->scripted;
    if (start->conversation)
        messages_extend(&state->conversation, start->conversation);
    else
        messages_add(&state->conversation, message_of_text(MESSAGE_USER, json_share(start->message)));
}

/* Turns and tool calls */

static void clear_calls(RunState *state) {
    for (size_t i = 0; i < state->call_count; i++)
        record_release((Record *)record_of(state->call_states[i].result));
    free(MOVE(state->call_states));
    free(MOVE(state->next_model));
}

static void begin_round(RunState *state, const Message *reply) {
    clear_calls(state);
    state->call_count = state->calls_left = message_count(reply, PART_CALL);
    state->calls_have_begun = false;
    if (state->call_count)
        state->call_states = xalloc(state->call_count * sizeof(CallState));
    CallState *call = state->call_states;
    EACH_PART(reply, PART_CALL, part) {
        call->part = part;
        state_call_id(state, state->reply_index, (size_t)(call - state->call_states), call->id);
        call++;
    }
}

static void apply_reply(RunState *state, const Record *record) {
    const Message *message = record->reply.message;
    finish_step(state, record);
    messages_add(&state->conversation, message_keep(message));
    usage_add(&state->usage, message->usage);
    state->last_reply = message;
    if (message->role != MESSAGE_ASSISTANT)
        return;
    state->turns++;
    state->reply_index = record->index;
    if (json_string_length(message_text(message)))
        replace_json(&state->text, message_text(message));
    note_message_id(state, record->reply.reasoning_id);
    note_message_id(state, record->reply.text_id);
    begin_round(state, message);
}

/* Counts rounds in a row that brought nothing new, which also catches two calls taking turns. */
static void count_repeats(RunState *state) {
    AUTO_BUF round = {0};
    bool polls = true;
    for (const CallState *call = state->call_states; call < state->call_states + state->call_count; call++) {
        polls = polls && call->result->polls;
        buf_puts(&round, call->part->name);
        buf_json(&round, call->part->arguments);
        buf_add(&round, json_string_value(call->result->text), json_string_length(call->result->text));
    }
    Id digest = id_hash(round.data, round.length);
    state->repeats = !polls && jget(state->rounds, digest.text) ? state->repeats + 1 : 0;
    jset(lazily(&state->rounds), digest.text, json_true());
}

static json_t *text_for_model(const RunState *state, const CallRecord *result) {
    if (state->repeats < REPEATS_BEFORE_WARNING)
        return json_share(result->text) ?: json_string("");
    return json_textf("%s\n\n[You have repeated this call and got the same result. Do something else or give "
                      "your answer; if you keep repeating it, you will be stopped.]",
                      json_string_value(result->text) ?: "");
}

static void close_round(RunState *state) {
    count_repeats(state);
    Message *results = message_new(MESSAGE_TOOL);
    for (const CallState *call = state->call_states; call < state->call_states + state->call_count; call++)
        message_add_result(results, call->part->id, call->part->name, text_for_model(state, call->result),
                           call->result->failed);
    messages_add(&state->conversation, results);
    state->last_reply = NULL;
}

static void apply_call(RunState *state, const Record *record, CallPhase phase) {
    if (record->call.index >= state->call_count || state->call_states[record->call.index].phase >= phase)
        return;
    CallState *call = &state->call_states[record->call.index];
    call->phase = phase;
    state->calls_have_begun = true;
    if (phase == CALL_STARTED)
        return;
    finish_step(state, record);
    record_release((Record *)record_of(call->result));
    call->result = &record_keep(record)->call;
    if (phase == CALL_RETURNED)
        return;
    state->next_model = state->next_model ?: xstrdup(record->call.model);
    if (!--state->calls_left)
        close_round(state);
}

/* Stages and side calls */

/* No model has seen the user's message yet, so it can still be replaced. */
static void add_to_message(RunState *state, const char *note) {
    MessageList *list = &state->conversation;
    Message **last = list->count ? &list->items[list->count - 1] : NULL;
    if (!last || (*last)->role != MESSAGE_USER) {
        messages_add(list, message_of_text(MESSAGE_USER, json_text(note)));
        return;
    }
    json_t *joined = json_textf("%s\n\n%s", json_string_value(message_text(*last)) ?: "", note);
    message_release(*last);
    *last = message_of_text(MESSAGE_USER, joined);
}

static void apply_stage(RunState *state, const Record *record) {
    const StageRecord *stage = &record->stage;
    AUTO(char) site = stage_site_name(stage->site);
    RecordList *list = map_get(&state->stages_by_site, site);
    if (!list)
        map_put(&state->stages_by_site, site, list = xalloc(sizeof *list));
    records_add(list, record);
    records_add(&state->stage_records, record);
    state->calls_have_begun = true;
    if (stage->site.point == BEFORE_FIRST_TURN && stage->outcome.note)
        add_to_message(state, stage->outcome.note);
}

static void apply_side_call(RunState *state, const Record *record) {
    hold(state, record);
    finish_step(state, record);
    usage_add(&state->usage, record->side_call.usage);
    map_put(&state->side_calls, record->side_call.key ?: "", (void *)&record->side_call);
}

/* Questions */

static void question_free(Question *question) {
    if (question)
        json_decref((json_t *)question->json);
    free(question);
}

static void open_question(RunState *state, const Question *question, int64_t at_ms) {
    Question *copy = xmalloc(sizeof *copy);
    *copy = *question;
    json_incref((json_t *)copy->json);
    question_free(map_get(&state->open_questions, copy->id));
    map_put(&state->open_questions, copy->id, copy);
    state->questions_changed_ms = at_ms;
}

static void close_question(RunState *state, const char *id, int64_t at_ms) {
    Question *question = map_get(&state->open_questions, id);
    map_remove(&state->open_questions, id);
    question_free(question);
    state->questions_changed_ms = at_ms;
}

static void apply_question(RunState *state, const Record *record) {
    const QuestionRecord *asked = &record->question;
    if (!asked->key || !asked->question.json || map_get(&state->own_questions, asked->key))
        return;
    hold(state, record);
    OwnQuestion *own = xalloc(sizeof *own);
    own->asked = asked;
    map_put(&state->own_questions, asked->key, own);
    open_question(state, &asked->question, record->at_ms);
    state->calls_have_begun = true;
}

static void apply_answer(RunState *state, const Record *record) {
    OwnQuestion *own = map_get(&state->own_questions, record->answer.key);
    if (!own)
        return;
    hold(state, record);
    own->answer = &record->answer;
    close_question(state, own->asked->question.id, record->at_ms);
}

/* Waits */

/* `via` is the run itself, or the child that passed the wait on. The caller frees the key. */
static char *wait_key(const char *via, const char *trace_id, const char *reason) {
    return xformat("%s %s %s", via, trace_id, reason);
}

static void apply_waiting(RunState *state, const char *via, const Event *event) {
    const WaitingRecord *wait = &event->waiting;
    if (!wait->reason)
        return;
    AUTO(char) key = wait_key(via, event->trace_id, wait->reason);
    if (!wait->message) {
        json_object_del(state->waits, key);
        return;
    }
    const char *since = jstr(jget(state->waits, key), "since");
    jset(lazily(&state->waits), key,
         json_pack("{s:s, s:s, s:s, s:s, s:s}", "reason", wait->reason, "message", wait->message, "agent",
                   event->agent, "trace_id", event->trace_id, "since",
                   since ?: time_text(event->at_ms).text));
}

/* Those of a run that has ended, and those that it passed on. */
static void drop_waits(RunState *state, const char *trace_id) {
    const char *key;
    json_t *wait;
    void *next;
    json_object_foreach_safe(state->waits, next, key, wait)
        if (text_after(key, trace_id) || jstr_is(wait, "trace_id", trace_id))
            json_object_del(state->waits, key);
}

/* Children */

/* A tool keys its handoff with its call's id, or with "ID-N" if the call makes several. */
static CallState *call_with_handoff(const RunState *state, const char *key) {
    for (size_t i = 0; i < state->call_count; i++) {
        const char *rest = text_after(key, state->call_states[i].id);
        if (rest && (!*rest || *rest == '-'))
            return &state->call_states[i];
    }
    return NULL;
}

static void apply_child_started(RunState *state, const Record *record) {
    const ChildStart *start = &record->child_start;
    if (!start->trace_id || !start->key || !start->agent)
        return;
    hold(state, record);
    Child *child = xalloc(sizeof *child);
    *child =
        (Child){.trace_id = start->trace_id, .agent = start->agent, .start = start, .open = json_object()};
    CallState *call = call_with_handoff(state, start->key);
    if (call) {
        call->has_child = true;
        child->call_id = xstrdup(call->id);
    }
    TAILQ_INSERT_TAIL(&state->children, child, link);
    map_put(&state->children_by_key, start->key, child);
    map_put(&state->children_by_key, start->trace_id, child);
    state->running_children++;
    state->calls_have_begun = true;
    if (start->conversation)
        state->conversation_child = child;
}

/* Adds the event to the child's open ones, or removes the one that it ends. A run and the step that made it
 * share an id, which `kind` tells apart. */
static void track_open(Child *child, const Event *event, const char *kind, const char *id, bool opens) {
    AUTO(char) key = xformat("%s %s", kind, id);
    if (opens)
        jset(child->open, key, json_share(event->json));
    else
        json_object_del(child->open, key);
}

static void apply_child_event(RunState *state, Child *child, const Record *record) {
    const ChildEvent *saved = &record->child_event;
    if (saved->cursor) {
        free(child->cursor);
        child->cursor = xstrdup(saved->cursor);
    }
    if (saved->digest)
        jset(lazily(&child->digests), saved->digest, json_true());
    Event event = event_from_json(saved->event);
    switch (event.type) {
    case EVENT_USAGE:
        usage_add(&state->usage, &event.usage.call);
        break;
    case EVENT_WAITING:
        apply_waiting(state, child->trace_id, &event);
        break;
    case EVENT_QUESTION:
        open_question(state, &event.question, record->at_ms);
        track_open(child, &event, "question", event.question.id, true);
        break;
    case EVENT_ANSWER:
        close_question(state, event.answer.id, record->at_ms);
        track_open(child, &event, "question", event.answer.id, false);
        break;
    case EVENT_MESSAGE:
        note_message_id(state, event.message.id);
        if (!event_is_reasoning(event.message.id) && text_is(event.trace_id, child->trace_id))
            replace_json(&child->last_text, event.message.text);
        break;
    case EVENT_RUN_STARTED ... EVENT_RUN_ERROR:
        track_open(child, &event, "run", event.trace_id, event.type == EVENT_RUN_STARTED);
        state->scripted |= event.run.object.scripted;
        drop_waits(state, event.trace_id);
        break;
    case EVENT_STEP_STARTED ... EVENT_STEP_FINISHED:
        track_open(child, &event, "step", event.step.trace_id, event.type == EVENT_STEP_STARTED);
        break;
    default:
        break;
    }
}

static void take_conversation_back(RunState *state, const Child *child, const Record *record) {
    const ChildEnd *end = &record->child_end;
    finish_step(state, record);
    state->turns++;
    if (end->conversation)
        messages_extend(&state->conversation, end->conversation);
    if (json_string_length(child->result))
        replace_json(&state->text, child->result);
    if (end->handoff_to) {
        state->owner = end->handoff_to;
        state->conversation_child = NULL;
    }
}

static void read_child_outcome(Child *child, const ChildEnd *end) {
    Event last = event_from_json(end->event);
    if (last.type == EVENT_RUN_FINISHED || last.type == EVENT_RUN_ERROR) {
        const RunView *run = &last.run.object;
        child->status = run->status;
        child->result = run->result;
        child->error = run->error ? error_from_json(ERR_FAILED, run->error) : NULL;
        if (run->json)
            return;
    }
    child->error = error_copy(end->error) ?: error_from_json(ERR_FAILED, NULL);
    child->status = text_is(child->error->code, "cancelled") ? RUN_CANCELLED : RUN_FAILED;
}

static void apply_child_ended(RunState *state, Child *child, const Record *record) {
    if (child->has_ended)
        return;
    hold(state, record);
    child->has_ended = true;
    drop_waits(state, child->trace_id);
    read_child_outcome(child, &record->child_end);
    child->needs_cancel = record->child_end.needs_cancel;
    json_decref(MOVE(child->open));
    state->running_children--;
    state->children_to_cancel += child->needs_cancel;
    if (child == state->conversation_child)
        take_conversation_back(state, child, record);
}

static void apply_remote(RunState *state, Child *child, const Record *record) {
    const RemoteFacts *news = &record->remote.facts;
    RemoteFacts *facts = &child->remote;
    hold(state, record);
    facts->task = news->task ?: facts->task;
    facts->context = news->context ?: facts->context;
    facts->question = news->question ?: facts->question;
    if (news->asked.is_set)
        facts->asked = news->asked;
    if (news->sent.is_set)
        facts->sent = news->sent;
}

static void apply_to_child(RunState *state, const char *trace_id, const Record *record) {
    Child *child = state_child(state, trace_id);
    if (!child)
        return;
    switch (record->type) {
    case RECORD_CHILD_EVENT:
        apply_child_event(state, child, record);
        break;
    case RECORD_CHILD_STOP:
        hold(state, record);
        child->stop_error = record->child_end.error;
        break;
    case RECORD_CHILD_ENDED:
        apply_child_ended(state, child, record);
        break;
    case RECORD_CHILD_RELEASED:
        state->children_to_cancel -= child->needs_cancel;
        child->needs_cancel = false;
        break;
    default:
        apply_remote(state, child, record);
    }
}

static void apply(RunState *state, const Record *record) {
    switch (record->type) {
    case RECORD_ACCEPTED:
        apply_accepted(state, record);
        break;
    case RECORD_STOPPING:
        hold(state, record);
        state->stop = &record->end;
        break;
    case RECORD_ENDED:
        hold(state, record);
        state->end = &record->end;
        state->end_index = record->index;
        state->ended_ms = record->at_ms;
        break;
    case RECORD_REPLY:
        apply_reply(state, record);
        break;
    case RECORD_RETRY:
        usage_add(&state->usage, record->retry.usage);
        break;
    case RECORD_WAITING:
        apply_waiting(state, state_trace_id(state),
                      &(Event){.agent = state->agent,
                               .trace_id = state_trace_id(state),
                               .at_ms = record->at_ms,
                               .waiting = record->waiting});
        break;
    case RECORD_CALL_STARTED:
        apply_call(state, record, CALL_STARTED);
        break;
    case RECORD_CALL_RETURNED:
        apply_call(state, record, CALL_RETURNED);
        break;
    case RECORD_CALL_ENDED:
        apply_call(state, record, CALL_ENDED);
        break;
    case RECORD_STAGE_STARTED:
    case RECORD_STAGE_ENDED:
        apply_stage(state, record);
        break;
    case RECORD_SIDE_CALL:
        apply_side_call(state, record);
        break;
    case RECORD_MEMO:
        jset(lazily(&state->memos), record->memo.key ?: "", json_share(record->memo.value));
        break;
    case RECORD_QUESTION:
        apply_question(state, record);
        break;
    case RECORD_ANSWER:
        apply_answer(state, record);
        break;
    case RECORD_CHILD_STARTED:
        apply_child_started(state, record);
        break;
    case RECORD_CHILD_EVENT:
        apply_to_child(state, record->child_event.trace_id, record);
        break;
    case RECORD_CHILD_STOP:
    case RECORD_CHILD_ENDED:
    case RECORD_CHILD_RELEASED:
        apply_to_child(state, record->child_end.trace_id, record);
        break;
    case RECORD_REMOTE:
        apply_to_child(state, record->remote.trace_id, record);
        break;
    case RECORD_A2A_MESSAGE:
        records_add(&state->a2a_messages, record);
        break;
    case RECORD_MOVED:
        hold(state, record);
        state->owner = record->moved_to;
        state->conversation_child = NULL;
        break;
    case RECORD_MISSING_TOOLS:
        replace_json(&state->missing_tools, record->missing_tools);
        break;
    case RECORD_CRASHED:
        state->crashes++;
        state->last_crash_index = record->index;
        break;
    case RECORD_ALLOWANCE: /* these only give events */
    case RECORD_NOTICE:
    case RECORD_UNKNOWN:
        break;
    }
}

void state_apply(RunState *state, Record *record) {
    record->index = state->record_count++;
    state->clock_ms = (uint64_t)record->clock_ms;
    apply(state, record);
    if (state->end)
        state->status = state->end->status;
    else
        state->status = state_has_questions(state) && !state->stop ? RUN_WAITING : RUN_RUNNING;
}

void state_init(RunState *state, const char *agent) {
    *state = (RunState){.agent = agent};
    TAILQ_INIT(&state->children);
}

static void child_free(Child *child) {
    free(child->call_id);
    free(child->cursor);
    json_decref(child->last_text);
    json_decref(child->open);
    json_decref(child->digests);
    error_free(child->error);
    free(child);
}

void state_clear(RunState *state) {
    for (Child *child; (child = TAILQ_FIRST(&state->children));) {
        TAILQ_REMOVE(&state->children, child, link);
        child_free(child);
    }
    clear_calls(state);
    messages_clear(&state->conversation);
    EACH_ENTRY(RecordList, &state->stages_by_site, list) {
        records_clear(list);
        free(list);
    }
    EACH_ENTRY(OwnQuestion, &state->own_questions, own)
        free(own);
    EACH_ENTRY(Question, &state->open_questions, question)
        question_free(question);
    Map *maps[] = {&state->children_by_key, &state->stages_by_site, &state->side_calls, &state->own_questions,
                   &state->open_questions};
    for (size_t i = 0; i < COUNT(maps); i++)
        map_clear(maps[i]);
    json_t *values[] = {state->text, state->rounds, state->memos, state->message_ids, state->missing_tools};
    for (size_t i = 0; i < COUNT(values); i++)
        json_decref(values[i]);
    json_decref(state->waits);
    records_clear(&state->stage_records);
    records_clear(&state->a2a_messages);
    records_clear(&state->held);
}

const char *state_trace_id(const RunState *state) {
    return state->start->trace_id;
}

const char *state_thread_id(const RunState *state) {
    return state->start->thread_id ?: state->start->trace_id;
}

const char *state_root_trace_id(const RunState *state) {
    return state->start->root_trace_id ?: state->start->trace_id;
}

RunScope state_scope(const RunState *state) {
    if (state->start->scope.agent)
        return state->start->scope;
    return (RunScope){state->agent, state->start->caller, state_thread_id(state)};
}

bool state_is_settled(const RunState *state) {
    return state->end && !state->running_children && !state->children_to_cancel;
}

bool state_has_questions(const RunState *state) {
    return json_object_size(state->open_questions.table);
}

const Question *state_open_question(const RunState *state, const char *id) {
    return map_get(&state->open_questions, id);
}

const json_t *state_own_wait(const RunState *state, const char *reason) {
    if (!json_object_size(state->waits))
        return NULL;
    AUTO(char) key = wait_key(state_trace_id(state), state_trace_id(state), reason);
    return jget(state->waits, key);
}

Child *state_child(const RunState *state, const char *key_or_trace_id) {
    return map_get(&state->children_by_key, key_or_trace_id);
}

const SideCallRecord *state_side_call(const RunState *state, const char *key) {
    return map_get(&state->side_calls, key);
}

const RecordList *state_stages(const RunState *state, StageSite site) {
    AUTO(char) name = state->stage_records.count ? stage_site_name(site) : NULL;
    return map_get(&state->stages_by_site, name);
}

const StageOutcome *state_stage_outcome(const RunState *state, StageSite site, const char *name) {
    EACH_RECORD(state_stages(state, site), record)
        if (record->type == RECORD_STAGE_ENDED && text_is(record->stage.name, name))
            return &record->stage.outcome;
    return NULL;
}

void state_call_id(const RunState *state, size_t reply_index, size_t index, char id[CALL_ID_SIZE]) {
    snprintf(id, CALL_ID_SIZE, "%s-%zu-%zu", state_trace_id(state), reply_index, index);
}
