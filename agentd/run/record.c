/* The codec of records. One table of fields for each type copies, reads, writes and frees it.
 *
 * The stored form is format 1 and must not change: `type` comes first, and a member that is zero is left out
 * unless its field says otherwise. Reading never fails, so that one odd record cannot lock a run out. */
#include "agentd/run/record.h"

#include "lib/base/redact.h"

static const char *const status_names[] = {
    [RUN_RUNNING] = "running", [RUN_WAITING] = "waiting",     [RUN_COMPLETED] = "completed",
    [RUN_FAILED] = "failed",   [RUN_CANCELLED] = "cancelled",
};

const char *run_status_name(RunStatus status) {
    return status_names[status];
}

RunStatus run_status_of_name(const char *name) {
    for (RunStatus status = 0; status < COUNT(status_names); status++)
        if (text_is(name, status_names[status]))
            return status;
    return RUN_FAILED;
}

void usage_add(Usage *usage, const ModelUsage *call) {
    if (!call)
        return;
    usage->input_tokens += call->input_tokens;
    usage->output_tokens += call->output_tokens;
    usage->cached_tokens += call->cached_tokens;
    usage->cost_usd += call->cost_usd;
    usage->budget_usd += call->budget_usd;
    usage->cost_unknown |= !call->is_priced;
}

json_t *usage_to_json(const Usage *usage) {
    return json_pack("{s:I, s:I, s:I, s:o}", "input_tokens", (json_int_t)usage->input_tokens, "output_tokens",
                     (json_int_t)usage->output_tokens, "cached_tokens", (json_int_t)usage->cached_tokens,
                     "cost_usd", usage->cost_unknown ? json_null() : json_dollars(usage->cost_usd));
}

void usage_add_json(Usage *usage, const json_t *sum) {
    AUTO(ModelUsage) read = model_usage_from_json(sum);
    usage_add(usage, read);
}

/* A line for each member. Only the last, the thread, may itself hold a line break. */
char *run_scope_to_text(const RunScope *scope) {
    if (!scope->caller)
        return xstrdup(scope->agent);
    if (!scope->thread_id)
        return xformat("%s\n%s", scope->agent, scope->caller);
    return xformat("%s\n%s\n%s", scope->agent, scope->caller, scope->thread_id);
}

char *run_scope_from_text(const char *text, RunScope *out) {
    char *lines = xstrdup(text), *rest = lines;
    out->agent = strsep(&rest, "\n");
    out->caller = strsep(&rest, "\n");
    out->thread_id = rest;
    return lines;
}

static const char *const point_names[] = {
    [BEFORE_FIRST_TURN] = "start", [BEFORE_CALL] = "before", [AFTER_CALL] = "after",
    [ON_QUESTION] = "question",    [BEFORE_END] = "end",
};

char *stage_site_name(StageSite site) {
    return site.key ? xformat("%s %s", point_names[site.point], site.key) : xstrdup(point_names[site.point]);
}

/* The key is a copy. */
static StageSite stage_site_of_name(const char *name) {
    StagePoint point = BEFORE_FIRST_TURN;
    while (point < BEFORE_END && !text_after(name, point_names[point]))
        point++;
    return (StageSite){point, xstrdup(text_after(text_after(name, point_names[point]), " "))};
}

Question question_from_json(const json_t *json) {
    return (Question){.json = json,
                      .id = jstr_or(json, "id", ""),
                      .agent = jstr(json, "agent"),
                      .trace_id = jstr(json, "trace_id"),
                      .tool = jstr(json, "tool"),
                      .is_approval = jstr_is(json, "kind", "approval"),
                      .arguments = jget(json, "arguments"),
                      .message = jget(json, "message"),
                      .schema = jget(json, "schema")};
}

/* X(kind, the type of its member) */
#define FIELD_KINDS(X)                                                                                       \
    X(TEXT, char *)                                                                                          \
    X(JSON, json_t *)                                                                                        \
    X(FLAG, bool)                                                                                            \
    X(INT, int64_t)                                                                                          \
    X(INDEX, size_t)                                                                                         \
    X(OPTIONAL_INT, OptionalInt)                                                                             \
    X(OPTIONAL_REAL, OptionalReal)                                                                           \
    X(STATUS, RunStatus)                                                                                     \
    X(USAGE, Usage)                                                                                          \
    X(MODEL_USAGE, ModelUsage *)                                                                             \
    X(MESSAGE, Message *)                                                                                    \
    X(MESSAGES, MessageList *)                                                                               \
    X(ERROR, Error *)                                                                                        \
    X(SCOPE, RunScope)                                                                                       \
    X(SITE, StageSite)                                                                                       \
    X(QUESTION, Question)

