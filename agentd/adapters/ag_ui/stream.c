#include "agentd/adapters/ag_ui/stream.h"

#include "agentd/adapters/adapter.h"
#include "agentd/api/feed.h"
#include "lib/net/sse.h"

typedef struct {
    Op op;
    Run *run;
    const json_t *input;
    bool knows_subagents; /* an older client fails on an event type that it does not know */
    Buf *out;

    /* A resumed stream reads the earlier events too, in silence, to know what is still going on. */
    size_t first_place;
    bool has_begun;

    json_t *subagents; /* those at work, parents first: trace id to {name, parent?, end?, asks?} */
    json_t *calls;     /* call_key() to the id of the latest such call */
    json_t *call_name; /* of the call being read */
    json_t *usage;     /* by model */

    /* The client's messages are kept too: a snapshot of them is the only way to take text back. */
    json_t *messages;
    Map open; /* of OpenMessage, by id */
} Stream;

typedef struct {
    json_t *message; /* borrowed from `messages` */
    Buf text;
    bool is_dropped;
} OpenMessage;

/* Takes `fields`. `subagent` may be NULL. */
static void send(Stream *self, const char *type, const json_t *subagent, json_t *fields) {
    AUTO(json_t) event = json_object();
    jset(event, "type", json_string_nocheck(type));
    json_object_update_new(event, fields);
    jset(event, "subagentRunId", json_share(subagent));
    if (self->has_begun)
        sse_add(self->out, NULL, event);
}

static json_t *step_name(const char *trace_id, const json_t *subagent) {
    return json_pack("{s:o}", "stepName", json_textf("%s (%s)", jstr(subagent, "name"), trace_id));
}

static void announce(Stream *self, const char *trace_id, const json_t *subagent) {
    if (self->knows_subagents)
        send(self, "SUBAGENT_STARTED", NULL,
             json_pack("{s:s, s:O, s:O*}", "subagentRunId", trace_id, "name", jget(subagent, "name"),
                       "parentSubagentRunId", jget(subagent, "parent")));
    else
        send(self, "STEP_STARTED", NULL, step_name(trace_id, subagent));
}

/* Takes `fields`. */
static void dismiss(Stream *self, const char *trace_id, const char *type, json_t *fields) {
    AUTO(json_t) id = json_string(trace_id);
    AUTO(json_t) owned = fields;
    if (self->knows_subagents)
        send(self, type, id, MOVE(owned));
    else
        send(self, "STEP_FINISHED", NULL, step_name(trace_id, jget(self->subagents, trace_id)));
}

static json_t *run_ids(const Stream *self) {
    return json_pack("{s:O, s:O}", "threadId", jget(self->input, "threadId"), "runId",
                     jget(self->input, "runId"));
}

static void begin(Stream *self) {
    if (self->has_begun)
        return;
    self->has_begun = true;
    json_t *fields = run_ids(self);
    jset(fields, "protocolVersion", self->knows_subagents ? json_string_nocheck("1.0") : NULL);
    jset(fields, "metadata", json_pack("{s:s}", "trace_id", self->run->trace_id));
    send(self, "RUN_STARTED", NULL, fields);
    EACH_MEMBER(self->subagents, trace_id, subagent)
        announce(self, trace_id, subagent);
}

/* An agent that takes the conversation over is no sub-agent: it speaks to the user. */
static void step_started(Stream *self, const json_t *event, const json_t *tag) {
    const char *child = jstr(event, "child_trace_id");
    AUTO(json_t) from_child = json_pack("{s:s?}", "trace_id", child);
    if (!child || feed_is_voice(self->run, from_child))
        return;
    json_t *subagent = json_pack("{s:s, s:O*}", "name", jstr_or(event, "stepName", ""), "parent", tag);
    jset(self->subagents, child, subagent);
    announce(self, child, subagent);
}

static void step_finished(Stream *self, const json_t *event) {
    const char *child = jstr_or(event, "child_trace_id", "");
    const json_t *subagent = jget(self->subagents, child), *end = jget(subagent, "end");
    if (!subagent)
        return;
    if (jstr_is(event, "status", "completed"))
        dismiss(self, child, "SUBAGENT_FINISHED",
                json_pack("{s:O*, s:{s:s}}", "result", jget(end, "result"), "outcome", "type", "success"));
    else
        dismiss(self, child, "SUBAGENT_ERROR",
                json_pack("{s:s, s:O*}", "message",
                          jstr(end, "message") ?: jstr_or(event, "status", "failed"), "code",
                          jget(end, "code")));
    json_object_del(self->subagents, child);
}