#define KIND(name, T) FIELD_##name,
typedef enum { FIELD_KINDS(KIND) } FieldKind;
#define SLOT_TYPE(name, T) typedef T Slot_##name;
FIELD_KINDS(SLOT_TYPE)
#define SLOT(name) (*(Slot_##name *)slot)

typedef struct {
    const char *key;
    FieldKind kind;
    size_t offset;
    const char *group; /* the key of the object that holds it, if that is not the record itself */
    bool is_redacted;
    bool (*keeps_zero)(const Record *record); /* whether 0 or false is written; an index always is */
} Field;

/* A member's type picks its kind, so a table cannot disagree with its struct. */
#define KIND_CASE(name, T)                                                                                   \
    T:                                                                                                       \
    FIELD_##name,
// clang-format off
#define KIND_OF(member)                                                                                      \
    _Generic(((Record *)0)->member, FIELD_KINDS(KIND_CASE)                                                   \
             const char *: FIELD_TEXT, const json_t *: FIELD_JSON, const ModelUsage *: FIELD_MODEL_USAGE,    \
             const Message *: FIELD_MESSAGE, const MessageList *: FIELD_MESSAGES, const Error *: FIELD_ERROR)
#define FIELD(name, member, ...)                                                                             \
    {.key = name, .kind = KIND_OF(member), .offset = offsetof(Record, member), __VA_ARGS__}
// clang-format on
#define FIELDS(...) ((const Field[]){__VA_ARGS__, {0}})

static bool always(const Record *record) {
    return true;
}

static bool if_model_was_called(const Record *record) {
    return record->reply.message->usage;
}

static bool if_retried(const Record *record) {
    return record->retry.model;
}

static bool if_answered(const Record *record) {
    return record->answer.by;
}

static bool if_given_up(const Record *record) {
    return record->child_end.error;
}

#define LIMIT_FIELDS                                                                                         \
    FIELD("max_depth", start.limits.max_depth, .group = "limits"),                                           \
        FIELD("timeout_ms", start.limits.timeout_ms, .group = "limits"),                                     \
        FIELD("max_tokens", start.limits.max_tokens, .group = "limits"),                                     \
        FIELD("max_cost", start.limits.max_cost, .group = "limits"),                                         \
        FIELD("shared", start.limits.shared, .group = "limits")

static const Field accepted_fields[] = {
    FIELD("model", start.model),
    FIELD("settings", start.settings),
    FIELD("caller", start.caller),
    FIELD("message", start.message),
    FIELD("history", start.history),
    FIELD("thread_id", start.thread_id),
    FIELD("parent_trace_id", start.parent_trace_id),
    FIELD("yolo", start.yolo),
    FIELD("root_trace_id", start.root_trace_id),
    FIELD("scope", start.scope),
    FIELD("chain", start.chain),
    FIELD("helper", start.helper),
    FIELD("workdir", start.workdir),
    FIELD("conversation", start.conversation),
    FIELD("outer_span", start.outer_span),
    FIELD("outer_trace", start.outer_trace),
    FIELD("key", start.key),
    FIELD("digest", start.digest),
    FIELD("trace_id", start.trace_id),
    FIELD("scripted", start.scripted),
    LIMIT_FIELDS,
    {0},
};

static const Field ended_fields[] = {
    FIELD("status", end.status),
    FIELD("result", end.result),
    FIELD("usage", end.usage),
    FIELD("error", end.error),
    FIELD("model", end.model),
    FIELD("scripted", end.scripted),
    FIELD("missing_tools", end.missing_tools),
    FIELD("forgotten", end.forgotten),
    {0},
};

static const Field reply_fields[] = {
    FIELD("message", reply.message),
    FIELD("reasoning", reply.reasoning_id, .group = "ids"),
    FIELD("text", reply.text_id, .group = "ids"),
    FIELD("duration_ms", reply.duration_ms, .keeps_zero = if_model_was_called),
    {0},
};

static const Field retry_fields[] = {
    FIELD("model", retry.model, .group = "retry"),
    FIELD("attempt", retry.attempt, .group = "retry"),
    FIELD("delay_ms", retry.delay_ms, .group = "retry", .keeps_zero = if_retried),
    FIELD("error", retry.error, .group = "retry", .is_redacted = true),
    FIELD("usage", retry.usage, .group = "retry"),
    {0},
};