static json_t *add_message(Stream *self, const json_t *id, const char *role, const json_t *tag) {
    json_t *message = json_object();
    jset(message, "id", json_share(id));
    jset(message, "role", json_string_nocheck(role));
    jset(message, "subagentRunId", json_share(tag));
    json_array_append_new(self->messages, message);
    return message;
}

static bool is_reasoning(const json_t *message) {
    return jstr_is(message, "role", "reasoning");
}

/* Takes `value`. */
static void send_about(Stream *self, const json_t *message, const char *type, const char *key,
                       json_t *value) {
    json_t *fields = json_object();
    jset(fields, "messageId", json_incref(jget(message, "id")));
    jset(fields, key, value);
    send(self, type, jget(message, "subagentRunId"), fields);
}

static void open_message(Stream *self, const json_t *event, const json_t *tag) {
    OpenMessage *open = xalloc(sizeof *open);
    json_t *message = open->message =
        add_message(self, jget(event, "messageId"), jstr_or(event, "role", "assistant"), tag);
    map_put(&self->open, jstr(message, "id"), open);
    if (is_reasoning(message)) {
        send_about(self, message, "REASONING_START", NULL, NULL);
        send_about(self, message, "REASONING_MESSAGE_START", "role", json_incref(jget(message, "role")));
        return;
    }
    jset(message, "name", json_incref(jget(event, "agent")));
    send(self, "TEXT_MESSAGE_START", tag,
         json_pack("{s:O, s:s, s:O*}", "messageId", jget(message, "id"), "role", "assistant", "name",
                   jget(message, "name")));
}

static void store_text(const OpenMessage *open) {
    jset(open->message, "content", json_textn(buf_text(&open->text), open->text.length));
}

/* Gives the client all its messages but the dropped ones, whose id is null. */
static void send_snapshot(Stream *self) {
    json_t *kept = json_array();
    EACH_ITEM(self->messages, message)
        if (!json_is_null(json_object_get(message, "id")))
            json_array_append(kept, message);
    json_decref(self->messages);
    self->messages = kept;
    EACH_ENTRY(OpenMessage, &self->open, open)
        store_text(open);
    send(self, "MESSAGES_SNAPSHOT", NULL, json_pack("{s:O}", "messages", kept));
}

/* One that is dropped leaves the client at the next snapshot. */
static void close_message(Stream *self, OpenMessage *open) {
    json_t *message = open->message;
    send_about(self, message, is_reasoning(message) ? "REASONING_MESSAGE_END" : "TEXT_MESSAGE_END", NULL,
               NULL);
    if (is_reasoning(message))
        send_about(self, message, "REASONING_END", NULL, NULL);
    map_remove(&self->open, jstr(message, "id"));
    if (open->is_dropped)
        json_object_set_new(message, "id", json_null());
    else
        store_text(open);
    buf_clear(&open->text);
    free(open);
}

static void follow_message(Stream *self, const json_t *event, const char *part, const json_t *tag) {
    OpenMessage *open = map_get(&self->open, jstr_or(event, "messageId", ""));
    json_t *delta = jget(event, "delta");
    if (text_is(part, "START")) {
        open_message(self, event, tag);
    } else if (open && delta) {
        buf_add(&open->text, json_string_value(delta), json_string_length(delta));
        send_about(self, open->message, jstr(event, "type"), "delta", json_incref(delta));
    } else if (open) {
        bool is_dropped = open->is_dropped;
        close_message(self, open);
        if (is_dropped)
            send_snapshot(self);
    }
}

static char *call_key(const char *trace_id, const char *tool, const char *arguments) {
    return xformat("%s %s %s", trace_id, tool, id_hash_text(arguments).text);
}

/* A call's three events always come together, with its arguments whole. */
static void tell_of_call(Stream *self, const json_t *event, const json_t *tag) {
    json_t *id = jget(event, "toolCallId"), *arguments = jget(event, "delta");
    if (!id || !json_is_string(arguments) || !json_is_string(self->call_name))
        return;
    AUTO(char) key =
        call_key(jstr(event, "trace_id"), json_string_value(self->call_name), json_string_value(arguments));
    jset(self->calls, key, json_incref(id));
    if (!self->has_begun)
        return;
    jset(add_message(self, id, "assistant", tag), "toolCalls",
         json_pack("[{s:O, s:s, s:{s:O, s:O}}]", "id", id, "type", "function", "function", "name",
                   self->call_name, "arguments", arguments));
    send(self, "TOOL_CALL_START", tag,
         json_pack("{s:O, s:O}", "toolCallId", id, "toolCallName", self->call_name));
    send(self, "TOOL_CALL_ARGS", tag, json_pack("{s:O, s:O}", "toolCallId", id, "delta", arguments));
    send(self, "TOOL_CALL_END", tag, json_pack("{s:O}", "toolCallId", id));
}