static const Field call_result_fields[] = {
    FIELD("reply", call.reply_index),
    FIELD("call", call.index),
    FIELD("text", call.text),
    FIELD("failed", call.failed, .keeps_zero = always),
    FIELD("model", call.model),
    FIELD("polls", call.polls),
    FIELD("tool", call.names.name),
    FIELD("alias", call.names.alias),
    FIELD("stand_in", call.names.stand_in),
    FIELD("arguments", call.arguments),
    {0},
};

#define STAGE_FIELDS                                                                                         \
    FIELD("stage", stage.name), FIELD("occasion", stage.site), FIELD("call_id", stage.call_id)
#define OUTCOME_FIELD(member) FIELD(#member, stage.outcome.member, .group = "outcome", .is_redacted = true)

static const Field stage_ended_fields[] = {
    STAGE_FIELDS,
    OUTCOME_FIELD(tool),
    OUTCOME_FIELD(summary),
    OUTCOME_FIELD(failed),
    OUTCOME_FIELD(silent),
    OUTCOME_FIELD(note),
    OUTCOME_FIELD(system),
    OUTCOME_FIELD(refusal),
    OUTCOME_FIELD(asks),
    OUTCOME_FIELD(arguments),
    OUTCOME_FIELD(agent),
    OUTCOME_FIELD(retries),
    OUTCOME_FIELD(error),
    FIELD("duration_ms", stage.duration_ms, .keeps_zero = always),
    {0},
};

static const Field side_call_fields[] = {
    FIELD("key", side_call.key),
    FIELD("text", side_call.text, .group = "answer", .is_redacted = true),
    FIELD("fault", side_call.fault, .group = "answer", .is_redacted = true),
    FIELD("duration_ms", side_call.duration_ms, .keeps_zero = always),
    FIELD("usage", side_call.usage),
    {0},
};

static const Field answer_fields[] = {
    FIELD("key", answer.key),
    FIELD("id", answer.id),
    FIELD("by", answer.by),
    FIELD("approve", answer.approve, .keeps_zero = if_answered),
    FIELD("reason", answer.reason),
    FIELD("answer", answer.value),
    {0},
};

static const Field child_started_fields[] = {
    FIELD("child", child_start.trace_id),
    FIELD("key", child_start.key),
    FIELD("agent", child_start.agent),
    FIELD("background", child_start.background),
    FIELD("remote", child_start.remote),
    FIELD("request", child_start.request),
    {0},
};

static const Field child_event_fields[] = {
    FIELD("child", child_event.trace_id),
    FIELD("cursor", child_event.cursor),
    FIELD("digest", child_event.digest),
    FIELD("event", child_event.event),
    {0},
};

static const Field child_ended_fields[] = {
    FIELD("child", child_end.trace_id),
    FIELD("conversation", child_end.conversation),
    FIELD("handoff_to", child_end.handoff_to),
    FIELD("event", child_end.event),
    FIELD("error", child_end.error),
    FIELD("loose", child_end.needs_cancel, .keeps_zero = if_given_up),
    {0},
};

static const Field remote_fields[] = {
    FIELD("child", remote.trace_id),
    FIELD("task", remote.facts.task, .group = "facts"),
    FIELD("context", remote.facts.context, .group = "facts"),
    FIELD("asked", remote.facts.asked, .group = "facts"),
    FIELD("sent", remote.facts.sent, .group = "facts"),
    FIELD("question", remote.facts.question, .group = "facts"),
    {0},
};

static const Field no_fields[] = {{0}};

static const struct {
    const char *name;
    const Field *fields;
} types[] = {
    [RECORD_UNKNOWN] = {"unknown", no_fields},
    [RECORD_ACCEPTED] = {"accepted", accepted_fields},
    [RECORD_STOPPING] = {"stopping", FIELDS(FIELD("status", end.status), FIELD("error", end.error),
                                            FIELD("result", end.result))},
    [RECORD_ENDED] = {"ended", ended_fields},
    [RECORD_REPLY] = {"reply", reply_fields},
    [RECORD_RETRY] = {"retry", retry_fields},
    [RECORD_CALL_STARTED] = {"call_started", FIELDS(FIELD("call", call.index))},
    [RECORD_CALL_RETURNED] = {"call_returned", call_result_fields},
    [RECORD_CALL_ENDED] = {"call_ended", call_result_fields},
    [RECORD_STAGE_STARTED] = {"stage_started", FIELDS(STAGE_FIELDS)},
    [RECORD_STAGE_ENDED] = {"stage", stage_ended_fields},
    [RECORD_SIDE_CALL] = {"aside", side_call_fields},
    [RECORD_MEMO] = {"memo", FIELDS(FIELD("key", memo.key), FIELD("value", memo.value))},
    [RECORD_QUESTION] = {"question",
                         FIELDS(FIELD("key", question.key), FIELD("question", question.question))},
    [RECORD_ANSWER] = {"answer", answer_fields},
    [RECORD_CHILD_STARTED] = {"child_started", child_started_fields},
    [RECORD_CHILD_EVENT] = {"relay", child_event_fields},
    [RECORD_CHILD_STOP] = {"child_stop",
                           FIELDS(FIELD("child", child_end.trace_id), FIELD("error", child_end.error))},
    [RECORD_CHILD_ENDED] = {"child_ended", child_ended_fields},
    [RECORD_CHILD_RELEASED] = {"child_released", FIELDS(FIELD("child", child_end.trace_id))},
    [RECORD_REMOTE] = {"remote", remote_fields},
    [RECORD_A2A_MESSAGE] = {"a2a_message",
                            FIELDS(FIELD("key", a2a_message.key), FIELD("message", a2a_message.text))},
    [RECORD_MOVED] = {"moved", FIELDS(FIELD("agent", moved_to))},
    [RECORD_ALLOWANCE] = {"allowance", FIELDS(FIELD("place", allowance_index))},
    [RECORD_MISSING_TOOLS] = {"missing_tools", FIELDS(FIELD("toolsets", missing_tools))},
    [RECORD_NOTICE] = {"notice", FIELDS(FIELD("code", notice.code, .group = "notice"),
                                        FIELD("message", notice.message, .group = "notice"))},
    [RECORD_CRASHED] = {"crashed", no_fields},
};

const char *record_type_name(RecordType type) {
    return types[type].name;
}

static void *slot_of(const Record *record, const Field *field) {
    return (char *)record + field->offset;
}

static char *copy_redacted(const char *text) {
    if (!text)
        return NULL;
    AUTO(json_t) clean = redact_text(text);
    return xstrdup(json_string_value(clean));
}

/* The error as a reader of the journal will get it: redacted, and of no particular kind. */
static Error *copy_as_stored(const Error *err) {
    AUTO(json_t) stored = err ? error_to_json(err) : NULL;
    return stored ? error_from_json(ERR_FAILED, stored) : NULL;
}

static MessageList *copy_messages(const MessageList *list) {
    MessageList *copy = list ? xalloc(sizeof *copy) : NULL;
    if (copy)
        messages_extend(copy, list);
    return copy;
}

/* Replaces a borrowed value with an owned one. */
static void field_own(const Field *field, void *slot) {
    switch (field->kind) {
    case FIELD_TEXT:
        SLOT(TEXT) = field->is_redacted ? copy_redacted(SLOT(TEXT)) : xstrdup(SLOT(TEXT));
        break;
    case FIELD_JSON:
        SLOT(JSON) = field->is_redacted ? redact_json(SLOT(JSON)) : json_incref(SLOT(JSON));
        break;
    case FIELD_MODEL_USAGE:
        SLOT(MODEL_USAGE) = model_usage_copy(SLOT(MODEL_USAGE));
        break;
    case FIELD_MESSAGE:
        SLOT(MESSAGE) = message_keep(SLOT(MESSAGE));
        break;
    case FIELD_MESSAGES:
        SLOT(MESSAGES) = copy_messages(SLOT(MESSAGES));
        break;
    case FIELD_ERROR:
        SLOT(ERROR) = copy_as_stored(SLOT(ERROR));
        break;
    case FIELD_SCOPE: {
        AUTO(char) text = run_scope_to_text(slot);
        SLOT(SCOPE).agent = run_scope_from_text(text, slot); /* the first line owns all three */
        break;
    }
    case FIELD_SITE:
        SLOT(SITE).key = xstrdup(SLOT(SITE).key);
        break;
    case FIELD_QUESTION:
        SLOT(QUESTION) = question_from_json(json_share(SLOT(QUESTION).json));
        break;
    default:
        break;
    }
}