static void tell_of_result(Stream *self, const json_t *event, const json_t *tag) {
    AUTO(json_t) fields =
        json_pack("{s:O*, s:O*}", "toolCallId", jget(event, "toolCallId"), "content", jget(event, "content"));
    json_object_update(add_message(self, jget(event, "messageId"), "tool", tag), fields);
    jset(fields, "messageId", json_incref(jget(event, "messageId")));
    send(self, "TOOL_CALL_RESULT", tag, MOVE(fields));
}

static void count_usage(Stream *self, const json_t *call) {
    static const char *const counts[][2] = {{"inputTokens", "input_tokens"},
                                            {"outputTokens", "output_tokens"},
                                            {"cachedInputTokens", "cached_tokens"},
                                            {"totalTokens", "input_tokens"},
                                            {"totalTokens", "output_tokens"}};
    const char *model = jstr_or(call, "model", "");
    if (!jget(self->usage, model))
        jset(self->usage, model, json_pack("{s:s}", "model", model));
    json_t *sum = jget(self->usage, model);
    for (size_t i = 0; i < COUNT(counts); i++)
        jset(sum, counts[i][0], json_integer(jint(sum, counts[i][0]) + jint(call, counts[i][1])));
}

static void follow_custom(Stream *self, const json_t *event) {
    json_t *value = jget(event, "value");
    OpenMessage *dropped =
        jstr_is(event, "name", "discard") ? map_get(&self->open, jstr_or(value, "messageId", "")) : NULL;
    if (dropped)
        dropped->is_dropped = true;
    else if (jstr_is(event, "name", "usage"))
        count_usage(self, value);
    else if (jstr_is(event, "name", "notice") || jstr_is(event, "name", "retry"))
        send(self, "CUSTOM", NULL, json_pack("{s:O, s:O?}", "name", jget(event, "name"), "value", value));
}

static void follow_work(Stream *self, const json_t *event, const char *type, const json_t *tag) {
    const char *part = text_after(type, "TEXT_MESSAGE_") ?: text_after(type, "REASONING_MESSAGE_");
    if (text_is(type, "TOOL_CALL_START")) {
        json_decref(self->call_name);
        self->call_name = json_incref(jget(event, "toolCallName"));
    } else if (text_is(type, "TOOL_CALL_ARGS")) {
        tell_of_call(self, event, tag);
    } else if (self->has_begun && part) {
        follow_message(self, event, part, tag);
    } else if (self->has_begun && text_is(type, "TOOL_CALL_RESULT")) {
        tell_of_result(self, event, tag);
    }
}

/* An event's id starts with its record's place, but for the one that tells of a fault in the journal. */
static bool translate(const json_t *event, const char *id, Buf *out, void *user) {
    Stream *self = user;
    self->out = out;
    if (!id || strtoull(id, NULL, 10) >= self->first_place)
        begin(self);
    const char *type = jstr_or(event, "type", "");
    json_t *subagent = jget(self->subagents, jstr_or(event, "trace_id", ""));
    const json_t *tag = subagent ? jget(event, "trace_id") : NULL;
    if (text_is(type, "STEP_STARTED"))
        step_started(self, event, tag);
    else if (text_is(type, "STEP_FINISHED"))
        step_finished(self, event);
    else if (subagent && (text_is(type, "RUN_FINISHED") || text_is(type, "RUN_ERROR")))
        jset(subagent, "end", json_share(event));
    else if (text_is(type, "CUSTOM") && self->has_begun)
        follow_custom(self, event);
    else if (subagent ? self->knows_subagents : feed_is_voice(self->run, event))
        follow_work(self, event, type, tag);
    return true;
}