static void field_clear(const Field *field, void *slot) {
    switch (field->kind) {
    case FIELD_TEXT:
        free(SLOT(TEXT));
        break;
    case FIELD_JSON:
        json_decref(SLOT(JSON));
        break;
    case FIELD_MODEL_USAGE:
        free(SLOT(MODEL_USAGE));
        break;
    case FIELD_MESSAGE:
        message_release(SLOT(MESSAGE));
        break;
    case FIELD_MESSAGES:
        if (SLOT(MESSAGES))
            messages_clear(SLOT(MESSAGES));
        free(SLOT(MESSAGES));
        break;
    case FIELD_ERROR:
        error_free(SLOT(ERROR));
        break;
    case FIELD_SCOPE:
        free((char *)SLOT(SCOPE).agent);
        break;
    case FIELD_SITE:
        free((char *)SLOT(SITE).key);
        break;
    case FIELD_QUESTION:
        json_decref((json_t *)SLOT(QUESTION).json);
        break;
    default:
        break;
    }
}

static void field_read(const Field *field, const json_t *value, void *slot) {
    const char *text = json_string_value(value);
    int64_t number = json_is_integer(value) ? json_integer_value(value) : 0;
    switch (field->kind) {
    case FIELD_TEXT:
        SLOT(TEXT) = xstrdup(text);
        break;
    case FIELD_JSON:
        SLOT(JSON) = json_share(value);
        break;
    case FIELD_FLAG:
        SLOT(FLAG) = json_is_true(value);
        break;
    case FIELD_INT:
        SLOT(INT) = number;
        break;
    case FIELD_INDEX:
        SLOT(INDEX) = (size_t)number;
        break;
    case FIELD_OPTIONAL_INT:
        SLOT(OPTIONAL_INT) = (OptionalInt){json_is_integer(value), number};
        break;
    case FIELD_OPTIONAL_REAL:
        SLOT(OPTIONAL_REAL) = (OptionalReal){json_is_number(value), json_number_value(value)};
        break;
    case FIELD_STATUS:
        SLOT(STATUS) = run_status_of_name(text);
        break;
    case FIELD_USAGE:
        usage_add_json(slot, value);
        break;
    case FIELD_MODEL_USAGE:
        SLOT(MODEL_USAGE) = model_usage_from_json(value);
        break;
    case FIELD_MESSAGE:
        SLOT(MESSAGE) = message_from_json(value);
        break;
    case FIELD_MESSAGES:
        SLOT(MESSAGES) = xalloc(sizeof(MessageList));
        messages_add_json(SLOT(MESSAGES), value);
        break;
    case FIELD_ERROR:
        SLOT(ERROR) = error_from_json(ERR_FAILED, value);
        break;
    case FIELD_SCOPE:
        SLOT(SCOPE).agent = run_scope_from_text(text, slot);
        break;
    case FIELD_SITE:
        SLOT(SITE) = stage_site_of_name(text);
        break;
    case FIELD_QUESTION:
        SLOT(QUESTION) = question_from_json(json_share(value));
        break;
    }
}

/* NULL if the member is left out. */
static json_t *field_write(const Field *field, const Record *record) {
    void *slot = slot_of(record, field);
    bool keeps_zero = field->keeps_zero && field->keeps_zero(record);
    AUTO(char) text = NULL;
    switch (field->kind) {
    case FIELD_TEXT:
        return json_text(SLOT(TEXT));
    case FIELD_JSON:
        return json_incref(SLOT(JSON));
    case FIELD_FLAG:
        return SLOT(FLAG) || keeps_zero ? json_boolean(SLOT(FLAG)) : NULL;
    case FIELD_INT:
        return SLOT(INT) || keeps_zero ? json_integer(SLOT(INT)) : NULL;
    case FIELD_INDEX:
        return json_integer((json_int_t)SLOT(INDEX));
    case FIELD_OPTIONAL_INT:
        return SLOT(OPTIONAL_INT).is_set ? json_integer(SLOT(OPTIONAL_INT).value) : NULL;
    case FIELD_OPTIONAL_REAL:
        return SLOT(OPTIONAL_REAL).is_set ? json_real(SLOT(OPTIONAL_REAL).value) : NULL;
    case FIELD_STATUS:
        return json_string_nocheck(run_status_name(SLOT(STATUS)));
    case FIELD_USAGE:
        return usage_to_json(slot);
    case FIELD_MODEL_USAGE:
        return model_usage_to_json(SLOT(MODEL_USAGE));
    case FIELD_MESSAGE:
        return SLOT(MESSAGE) ? message_to_json(SLOT(MESSAGE)) : NULL;
    case FIELD_MESSAGES:
        return SLOT(MESSAGES) ? messages_to_json(SLOT(MESSAGES)) : NULL;
    case FIELD_ERROR:
        return SLOT(ERROR) ? error_to_json(SLOT(ERROR)) : NULL;
    case FIELD_SCOPE:
        return json_text(text = run_scope_to_text(slot));
    case FIELD_SITE:
        return json_text(text = stage_site_name(SLOT(SITE)));
    case FIELD_QUESTION:
        return json_share(SLOT(QUESTION).json);
    }
    return NULL;
}

static void read_fields(const Field *fields, const json_t *json, Record *record) {
    for (const Field *field = fields; field->key; field++) {
        const json_t *value = jget(field->group ? jget(json, field->group) : json, field->key);
        if (value)
            field_read(field, value, slot_of(record, field));
    }
}

/* A group is written even if it is empty. Its fields are side by side in the table. */
static void write_fields(const Field *fields, const Record *record, json_t *json) {
    json_t *group = NULL;
    for (const Field *field = fields; field->key; field++) {
        if (field->group && (field == fields || !field[-1].group))
            jset(json, field->group, group = json_object());
        jset(field->group ? group : json, field->key, field_write(field, record));
    }
}

static void clear_fields(const Field *fields, Record *record) {
    for (const Field *field = fields; field->key; field++)
        field_clear(field, slot_of(record, field));
}

static const Field limit_fields[] = {LIMIT_FIELDS, {0}};

RunLimits run_limits_from_json(const json_t *json) {
    Record record = {0};
    for (const Field *field = limit_fields; field->key; field++)
        field_read(field, jget(json, field->key), slot_of(&record, field));
    return record.start.limits;
}

json_t *run_limits_to_json(const RunLimits *limits) {
    Record record = {.start.limits = *limits};
    json_t *json = json_object();
    for (const Field *field = limit_fields; field->key; field++)
        jset(json, field->key, field_write(field, &record));
    return json;
}

void stage_outcome_clear(StageOutcome *outcome) {
    clear_fields(stage_ended_fields, &(Record){.stage.outcome = *outcome});
    *outcome = (StageOutcome){0};
}

static void read_child_request(ChildStart *start) {
    const json_t *tree = jget(start->request, "tree");
    start->message = jget(start->request, "message");
    start->context = jget(start->request, "context");
    start->conversation = jget(start->request, "conversation");
    start->chain = jget(tree, "chain");
    start->root_trace_id = jstr(tree, "root_trace_id");
}

static Record *finish(Record *record) {
    record->references = 1;
    if (record->type == RECORD_CHILD_STARTED)
        read_child_request(&record->child_start);
    return record;
}

Record *record_new(const Record *fields) {
    Record *record = xmalloc(sizeof *record);
    *record = *fields;
    for (const Field *field = types[record->type].fields; field->key; field++)
        field_own(field, slot_of(record, field));
    return finish(record);
}

Record *record_from_json(const json_t *json) {
    Record *record = xalloc(sizeof *record);
    const char *name = jstr(json, "type");
    for (RecordType type = RECORD_ACCEPTED; type < COUNT(types) && !record->type; type++)
        if (text_is(name, types[type].name))
            record->type = type;
    read_fields(types[record->type].fields, json, record);
    if (record->type == RECORD_REPLY && !record->reply.message)
        record->reply.message = message_new(MESSAGE_ASSISTANT);
    record->at_ms = jint(json, "at");
    record->clock_ms = jint(json, "clock");
    return finish(record);
}

json_t *record_to_json(const Record *record) {
    json_t *json = json_object();
    jset(json, "type", json_string_nocheck(types[record->type].name));
    write_fields(types[record->type].fields, record, json);
    jset(json, "at", json_integer(record->at_ms));
    jset(json, "clock", json_integer(record->clock_ms));
    return json;
}

Record *record_keep(const Record *record) {
    Record *shared = (Record *)record;
    shared->references++;
    return shared;
}

void record_release(Record *record) {
    if (!record || --record->references)
        return;
    clear_fields(types[record->type].fields, record);
    free(record);
}

void records_add(RecordList *list, const Record *record) {
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 4;
        list->items = xrealloc(list->items, list->capacity * sizeof(Record *));
    }
    list->items[list->count++] = record_keep(record);
}

void records_clear(RecordList *list) {
    for (size_t i = 0; i < list->count; i++)
        record_release(list->items[i]);
    free(list->items);
    *list = (RecordList){0};
}