static json_t *interrupt_of(const Stream *self, const json_t *question) {
    const char *asker = jstr_or(question, "trace_id", "");
    bool is_approval = jstr_is(question, "kind", "approval");
    AUTO(char) text = adapter_question_text(question);
    AUTO(char) arguments = json_compact(jget(question, "arguments") ?: json_null());
    AUTO(char) key = call_key(asker, jstr_or(question, "tool", ""), arguments);
    json_t *schema = is_approval ? json_pack("{s:s, s:{s:{s:s}, s:{s:s}}, s:[s]}", "type", "object", "properties", //
                                             "approved", "type", "boolean", "reason", "type", "string", "required", "approved")
                                 : json_incref(jget(question, "schema")) ?: json_pack("{s:s}", "type", "string");
    return json_pack("{s:o, s:s, s:s, s:O*, s:o, s:s*, s:{s:O}}", "id",
                     json_textf("%s@%s@%s@%zu", jstr(question, "kind"), jstr(question, "id"),
                                self->run->trace_id, json_array_size(self->run->state.records)),
                     "reason", is_approval ? "tool_call" : "input_required", "message", text,               //
                     "toolCallId", jget(self->calls, key), "responseSchema", schema,                        //
                     "subagentRunId", self->knows_subagents && jget(self->subagents, asker) ? asker : NULL, //
                     "metadata", "question", question);
}

/* Children before their parents. */
static void suspend_subagents(Stream *self, const json_t *interrupts) {
    EACH_ITEM(interrupts, interrupt) {
        json_t *asker = jget(self->subagents, jstr_or(interrupt, "subagentRunId", ""));
        if (asker && !jget(asker, "asks"))
            jset(asker, "asks", json_array());
        json_array_append(jget(asker, "asks"), jget(interrupt, "id"));
    }
    AUTO(json_t) ids = json_array();
    EACH_MEMBER(self->subagents, trace_id, subagent)
        json_array_append_new(ids, json_string(trace_id));
    for (size_t i = json_array_size(ids); i--;) {
        const char *trace_id = json_string_value(json_array_get(ids, i));
        dismiss(self, trace_id, "SUBAGENT_FINISHED",
                json_pack("{s:{s:s, s:O*}}", "outcome", "type", "suspended", "interruptIds",
                          jget(jget(self->subagents, trace_id), "asks")));
    }
}

/* Nothing may be open at a run's end. A message that is cut short here comes whole in the run that resumes.
 */
static void close_all(Stream *self, const json_t *interrupts) {
    bool any_open = json_object_size(self->open.table);
    while (json_object_size(self->open.table)) {
        OpenMessage *open = map_pointer(json_object_iter_value(json_object_iter(self->open.table)));
        open->is_dropped = true;
        close_message(self, open);
    }
    if (any_open)
        send_snapshot(self);
    suspend_subagents(self, interrupts);
}

static void conclude(const Run *run, Buf *out, void *user) {
    Stream *self = user;
    const json_t *ended = run->state.ended, *error = jget(ended, "error");
    self->out = out;
    begin(self);
    AUTO(json_t) interrupts = json_array();
    EACH_MEMBER(ended ? NULL : run->state.questions, id, question)
        json_array_append_new(interrupts, interrupt_of(self, question));
    close_all(self, interrupts);

    bool failed = error && !(jstr_is(ended, "status", "cancelled") && self->knows_subagents);
    json_t *fields =
        failed ? json_pack("{s:O, s:O}", "message", jget(error, "message"), "code", jget(error, "code"))
               : run_ids(self);
    if (!ended)
        jset(fields, "outcome", json_pack("{s:s, s:O}", "type", "interrupt", "interrupts", interrupts));
    else if (!error)
        jset(fields, "result", json_incref(jget(ended, "result")));
    else if (!failed)
        jset(fields, "outcome", json_pack("{s:s}", "type", "cancelled"));
    jset(fields, "usage", json_array());
    EACH_MEMBER(self->usage, model, sum)
        json_array_append(jget(fields, "usage"), sum);
    send(self, failed ? "RUN_ERROR" : "RUN_FINISHED", NULL, fields);
}

static void stream_clear(void *user) {
    Stream *self = user;
    EACH_ENTRY(OpenMessage, &self->open, open) {
        buf_clear(&open->text);
        free(open);
    }
    map_clear(&self->open);
    json_t *owned[] = {self->subagents, self->calls, self->call_name, self->usage, self->messages};
    for (size_t i = 0; i < COUNT(owned); i++)
        json_decref(owned[i]);
}

Op *ag_ui_stream_start(Request *request, Run *run, size_t place, Then then) {
    static const OpType type = {.size = sizeof(Stream), .clear = stream_clear};
    Stream *self = op_new(&type, then);
    const char *version = jstr(request->body, "protocolVersion");
    self->run = run;
    self->input = request->body;
    self->knows_subagents = version && !text_after(version, "0.");
    self->first_place = place;
    self->subagents = json_object();
    self->calls = json_object();
    self->usage = json_object();
    self->messages = json_array();
    json_array_extend(self->messages, jget(request->body, "messages"));
    feed_start(request, run, &(Feed){translate, conclude, .stops_to_ask = true}, THEN(self, op_forward));
    return &self->op;
}
